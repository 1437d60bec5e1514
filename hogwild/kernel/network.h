/* A policy, forward and backward. Rows are time-major: row t * slots + b is slot b at step t. */

typedef struct {
    long depth;
    Layer *layers;
} Stack;

/* The weights, and room for one pass. Threads each have their own. */
typedef struct {
    Stack encoder, critic_encoder, actor, critic;
    Stack lstm; /* two layers, from the inputs and from the hidden state; the first holds the gates */
    long input_size, state_size;
    long continuous, choices, logits; /* the actions' values, their choices, and the options of all of those */
    const long *options;              /* of each choice */
    const float *bounded;             /* 1 for each continuous value that has bounds */
    long head;
    const float *log_std; /* or null, if the actor gives the spreads */
    float *log_std_gradient;
    const float *gain; /* or null; see `ActionHead.log_gain` */
    float *gain_gradient;
    const float *origin;
    double gain_rate;
    long mask_at; /* where the legal choices begin in an input, or -1 */
    float *inputs, *outputs; /* outputs are [means | spreads | logits] */
    float *hidden_before, *cell_before, *hidden, *cell, *keep;
    float *skipped; /* [the hidden state | the encoder's features], or null unless the heads read both */
    float *joined;  /* [the critic's own features | the actor's], or null unless it has both */
    float *of_outputs, *of_values, *of_features, *of_joined, *of_gates, *carried, *scratch[2];
} Network;

#define IMPOSSIBLE -1e9f

INLINE long output_size(const Network *net) { return 2 * net->continuous + net->logits; }
INLINE Layer *last_layer(Stack stack) { return stack.layers + stack.depth - 1; }

static void apply(const Layer *layer, const float *x, float *y, long rows, int adds) {
    multiply((Product){x, layer->transposed, y, rows, layer->outputs, layer->inputs, layer->inputs, 1, adds, layer->bias, layer->activation, 0});
}

static const float *run_stack(Stack stack, const float *x, long first, long rows) {
    for (Layer *layer = stack.layers; layer < stack.layers + stack.depth; layer++) {
        float *y = layer->values + first * layer->outputs;
        if (layer->linked.links) FOR_FILTERS(linked_forward, layer, x, y, rows);
        else apply(layer, x, y, rows, 0);
        x = y;
    }
    return x;
}

/* `hidden_before` and `cell_before` must hold the state that these rows start from. */
static void lstm_step(const Network *net, long first, long rows) {
    const long size = net->state_size;
    apply(net->lstm.layers + 1, net->hidden_before + first * size, net->lstm.layers->values + first * 4 * size, rows, 1);
    for (long row = first; row < first + rows; row++)
        for (long unit = 0; unit < size; unit += LANES) {
            float *gates = net->lstm.layers->values + row * 4 * size + unit;
            long count = size - unit, at = row * size + unit;
            Floats gate[4];
            for (int i = 0; i < 4; i++) {
                Floats x = load(gates + i * size, count);
                gate[i] = i == 2 ? hyperbolic_tangent(x) : 0.5f + 0.5f * hyperbolic_tangent(0.5f * x);
                store(gates + i * size, gate[i], count);
            }
            Floats cell = gate[1] * load(net->cell_before + at, count) + gate[0] * gate[2];
            store(net->cell + at, cell, count);
            store(net->hidden + at, gate[3] * hyperbolic_tangent(cell), count);
        }
}

static const float *features(const Network *net) {
    return net->skipped ? net->skipped : net->state_size ? net->hidden : last_layer(net->encoder)->values;
}

INLINE long feature_size(const Network *net) { return net->actor.layers->inputs; }

static void join(float *to, const float *left, long left_width, const float *right, long right_width, long rows) {
    for (long row = 0; row < rows; row++, to += left_width + right_width) {
        memcpy(to, left + row * left_width, left_width * sizeof *to);
        memcpy(to + left_width, right + row * right_width, right_width * sizeof *to);
    }
}

