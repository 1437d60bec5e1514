/* The recurrent part of an LSTM. Its gates are worked out in place, in x, in torch's order: input, forget, candidate, output. */
static void lstm_forward(const Layer *layer, long first, long steps, long slots) {
    const long size = layer->outputs;
    float *hidden = layer->state, *cell = layer->state + slots * size;
    for (; steps--; first += slots) {
        float *gates = (float *)layer->x + first * 4 * size;
        float *hidden_before = layer->hidden_before + first * size, *cell_before = layer->cell_before + first * size;
        for (long slot = 0; slot < slots; slot++)
            EACH_VECTOR(size) {
                const long own = slot * size + at;
                store(hidden_before + own, layer->keep[first + slot] * load(hidden + own, left), left);
                store(cell_before + own, layer->keep[first + slot] * load(cell + own, left), left);
            }
        dense_forward(layer, hidden_before, gates, slots, 1);
        hidden = layer->y + first * size, cell = layer->cell + first * size;
        for (long slot = 0; slot < slots; slot++, gates += 4 * size)
            EACH_VECTOR(size) {
                Floats gate[4];
                UNROLLED for (int i = 0; i < 4; i++) {
                    Floats x = load(gates + i * size + at, left);
                    gate[i] = i == 2 ? hyperbolic_tangent(x) : 0.5f + 0.5f * hyperbolic_tangent(0.5f * x);
                    store(gates + i * size + at, gate[i], left);
                }
                Floats next = gate[1] * load(cell_before + slot * size + at, left) + gate[0] * gate[2];
                store(cell + slot * size + at, next, left);
                store(hidden + slot * size + at, gate[3] * hyperbolic_tangent(next), left);
            }
    }
    memcpy(layer->state, hidden, slots * size * sizeof *cell);
    memcpy(layer->state + slots * size, cell, slots * size * sizeof *cell);
}

/* The state's memory now carries the gradient of the hidden state and of the cell back from step to step. */
static void lstm_backward(const Layer *layer, long steps, long slots) {
    const long size = layer->outputs;
    float *from_hidden = layer->state, *from_cell = layer->state + slots * size;
    for (long first = (steps - 1) * slots; first >= 0; first -= slots) {
        for (long slot = 0, row = first; slot < slots; slot++, row++)
            EACH_VECTOR(size) {
                const long own = slot * size + at;
                const float *gates = layer->x + row * 4 * size + at;
                float *of_gates = layer->of_x + row * 4 * size + at;
                Floats admit = load(gates, left), forget = load(gates + size, left);
                Floats candidate = load(gates + 2 * size, left), show = load(gates + 3 * size, left);
                Floats squashed = hyperbolic_tangent(load(layer->cell + row * size + at, left));
                Floats of_hidden = load(layer->of_y + row * size + at, left), of_cell = {0};
                if (first < (steps - 1) * slots && layer->keep[row + slots]) {
                    of_hidden += load(from_hidden + own, left);
                    of_cell = load(from_cell + own, left);
                }
                of_cell += of_hidden * show * (1 - squashed * squashed);
                store(of_gates, of_cell * candidate * admit * (1 - admit), left);
                store(of_gates + size, of_cell * load(layer->cell_before + row * size + at, left) * forget * (1 - forget), left);
                store(of_gates + 2 * size, of_cell * admit * (1 - candidate * candidate), left);
                store(of_gates + 3 * size, of_hidden * squashed * show * (1 - show), left);
                store(from_cell + own, of_cell * forget, left);
            }
        memset(from_hidden, 0, slots * size * sizeof *from_hidden);
        if (first) add_input_gradient(layer, layer->of_x + first * 4 * size, from_hidden, slots);
    }
    dense_backward(layer, layer->hidden_before, layer->of_x, 0, steps * slots);
}
