/* Each function writes n values to y. The parts are set apart by empty lines, and an export takes those that it needs. */

static inline void NAME_copy(float *y, long n, const float *x) {
    long i;
    for (i = 0; i < n; i++) y[i] = x[i];
}

/* Tested by its bits, since a compiler may be told to suppose that no value is NaN. 0x7149f2ca is 1e30. */
static inline int NAME_is_usable(float x) {
    volatile union { float number; unsigned whole; unsigned long wide; } value;
    value.number = x;
    return ((sizeof(unsigned) == 4 ? value.whole : value.wide) & 0x7ffffffful) <= 0x7149f2caul;
}

static inline void NAME_linear(float *y, long n, const float *x, const float *weight, const float *bias, long outputs, long inputs) {
    long i, j;
    for (i = 0; i < n; i++) {
        const float *row = weight + i % outputs * inputs, *values = x + i / outputs * inputs;
        float sum[4] = {0.0f, 0.0f, 0.0f, 0.0f}; /* separate sums, so that no addition waits for the last */
        for (j = 0; j < inputs - inputs % 4; j += 4) {
            sum[0] += row[j] * values[j];
            sum[1] += row[j + 1] * values[j + 1];
            sum[2] += row[j + 2] * values[j + 2];
            sum[3] += row[j + 3] * values[j + 3];
        }
        for (; j < inputs; j++) sum[0] += row[j] * values[j];
        y[i] = bias[i % outputs] + (sum[0] + sum[1]) + (sum[2] + sum[3]);
    }
}

static inline void NAME_linear_bytes(float *y, long n, const float *x, const signed char *weight, const float *scale,
        const float *bias, long outputs, long inputs) {
    long i, j;
    for (i = 0; i < n; i++) {
        const signed char *row = weight + i % outputs * inputs;
        const float *values = x + i / outputs * inputs;
        float sum = 0.0f;
        for (j = 0; j < inputs; j++) sum += (float)row[j] * values[j];
        y[i] = bias[i % outputs] + scale[i % outputs] * sum;
    }
}

static inline void NAME_convolve(float *y, long n, const float *x, const float *weight, const float *bias, long channels,
        long height, long width, long kernel_rows, long kernel, long row_padding, long padding, long stride) {
    const long rows = (height + 2 * row_padding - kernel_rows) / stride + 1, columns = (width + 2 * padding - kernel) / stride + 1;
    long i, c, u, v;
    for (i = 0; i < n; i++) {
        const long filter = i / (rows * columns), top = i / columns % rows * stride - row_padding, left = i % columns * stride - padding;
        const float *w = weight + filter * channels * kernel_rows * kernel;
        float sum = bias[filter];
        for (c = 0; c < channels; c++)
            for (u = top; u < top + kernel_rows; u++)
                for (v = left; v < left + kernel; v++, w++)
                    if (u >= 0 && u < height && v >= 0 && v < width) sum += *w * x[(c * height + u) * width + v];
        y[i] = sum;
    }
}

static inline void NAME_layer_norm(float *y, long n, const float *x) {
    float mean = 0.0f, variance = 0.0f;
    long i;
    for (i = 0; i < n; i++) mean += x[i] / (float)n;
    for (i = 0; i < n; i++) variance += (x[i] - mean) * (x[i] - mean) / (float)n;
    for (i = 0; i < n; i++) y[i] = (x[i] - mean) / sqrtf(variance + 1e-5f);
}

static inline void NAME_transpose(float *y, long n, const float *x, long columns) {
    long i;
    for (i = 0; i < n; i++) y[i % columns * (n / columns) + i / columns] = x[i];
}

static inline void NAME_take(float *y, long n, const float *x, const float *places) {
    long i;
    for (i = 0; i < n; i++) y[i] = x[(long)places[i]];
}

static inline void NAME_argmax(float *y, long n, const float *x, long count) {
    long i, best = 0;
    for (i = 1; i < count; i++)
        if (x[i] > x[best]) best = i;
    y[n - 1] = (float)best;
}

static inline void NAME_largest(float *y, long n, const float *x, long count) {
    long i;
    for (*y = x[0], i = n; i < count; i++) *y = x[i] > *y ? x[i] : *y;
}