/* The encoder and the LSTM, for `steps` steps from row `first`. */
static void run_body(const Network *net, long first, long steps, long slots) {
    const long size = net->state_size;
    const float *x = run_stack(net->encoder, net->inputs + first * net->input_size, first, steps * slots);
    if (!size) return;
    apply(net->lstm.layers, x, net->lstm.layers->values + first * 4 * size, steps * slots, 0);
    for (long step = 0; step < steps; step++, first += slots) {
        for (long row = first; step && row < first + slots; row++)
            for (long unit = 0; unit < size; unit++) {
                net->hidden_before[row * size + unit] = net->keep[row] * net->hidden[(row - slots) * size + unit];
                net->cell_before[row * size + unit] = net->keep[row] * net->cell[(row - slots) * size + unit];
            }
        lstm_step(net, first, slots);
    }
    first -= steps * slots;
    if (net->skipped) join(net->skipped + first * feature_size(net), net->hidden + first * size, size, x, feature_size(net) - size, steps * slots);
}

INLINE Floats log_gain(const Network *net, long i) {
    Floats free = all(net->gain_rate * net->gain[i]);
    return net->bounded[i] ? logarithm(2 / (1 + exponential(-free))) : free;
}

static void run_actor(const Network *net, long first, long rows) {
    const Layer *layer = net->actor.layers;
    const long count = net->continuous;
    const float *given = run_stack(net->actor, features(net) + first * layer->inputs, first, rows);
    for (long row = first; row < first + rows; row++) {
        float *out = net->outputs + row * output_size(net);
        const float *legal = net->inputs + row * net->input_size + net->mask_at;
        for (long i = 0; i < 2 * count; i++) *out++ = i >= count && net->log_std ? net->log_std[i - count] : *given++;
        for (long i = 0; i < net->logits; i++, given++) *out++ = net->mask_at < 0 || legal[i] > 0 ? *given : IMPOSSIBLE;
    }
    for (long i = 0; net->gain && i < count; i++) {
        const float shift = log_gain(net, i)[0], gain = exponential(all(shift))[0], origin = net->origin[i];
        for (float *out = net->outputs + first * output_size(net) + i, *end = out + rows * output_size(net); out < end; out += output_size(net))
            out[0] = origin + gain * (out[0] - origin), out[count] += shift;
    }
}

static const float *critic_inputs(const Network *net) {
    return net->joined ? net->joined : net->critic_encoder.depth ? last_layer(net->critic_encoder)->values : features(net);
}

static void run_critic(const Network *net, long rows) {
    const float *own = run_stack(net->critic_encoder, net->inputs, 0, rows);
    if (net->joined) join(net->joined, own, net->critic.layers->inputs - feature_size(net), features(net), feature_size(net), rows);
    run_stack(net->critic, critic_inputs(net), 0, rows);
}

static void learn_layer(const Layer *layer, const float *x, const float *of_y, long rows) {
    multiply((Product){of_y, x, layer->weight_gradient, layer->outputs, layer->inputs, rows, 1, layer->outputs, 1, 0, LINEAR, 0});
    add_column_sums(layer->bias_gradient, of_y, rows, layer->outputs);
}

/* The gradient of the layer's inputs; or if they came from the layer `below`, of its values before their activation. */
static void pass_down(const Layer *layer, const float *of_y, float *of_x, long rows, int adds, const Layer *below) {
    multiply((Product){of_y, layer->weight, of_x, rows, layer->inputs, layer->outputs, layer->outputs, 1, adds, 0,
                       below ? below->activation : LINEAR, below ? below->values : 0});
}

/* Returns the gradient of the first layer's values before their activation, given that of the last. */
static const float *learn_stack(const Network *net, Stack stack, const float *x, const float *of_y, long rows) {
    for (long depth = stack.depth - 1; depth >= 0; depth--) {
        const Layer *layer = stack.layers + depth;
        const float *inputs = depth ? layer[-1].values : x;
        float *of_x = depth ? net->scratch[depth % 2] : 0;
        if (layer->linked.links) {
            FOR_FILTERS(linked_backward, layer, inputs, of_y, of_x, depth ? layer[-1].activation : LINEAR, rows);
        } else {
            learn_layer(layer, inputs, of_y, rows);
            if (depth) pass_down(layer, of_y, of_x, rows, 0, layer - 1);
        }
        if (depth) of_y = of_x;
    }
    return of_y;
}

