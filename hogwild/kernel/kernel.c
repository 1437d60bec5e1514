/* What Python calls, through ctypes. `engines/compiled.py` lays out the memory, and tests hold the results to torch's. */

#include "vectors.h"

#include "product.h"

#include "linked.h"

#include "network.h"

#include "loss.h"

const unsigned source_checksum = SOURCE_CHECKSUM;

void pack(const Network *net) {
    const Stack stacks[] = {net->encoder, net->critic_encoder, net->actor, net->critic, net->lstm};
    for (int i = 0; i < 5; i++)
        for (Layer *layer = stacks[i].layers; layer < stacks[i].layers + stacks[i].depth; layer++)
            if (layer->linked.links) transpose(layer->transposed, layer->weight, layer->linked.filters, layer->linked.weights);
            else transpose(layer->transposed, layer->weight, layer->outputs, layer->inputs);
}

void act(const Network *net, long first, long steps, long slots) {
    run_body(net, first, steps, slots);
    run_actor(net, first, steps * slots);
}

void criticise(const Network *net, long rows) { run_critic(net, rows); }

void evaluate(const Network *net, long steps, long slots) {
    if (!net->critic_encoder.depth || net->joined) run_body(net, 0, steps, slots);
    run_critic(net, steps * slots);
}

/* Of the loss's actions, after `act` on the same rows. */
void log_probs(const Network *net, const Loss *loss, float *into, long rows) {
    for (long row = 0; row < rows; row += LANES) {
        Floats sum = {0};
        for (long i = 0; i < net->continuous; i++) sum += log_density(normal(net, loss, row, rows - row, i));
        for (long i = 0, first = 0; i < net->choices; first += net->options[i++])
            sum += choice(net, loss, row, rows - row, i, first).log_prob;
        store(into + row, sum, rows - row);
    }
}

/* After `act` and `criticise` on the same rows. */
void learn(const Network *net, Loss *loss, long steps, long slots) {
    run_loss(net, loss, steps * slots);
    run_backward(net, steps, slots);
}

/* After `act` on the same rows, for a loss of the caller's own, which fills `of_outputs`. */
void learn_actor(const Network *net, long steps, long slots) { run_actor_backward(net, steps, slots, 0); }

/* PPO's rollout, as `columns` sequences of `steps` steps. */
typedef struct {
    long steps, columns;
    const float *inputs, *keep, *state, *actions, *advantages, *returns, *old_log_probs, *weights;
} Sequences;

static void gather(const float *into, const float *from, long width, const Sequences *all, long steps, const long *chosen, long count) {
    float *to = (float *)into;
    for (long step = 0; step < steps; step++)
        for (long i = 0; i < count; i++, to += width) {
            const float *row = from + (step * all->columns + chosen[i]) * width;
            for (long j = 0; j < width; j += LANES) store(to + j, load(row + j, width - j), width - j);
        }
}

/* Both passes over the chosen sequences, `chunk` at a time so that their activations stay in the cache. */
void learn_sequences(const Network *net, Loss *loss, const Sequences *all, const long *chosen, long count, long chunk) {
    const long steps = all->steps, size = net->state_size;
    for (; count > 0; count -= chunk, chosen += chunk) {
        const long slots = least(count, chunk);
        gather(net->inputs, all->inputs, net->input_size, all, steps, chosen, slots);
        gather(loss->actions, all->actions, net->continuous + net->choices, all, steps, chosen, slots);
        gather(loss->advantages, all->advantages, 1, all, steps, chosen, slots);
        gather(loss->returns, all->returns, 1, all, steps, chosen, slots);
        gather(loss->old_log_probs, all->old_log_probs, 1, all, steps, chosen, slots);
        gather(loss->weights, all->weights, 1, all, steps, chosen, slots);
        if (size) {
            gather(net->keep, all->keep, 1, all, steps, chosen, slots);
            gather(net->hidden_before, all->state, size, all, 1, chosen, slots);
            gather(net->cell_before, all->state + all->columns * size, size, all, 1, chosen, slots);
            for (long i = 0; i < slots * size; i++) net->hidden_before[i] *= net->keep[i / size], net->cell_before[i] *= net->keep[i / size];
        }
        act(net, 0, steps, slots);
        run_critic(net, steps * slots);
        learn(net, loss, steps, slots);
    }
}

/* `SharedAdam`'s step, in one pass over memory. `peak` is null without AMSGrad. */
void adam(float *weights, const float *gradient, float *first, float *second, float *peak, long size, float beta1,
          float one_less_beta2, float mix, float eps, float bound, float rate) {
    for (long i = 0; i < size; i += LANES) {
        const long count = size - i;
        Floats g = load(gradient + i, count), m = load(first + i, count), v = load(second + i, count);
        m += (1 - beta1) * (g - m), v += one_less_beta2 * (g * g - v);
        /* A dead unit's moments decay into denormal numbers, on which a processor is a hundred times slower. */
        m = where(magnitude(m) < 1e-30f, all(0), m), v = where(v < 1e-36f, all(0), v);
        store(first + i, m, count), store(second + i, v, count);
        if (peak) {
            Floats highest = at_least(v, load(peak + i, count));
            store(peak + i, highest, count);
            v += mix * (highest - v);
        }
        store(weights + i, load(weights + i, count) - rate * clip(m / (root(v) + eps), -bound, bound), count);
    }
}

/* `Normalizer`'s scaling. A missing value reads as its mean. */
void standardise(float *to, const double *from, const double *mean, const double *scale, long rows, long size, double limit,
                 long squashed, float range) {
    for (long row = 0; row < rows; row++, to += size, from += size) {
        int outliers = 0;
        for (long i = 0; i < size; i++) {
            double x = (from[i] - mean[i]) * scale[i];
            to[i] = x != x ? 0 : x < -limit ? -limit : x > limit ? limit : x;
            outliers |= __builtin_fabsf(to[i]) > range;
        }
        for (long i = 0; outliers && i < squashed; i += LANES) {
            Floats x = load(to + i, squashed - i), far = range + logarithm(at_least(magnitude(x) - range + 1, all(1)));
            store(to + i, where(x > range, far, where(x < -range, -far, x)), squashed - i);
        }
    }
}
