/* Runs a list of layers forward and backward. `layers.py` makes the list, and tests hold the results to torch's.
   Rows are time-major: row t * slots + b is slot b at step t. */
#include "vectors.h"
#include "product.h"
#include "layer.h"
#include "linked.h"
#include "lstm.h"

/* Call this whenever the weights have changed. */
void transpose_weights(const Layer *layer, long count) {
    for (; count--; layer++)
        if (layer->weight) transpose(layer->transposed, layer->weight, layer->filters, layer->filter_size);
}

void forward(const Layer *layer, long count, long first_row, long steps, long slots) {
    const long rows = steps * slots;
    for (; count--; layer++) {
        const float *x = layer->x + first_row * layer->inputs;
        float *y = layer->y + first_row * layer->outputs;
        if (layer->kind == DENSE) dense_forward(layer, x, y, rows, 0);
        if (layer->kind == LINKED) FOR_FILTERS(linked_forward, layer, x, y, rows);
        if (layer->activation != LINEAR)
            EACH_VECTOR(rows * layer->outputs) store(y + at, activate(load(y + at, left), layer->activation), left);
        if (layer->kind == LSTM) lstm_forward(layer, first_row, steps, slots);
        for (long row = 0; layer->kind == JOIN && row < rows; row++)
            memcpy(IN_Y(y), IN_X(x), WIDTH * sizeof *y);
    }
}

/* Each layer adds to the gradients of its weights and of its inputs, so the caller clears those first. */
void backward(const Layer *layers, long count, long steps, long slots) {
    const long rows = steps * slots;
    for (const Layer *layer = layers + count - 1; count--; layer--) {
        float *of_y = layer->of_y;
        if (layer->activation != LINEAR)
            EACH_VECTOR(rows * layer->outputs) store(of_y + at, load(of_y + at, left) * slope(load(layer->y + at, left), layer->activation), left);
        if (layer->kind == DENSE) dense_backward(layer, layer->x, of_y, layer->of_x, rows);
        if (layer->kind == LINKED) FOR_FILTERS(linked_backward, layer, layer->x, of_y, layer->of_x, rows);
        if (layer->kind == LSTM) lstm_backward(layer, steps, slots);
        for (long row = 0; layer->kind == JOIN && layer->of_x && row < rows; row++)
            add_scaled(IN_X(layer->of_x), IN_Y(of_y), 1, WIDTH);
    }
}
