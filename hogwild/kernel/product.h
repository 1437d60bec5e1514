/* The one matrix product, and the activations. */

enum { LINEAR, LEAKY_RELU, RELU, TANH };

/* c = a b, for a [rows, depth] and b [depth, columns]. Only a may be transposed, by its strides. */
typedef struct {
    const float *a, *b;
    float *c;
    long rows, columns, depth, row_stride, depth_stride;
    int adds;             /* to what c holds */
    const float *bias;    /* or null */
} Product;

#define WIDEST (LANES == 16 ? 4 : 2) /* vectors in a tile's row: six such rows fill the registers */
#define DEEPEST 128                  /* so that the part of b that a column of tiles reads stays in the cache */
#define LEAKY_SLOPE 0.25f

INLINE Floats activate(Floats x, long activation) {
    if (activation == TANH) return hyperbolic_tangent(x);
    return at_least(x, activation == RELU ? all(0) : x * LEAKY_SLOPE);
}

INLINE Floats slope(Floats y, long activation) {
    if (activation == TANH) return 1 - y * y;
    return where(y > 0, all(1), all(activation == RELU ? 0 : LEAKY_SLOPE));
}

/* `tail` is the number of columns in the tile's last vector. */
INLINE void tile(const Product *p, long row, long column, long first, long last, const int height, const int width, const long tail) {
    Floats sums[6][WIDEST];
    const long stride = p->columns, row_stride = p->row_stride, depth_stride = p->depth_stride;
    float *c = p->c + row * stride + column;
#define COUNT(j) (j == width - 1 ? tail : LANES)
#define EACH_SUM UNROLLED for (int i = 0; i < height; i++) UNROLLED for (int j = 0; j < width; j++)
    if (first || p->adds) {
        EACH_SUM sums[i][j] = load(c + i * stride + j * LANES, COUNT(j));
    } else {
        EACH_SUM sums[i][j] = all(0);
    }
    const float *a = p->a + row * row_stride + first * depth_stride, *b = p->b + first * stride + column;
    for (long k = first; k < last; k++, a += depth_stride, b += stride) {
        Floats right[WIDEST];
        UNROLLED for (int j = 0; j < width; j++) right[j] = load(b + j * LANES, COUNT(j));
        EACH_SUM sums[i][j] += a[i * row_stride] * right[j];
    }
    if (last == p->depth && p->bias) {
        EACH_SUM sums[i][j] += load(p->bias + column + j * LANES, COUNT(j));
    }
    EACH_SUM store(c + i * stride + j * LANES, sums[i][j], COUNT(j));
}

INLINE void tiles(const Product *p, long column, const int width, const long tail) {
    for (long first = 0; first < p->depth; first += DEEPEST) {
        long last = least(first + DEEPEST, p->depth), row = 0;
        for (; p->rows - row >= 6 && p->rows - row != 8; row += 6) tile(p, row, column, first, last, 6, width, tail);
        for (; p->rows - row >= 4; row += 4) tile(p, row, column, first, last, 4, width, tail);
        for (; row < p->rows; row++) tile(p, row, column, first, last, 1, width, tail);
    }
}

static void multiply(Product p) {
    long column = 0;
    for (; p.columns - column >= WIDEST * LANES; column += WIDEST * LANES) tiles(&p, column, WIDEST, LANES);
    for (; WIDEST > 2 && p.columns - column >= 2 * LANES; column += 2 * LANES) tiles(&p, column, 2, LANES);
    for (; p.columns - column >= LANES; column += LANES) tiles(&p, column, 1, LANES);
    if (column < p.columns) tiles(&p, column, 1, p.columns - column);
}

/* In squares of four by four, which every processor can turn within its registers. */
static void transpose(float *to, const float *from, long rows, long columns) {
    typedef float Four __attribute__((vector_size(16), aligned(4)));
    const long whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
    for (long row = 0; row < whole_rows; row += 4)
        for (long column = 0; column < whole_columns; column += 4) {
            Four x[4];
            for (int i = 0; i < 4; i++) x[i] = *(const Four *)(from + (row + i) * columns + column);
            for (int i = 0; i < 4; i++) *(Four *)(to + (column + i) * rows + row) = (Four){x[0][i], x[1][i], x[2][i], x[3][i]};
        }
    for (long row = 0; row < rows; row++)
        for (long column = row < whole_rows ? whole_columns : 0; column < columns; column++) to[column * rows + row] = from[row * columns + column];
}
