/* The gradient of `Learner.objective`, for the policy gradient or PPO's clipped surrogate. Each lane is one sample. */

enum { BOUNDED, GAUSSIAN };
enum { POLICY_LOSS, VALUE_LOSS, ENTROPY, KL, CLIPPED, SUMS };

typedef struct {
    const float *actions, *advantages, *returns;
    const float *old_log_probs; /* or null, for the plain policy gradient */
    const float *weights;       /* 0 for a sample that is not valid */
    double scale;               /* multiplies every weight */
    double value_coeff, entropy_coeff, clip_epsilon, noise, barrier, action_cost, bound_cost;
    double sums[SUMS];
} Loss;

#define HALF_LOG_TWO_PI 0.918938533f
#define LEAST_VARIANCE 0.0585498315f

typedef struct {
    Floats mean, mean_slope, log_std, spread_slope, inverse_std, distance;
} Normal;

INLINE Normal normal(const Network *net, const Loss *loss, long row, long count, long i) {
    const long width = output_size(net);
    const float *outputs = net->outputs + row * width + i;
    Normal n = {load_column(outputs, width, count), all(1), load_column(outputs + net->continuous, width, count), all(1)};
    if (net->head == BOUNDED) {
        if (net->bounded[i]) n.mean = hyperbolic_tangent(n.mean), n.mean_slope = 1 - n.mean * n.mean;
        Floats softness = 1 / (1 + magnitude(n.log_std)), variance = 0.5f * n.log_std * softness + (0.5f + LEAST_VARIANCE);
        n.log_std = 0.5f * logarithm(variance), n.spread_slope = 0.25f * softness * softness / variance;
    }
    n.log_std += logarithm(all(loss->noise));
    n.inverse_std = exponential(-n.log_std);
    const long size = net->continuous + net->choices;
    n.distance = (load_column(loss->actions + row * size + i, size, count) - n.mean) * n.inverse_std;
    return n;
}

INLINE Floats log_density(Normal n) { return -(0.5f * n.distance * n.distance + n.log_std + HALF_LOG_TWO_PI); }

INLINE Floats beyond_bound(const Network *net, Normal n, long i) { return net->bounded[i] * (n.mean - clip(n.mean, -1, 1)); }

typedef struct {
    Floats log_total, entropy, legal, legal_log_probs, log_prob, chosen;
} Choice;

INLINE Choice choice(const Network *net, const Loss *loss, long row, long count, long index, long first) {
    const long width = output_size(net), size = net->continuous + net->choices;
    const float *logits = net->outputs + row * width + 2 * net->continuous + first;
    Choice c = {.chosen = load_column(loss->actions + row * size + net->continuous + index, size, count)};
    Floats top = all(2 * IMPOSSIBLE), sum = {0}, weighted = {0};
    for (long j = 0; j < net->options[index]; j++) top = at_least(load_column(logits + j, width, count), top);
    for (long j = 0; j < net->options[index]; j++) {
        Floats x = load_column(logits + j, width, count) - top;
        Ints legal = x > IMPOSSIBLE / 2;
        Floats e = where(legal, exponential(x), all(0));
        sum += e, weighted += e * x;
        c.legal += where(legal, all(1), all(0)), c.legal_log_probs += where(legal, x, all(0));
        c.log_prob = where(c.chosen == all(j), x, c.log_prob);
    }
    Floats log_sum = logarithm(sum);
    c.log_total = top + log_sum, c.entropy = log_sum - weighted / sum;
    c.log_prob -= log_sum, c.legal_log_probs -= c.legal * log_sum;
    return c;
}

