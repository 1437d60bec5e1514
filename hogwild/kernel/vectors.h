/* Arithmetic on as many floats at once as the processor has lanes, in GCC's and Clang's vector types. */

#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 8
#else
#define LANES 4
#endif

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 6")
#endif
#define EACH_LANE(lane) for (int lane = 0; lane < LANES; lane++)

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

INLINE long least(long a, long b) { return a < b ? a : b; }
INLINE Floats all(float x) { return x - (Floats){0}; }

/* The first `count` lanes, or all of them. The rest read as 0, and their memory is not touched. */
INLINE Floats load(const float *from, long count) {
    Floats x = {0};
    if (count >= LANES) memcpy(&x, from, sizeof x);
#if LANES == 16
    else x = (Floats)_mm512_maskz_loadu_ps((1 << count) - 1, from);
#elif LANES == 8
    else x = (Floats)_mm256_maskload_ps(from, (__m256i)((Ints){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
#else
    else EACH_LANE(lane) x[lane] = lane < count ? from[lane] : 0;
#endif
    return x;
}

INLINE void store(float *to, Floats x, long count) {
    if (count >= LANES) memcpy(to, &x, sizeof x);
#if LANES == 16
    else _mm512_mask_storeu_ps(to, (1 << count) - 1, (__m512)x);
#else
    else if (count == 1) *to = x[0];
    else if (count == 2) memcpy(to, &x, 2 * sizeof *to);
    else EACH_LANE(lane) if (lane < count) to[lane] = x[lane];
#endif
}

INLINE Floats where(Ints chosen, Floats a, Floats b) { return (Floats)((chosen & (Ints)a) | (~chosen & (Ints)b)); }
/* Both keep a NaN in x, so that a spoilt gradient is noticed. */
INLINE Floats at_most(Floats x, Floats limit) { return where(x > limit, limit, x); }
INLINE Floats at_least(Floats x, Floats limit) { return where(x < limit, limit, x); }
INLINE Floats clip(Floats x, float low, float high) { return at_most(at_least(x, all(low)), all(high)); }
INLINE float total(Floats x) {
#if LANES == 16
    return _mm512_reduce_add_ps((__m512)x);
#else
    float sum = 0;
    EACH_LANE(lane) sum += x[lane];
    return sum;
#endif
}

/* Lambert's continued fraction, cut where its error is below rounding on the range in which tanh differs from 1. */
INLINE Floats hyperbolic_tangent(Floats x) {
    x = clip(x, -8.5f, 8.5f);
    Floats s = x * x;
    Floats above = 1 + s * (0.146666667f + s * (0.00521739130f + s * (6.62525880e-5f + s * (3.22868363e-7f + s * (5.17970635e-10f + s * 1.26488556e-13f)))));
    Floats below = 1 + s * (0.48f + s * (0.0318840580f + s * (6.62525880e-4f + s * (5.23046748e-6f + s * (1.51938053e-8f + s * 1.15104586e-11f)))));
    return clip(x * above / below, -1, 1);
}
