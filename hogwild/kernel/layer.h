/* What every layer has, and the dense layer. */
enum { DENSE, LINKED, LSTM, JOIN };

typedef struct {
    int position, weight; /* both times the number of filters */
} Link;

typedef struct {
    long kind, activation;
    long inputs, outputs;       /* in each row */
    long filters, filter_size;  /* the shape of `weight`, as torch holds it */
    long column;                /* JOIN: where the narrower of x and y lies in each row of the wider */
    const float *x, *weight, *bias;
    float *y, *transposed;
    float *of_x, *of_y, *of_weight, *of_bias; /* the gradients; `of_x` is null if nothing needs it */

    /* LINKED: input i has the links from first_link[i] up to first_link[i + 1]. */
    const int *first_link;
    const Link *links;
    float *sums;          /* [positions, filters] */
    float *of_transposed; /* [filter_size, filters] */

    /* LSTM: x holds the inputs' share of the gates, and `weight` is the recurrent one. */
    const float *keep;    /* for each row, 0 if an episode starts there */
    float *state;         /* [2, slots, outputs]: hidden, then cell */
    float *hidden_before, *cell_before, *cell;
} Layer;

/* Of a JOIN's `row`: where the values that it copies begin in x and in y, and their number. */
#define IN_X(x) x + row * layer->inputs + layer->column * (layer->inputs > layer->outputs)
#define IN_Y(y) y + row * layer->outputs + layer->column * (layer->inputs < layer->outputs)
#define WIDTH (layer->inputs < layer->outputs ? layer->inputs : layer->outputs)

#define EACH_VECTOR(size) for (long at = 0, left = size; left > 0; at += LANES, left -= LANES)

INLINE void add_scaled(float *to, const float *from, float scale, const long size) {
    EACH_VECTOR(size) store(to + at, load(to + at, left) + scale * load(from + at, left), left);
}

INLINE void add_column_sums(float *sums, const float *x, long rows, const long columns) {
    for (; rows--; x += columns) add_scaled(sums, x, 1, columns);
}

static void dense_forward(const Layer *layer, const float *x, float *y, long rows, int adds) {
    const long depth = layer->filter_size;
    multiply((Product){x, layer->transposed, y, rows, layer->filters, depth, depth, 1, adds, layer->bias});
}

static void add_input_gradient(const Layer *layer, const float *of_y, float *of_x, long rows) {
    multiply((Product){of_y, layer->weight, of_x, rows, layer->filter_size, layer->filters, layer->filters, 1, 1});
}

static void dense_backward(const Layer *layer, const float *x, const float *of_y, float *of_x, long rows) {
    multiply((Product){of_y, x, layer->of_weight, layer->filters, layer->filter_size, rows, 1, layer->filters, 1});
    add_column_sums(layer->of_bias, of_y, rows, layer->filters);
    if (of_x) add_input_gradient(layer, of_y, of_x, rows);
}