/* Fills `of_outputs` and `of_values`, and adds to the sums. */
static void run_loss(const Network *net, Loss *loss, long rows) {
    const long width = net->actor.layers->outputs, continuous = net->continuous, logits_at = width - net->logits;
    const float entropy_coeff = loss->entropy_coeff, cost = loss->action_cost, barrier = loss->barrier;
    Floats sums[SUMS] = {0};
    Normal normals[continuous + 1];
    Choice choices[net->choices + 1];
    for (long row = 0; row < rows; row += LANES) {
        const long count = rows - row;
        Floats weight = load(loss->weights + row, count) * (float)loss->scale, advantage = load(loss->advantages + row, count);
        Floats log_prob = {0}, entropy = {0}, penalty = {0};
        for (long i = 0; i < continuous; i++) {
            Normal n = normals[i] = normal(net, loss, row, count, i);
            log_prob += log_density(n);
            entropy += n.log_std + (0.5f + HALF_LOG_TWO_PI), penalty += cost * magnitude(n.mean);
            Floats beyond = beyond_bound(net, n, i);
            penalty += (float)loss->bound_cost * beyond * beyond;
        }
        for (long i = 0, first = 0; i < net->choices; first += net->options[i++]) {
            Choice c = choices[i] = choice(net, loss, row, count, i, first);
            log_prob += c.log_prob, entropy += c.entropy, penalty -= barrier * c.legal_log_probs / c.legal;
        }

        Floats policy_loss = -log_prob * advantage, of_log_prob = -advantage;
        if (loss->old_log_probs) {
            const float epsilon = loss->clip_epsilon;
            Floats log_ratio = at_most(log_prob - load(loss->old_log_probs + row, count), all(20)), ratio = exponential(log_ratio);
            Floats plain = ratio * advantage, clipped = clip(ratio, 1 - epsilon, 1 + epsilon) * advantage;
            policy_loss = -at_most(plain, clipped);
            of_log_prob = where((plain > clipped) | (log_ratio >= 20), all(0), -plain);
            Floats near = log_ratio * log_ratio * (0.5f + log_ratio / 6); /* where the difference would be all rounding */
            sums[KL] += weight * where(magnitude(log_ratio) < 0.01f, near, ratio - 1 - log_ratio);
            sums[CLIPPED] += where(magnitude(ratio - 1) > epsilon, weight, all(0));
        }
        Floats error = load(last_layer(net->critic)->values + row, count) - load(loss->returns + row, count);
        store(net->of_values + row, weight * (float)loss->value_coeff * error, count);
        sums[POLICY_LOSS] += weight * (policy_loss + penalty), sums[ENTROPY] += weight * entropy;
        sums[VALUE_LOSS] += weight * 0.5f * error * error;

        float *of_outputs = net->of_outputs + row * width;
        for (long i = 0; i < continuous; i++) {
            Normal n = normals[i];
            Floats sign = where(n.mean > 0, all(cost), where(n.mean < 0, all(-cost), all(0)));
            sign += 2 * (float)loss->bound_cost * beyond_bound(net, n, i);
            Floats of_spread = weight * (of_log_prob * (n.distance * n.distance - 1) - entropy_coeff) * n.spread_slope;
            Floats of_mean = weight * (of_log_prob * n.distance * n.inverse_std + sign) * n.mean_slope;
            if (net->gain) {
                Floats gain = exponential(log_gain(net, i)), slope = net->bounded[i] ? 1 - 0.5f * gain : all(1);
                net->gain_gradient[i] += net->gain_rate * total(slope * (of_mean * (n.mean - net->origin[i]) + of_spread));
                of_mean *= gain;
            }
            store_column(of_outputs + i, width, of_mean, count);
            if (net->log_std) net->log_std_gradient[i] += total(of_spread);
            else store_column(of_outputs + continuous + i, width, of_spread, count);
        }
        for (long i = 0, first = 0; i < net->choices; first += net->options[i++])
            for (long j = 0; j < net->options[i]; j++) {
                const float *logit = net->outputs + row * output_size(net) + 2 * continuous + first + j;
                Choice c = choices[i];
                Floats log_p = load_column(logit, output_size(net), count) - c.log_total, p = exponential(log_p);
                Floats of_logit = of_log_prob * (where(c.chosen == all(j), all(1), all(0)) - p);
                of_logit += entropy_coeff * p * (log_p + c.entropy) + barrier * (p - 1 / c.legal);
                store_column(of_outputs + logits_at + first + j, width, where(log_p > IMPOSSIBLE / 2, weight * of_logit, all(0)), count);
            }
    }
    for (int i = 0; i < SUMS; i++) loss->sums[i] += total(sums[i]);
}