/* From the gradient of the hidden states, in `of_features`, to that of the gates before their activation. */
static void learn_lstm(const Network *net, long steps, long slots) {
    const long size = net->state_size;
    float *from_hidden = net->carried, *from_cell = net->carried + slots * size;
    for (long first = (steps - 1) * slots; first >= 0; first -= slots) {
        for (long slot = 0; slot < slots; slot++)
            for (long unit = 0; unit < size; unit += LANES) {
                long row = first + slot, count = size - unit, at = row * size + unit, own = slot * size + unit;
                const float *gates = net->lstm.layers->values + row * 4 * size + unit;
                float *of_gates = net->of_gates + row * 4 * size + unit;
                Floats admit = load(gates, count), keep = load(gates + size, count);
                Floats candidate = load(gates + 2 * size, count), show = load(gates + 3 * size, count);
                Floats squashed = hyperbolic_tangent(load(net->cell + at, count));
                Floats of_hidden = load(net->of_features + row * feature_size(net) + unit, count), of_cell = {0};
                if (first < (steps - 1) * slots && net->keep[row + slots]) {
                    of_hidden += load(from_hidden + own, count);
                    of_cell = load(from_cell + own, count);
                }
                of_cell += of_hidden * show * (1 - squashed * squashed);
                store(of_gates, of_cell * candidate * admit * (1 - admit), count);
                store(of_gates + size, of_cell * load(net->cell_before + at, count) * keep * (1 - keep), count);
                store(of_gates + 2 * size, of_cell * admit * (1 - candidate * candidate), count);
                store(of_gates + 3 * size, of_hidden * squashed * show * (1 - show), count);
                store(from_cell + own, of_cell * keep, count);
            }
        if (first) pass_down(net->lstm.layers + 1, net->of_gates + first * 4 * size, from_hidden, slots, 0, 0);
    }
    learn_layer(net->lstm.layers, last_layer(net->encoder)->values, net->of_gates, steps * slots);
    learn_layer(net->lstm.layers + 1, net->hidden_before, net->of_gates, steps * slots);
}

/* Takes the gradient of `joined` through the critic's encoder, and leaves the actor's part in `of_features`. */
static void learn_joined(const Network *net, const float *of_critic, long rows) {
    const Layer *own = last_layer(net->critic_encoder);
    const long size = feature_size(net), width = own->outputs;
    pass_down(net->critic.layers, of_critic, net->of_joined, rows, 0, 0);
    for (long row = 0; row < rows; row++)
        for (long i = 0; i < width; i += LANES) {
            Floats steepness = slope(load(own->values + row * width + i, width - i), own->activation);
            store(net->of_features + row * width + i, steepness * load(net->of_joined + row * (width + size) + i, width - i), width - i);
        }
    learn_stack(net, net->critic_encoder, net->inputs, net->of_features, rows);
    for (long row = 0; row < rows; row++)
        for (long i = 0; i < size; i++) net->of_features[row * size + i] = net->of_joined[row * (width + size) + width + i];
}

/* From `of_outputs` down. With `add`, the critic's share is already in `of_features`. */
static void run_actor_backward(const Network *net, long steps, long slots, int add) {
    const long rows = steps * slots;
    const Layer *encoded = last_layer(net->encoder);
    learn_layer(net->actor.layers, features(net), net->of_outputs, rows);
    pass_down(net->actor.layers, net->of_outputs, net->of_features, rows, add, net->state_size ? 0 : encoded);
    if (net->state_size) {
        learn_lstm(net, steps, slots);
        for (long row = 0; net->skipped && row < rows; row++) /* keeps only the encoder's part */
            memmove(net->of_features + row * encoded->outputs, net->of_features + row * feature_size(net) + net->state_size, encoded->outputs * sizeof(float));
        pass_down(net->lstm.layers, net->of_gates, net->of_features, rows, net->skipped != 0, encoded);
    }
    learn_stack(net, net->encoder, net->inputs, net->of_features, rows);
}

/* Adds to the weights' gradients, given `of_values` and, in the actor layer's own columns, `of_outputs`. */
static void run_backward(const Network *net, long steps, long slots) {
    const long rows = steps * slots;
    const int shared = !net->critic_encoder.depth;
    const float *of_critic = learn_stack(net, net->critic, critic_inputs(net), net->of_values, rows);
    if (net->joined) {
        learn_joined(net, of_critic, rows);
    } else {
        pass_down(net->critic.layers, of_critic, net->of_features, rows, 0, shared ? 0 : last_layer(net->critic_encoder));
        if (!shared) learn_stack(net, net->critic_encoder, net->inputs, net->of_features, rows);
    }
    run_actor_backward(net, steps, slots, shared || net->joined);
}
