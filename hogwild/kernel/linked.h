/* A layer in which each input reaches only some outputs, or is mostly 0: a convolution, or one that reads one-hot values.

   It visits only the inputs that are not 0. Each has links, and each link adds the input times one weight of every
   filter to the sums of one position. Inputs and outputs are laid out as torch's are. */

typedef struct {
    int position, weight; /* both times the number of filters */
} Link;

typedef struct {
    long filters, weights; /* the second is for each filter */
    const int *first;      /* input i has the links from first[i] up to first[i + 1] */
    const Link *links;     /* or null, in a dense layer */
    float *sums;           /* [positions, filters] */
    float *gradient;       /* [weights, filters] */
} Links;

typedef struct {
    long inputs, outputs, activation;
    const float *weight, *bias; /* [outputs, inputs] or [filters, weights], as torch holds them */
    float *transposed;
    float *weight_gradient, *bias_gradient;
    float *values; /* [rows, outputs]: what the layer gave */
    Links linked;
} Layer;

#define EACH_LINK(i) for (const Link *link = own.links + own.first[i], *end = own.links + own.first[i + 1]; link < end; link++)
#define EACH_VECTOR(size) for (long at = 0, count = size; count > 0; at += LANES, count -= LANES)

INLINE void add_scaled(float *to, const float *from, float scale, const long size) {
    EACH_VECTOR(size) store(to + at, load(to + at, count) + scale * load(from + at, count), count);
}

INLINE void linked_forward(const Layer *layer, const float *x, float *y, long rows, const long filters) {
    const Links own = layer->linked;
    const float *weights = layer->transposed;
    for (; rows--; x += layer->inputs, y += layer->outputs) {
        for (long first = 0; first < layer->outputs; first += filters) memcpy(own.sums + first, layer->bias, filters * sizeof *y);
        for (long i = 0; i < layer->inputs; i++) {
            const float value = x[i];
            if (value) EACH_LINK(i) add_scaled(own.sums + link->position, weights + link->weight, value, filters);
        }
        EACH_VECTOR(layer->outputs) store(own.sums + at, activate(load(own.sums + at, count), layer->activation), count);
        transpose(y, own.sums, layer->outputs / filters, filters);
    }
}

/* Adds to the weights' gradients. With `of_x`, also gives the gradient of the inputs before their `activation`. */
INLINE void linked_backward(const Layer *layer, const float *x, const float *of_y, float *of_x, long activation, long rows, const long filters) {
    const Links own = layer->linked;
    const float *weights = layer->transposed;
    memset(own.gradient, 0, own.weights * filters * sizeof *x);
    for (; rows--; x += layer->inputs, of_y += layer->outputs) {
        transpose(own.sums, of_y, filters, layer->outputs / filters);
        add_column_sums(layer->bias_gradient, own.sums, layer->outputs / filters, filters);
        for (long i = 0; i < layer->inputs; i++) {
            const float value = x[i];
            if (value) EACH_LINK(i) add_scaled(own.gradient + link->weight, own.sums + link->position, value, filters);
        }
        if (!of_x) continue;
        for (long i = 0; i < layer->inputs; i++) {
            Floats sum = {0};
            EACH_LINK(i) EACH_VECTOR(filters) sum += load(own.sums + link->position + at, count) * load(weights + link->weight + at, count);
            of_x[i] = total(sum);
        }
        EACH_VECTOR(layer->inputs) store(of_x + at, load(of_x + at, count) * slope(load(x + at, count), activation), count);
        of_x += layer->inputs;
    }
    for (long filter = 0; filter < filters; filter++)
        for (long i = 0; i < own.weights; i++) layer->weight_gradient[filter * own.weights + i] += own.gradient[i * filters + filter];
}

/* The usual numbers of filters get code of their own, whose loops are unrolled. */
#define FOR_FILTERS(function, layer, ...)                                                                                   \
    (layer->linked.filters == 16   ? function(layer, __VA_ARGS__, 16)                                                       \
     : layer->linked.filters == 32 ? function(layer, __VA_ARGS__, 32)                                                       \
                                   : function(layer, __VA_ARGS__, layer->linked.filters))
