/* A convolution, in which each input reaches only some outputs.
   It visits only the inputs that are not 0. Each has links, and each link adds the input times one weight of every
   filter to the sums of one position. Inputs and outputs are laid out as torch's are. */
#define EACH_LINK(i) for (const Link *link = own.links + own.first_link[i], *end = own.links + own.first_link[i + 1]; link < end; link++)

INLINE void linked_forward(const Layer *layer, const float *x, float *y, long rows, const long filters) {
    const Layer own = *layer;
    for (; rows--; x += own.inputs, y += own.outputs) {
        for (long first = 0; first < own.outputs; first += filters) memcpy(own.sums + first, own.bias, filters * sizeof *y);
        for (long i = 0; i < own.inputs; i++) {
            const float value = x[i];
            if (value) EACH_LINK(i) add_scaled(own.sums + link->position, own.transposed + link->weight, value, filters);
        }
        transpose(y, own.sums, own.outputs / filters, filters);
    }
}

INLINE void linked_backward(const Layer *layer, const float *x, const float *of_y, float *of_x, long rows, const long filters) {
    const Layer own = *layer;
    memset(own.of_transposed, 0, own.filter_size * filters * sizeof *x);
    for (long row = 0; row < rows; row++, x += own.inputs, of_y += own.outputs) {
        transpose(own.sums, of_y, filters, own.outputs / filters);
        add_column_sums(own.of_bias, own.sums, own.outputs / filters, filters);
        for (long i = 0; i < own.inputs; i++) {
            const float value = x[i];
            if (value) EACH_LINK(i) add_scaled(own.of_transposed + link->weight, own.sums + link->position, value, filters);
        }
        for (long i = 0; of_x && i < own.inputs; i++) {
            Floats sum = {0};
            EACH_LINK(i) EACH_VECTOR(filters) sum += load(own.sums + link->position + at, left) * load(own.transposed + link->weight + at, left);
            of_x[row * own.inputs + i] += total(sum);
        }
    }
    for (long filter = 0; filter < filters; filter++)
        for (long i = 0; i < own.filter_size; i++) own.of_weight[filter * own.filter_size + i] += own.of_transposed[i * filters + filter];
}

/* The usual numbers of filters get code of their own, whose loops are unrolled. */
#define FOR_FILTERS(function, layer, ...)                                                                                   \
    (layer->filters == 16   ? function(layer, __VA_ARGS__, 16)                                                              \
     : layer->filters == 32 ? function(layer, __VA_ARGS__, 32)                                                              \
                            : function(layer, __VA_ARGS__, layer->filters))
