/* Loops without branches, for the C compiler to vectorise. Where the system allows it, an AVX2 or
 * AVX-512 copy of each is chosen when the module loads. All copies round alike. */

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default"))) static
#else
#define VECTORISED static
#endif

#define EARLIEST -4.6e9 /* seconds; so that the start of any period still fits 64 bits */
#define LATEST 9e9

/* Adding this to a double below 2^51 rounds it, and leaves the integer in the low bits. AVX2 has
 * no other conversion between doubles and 64-bit integers. */
#define SHIFTER 6755399441055744.0
#define SHIFTER_BITS 0x4338000000000000ULL

static inline uint64_t to_integer(double x) {
    uint64_t bits;
    x += SHIFTER;
    memcpy(&bits, &x, 8);
    return bits - SHIFTER_BITS;
}

static inline double to_double(int64_t n) {
    uint64_t bits = (uint64_t)n + SHIFTER_BITS;
    double x;
    memcpy(&x, &bits, 8);
    return x - SHIFTER;
}

/* `t` rounded down to a nanosecond, or INT64_MIN if out of range. The float nearest a whole
 * millisecond means that millisecond: 0.3 is on an edge of 0.1 s periods, though it is less. */
static inline int64_t nanos_of_seconds(double t) {
    double whole = floor(t), nanos = floor((t - whole) * 1e9), millis = rint(t * 1e3);
    nanos = nanos < 999999999.0 ? nanos : 999999999.0;
    nanos = millis / 1e3 == t ? (millis - whole * 1e3) * 1e6 : nanos;
    /* AVX2 cannot multiply 64-bit integers, so as much of 1e9 as stays exact is done in floats. */
    int64_t result = (int64_t)(to_integer(whole * 78125.0) * 12800u + to_integer(nanos));
    return ((t >= EARLIEST) & (t <= LATEST)) ? result : INT64_MIN;
}

VECTORISED void convert_seconds(const double *t, ptrdiff_t count, int64_t *out) {
    for (ptrdiff_t i = 0; i < count; i++) out[i] = nanos_of_seconds(t[i]);
}

/* Seconds to nanoseconds, rounded to a microsecond. It is wrong unless all lie in [0, limit). */
VECTORISED int round_seconds(const double *t, ptrdiff_t count, double limit, int64_t *out) {
    int64_t outside = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        double whole = floor(t[i]), micros = rint((t[i] - whole) * 1e6);
        out[i] = (int64_t)(to_integer(whole * 78125.0) * 12800u + to_integer(micros * 1e3));
        outside |= !((t[i] >= 0) & (t[i] < limit));
    }
    return !outside;
}

VECTORISED ptrdiff_t count_byte(const uint8_t *text, ptrdiff_t size, uint8_t wanted) {
    ptrdiff_t total = 0, i = 0;
    for (; i + 192 <= size; i += 192) {
        uint8_t part = 0; /* as narrow as the text, so that a vector holds many */
        for (int j = 0; j < 192; j++) part += text[i + j] == wanted;
        total += part;
    }
    for (; i < size; i++) total += text[i] == wanted;
    return total;
}

VECTORISED void find_span(const int64_t *t, ptrdiff_t count, int64_t *least, int64_t *most) {
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (ptrdiff_t i = 0; i < count; i++) {
        low = t[i] < low ? t[i] : low;
        high = t[i] > high ? t[i] : high;
    }
    *least = low, *most = high;
}

/* factor * exp((t - origin) * slope). The series is exact to rounding within 1/16 half-life. */
VECTORISED void decay_factors(
    const int64_t *t, ptrdiff_t count, int64_t origin, double slope, double factor, double *out
) {
    for (ptrdiff_t i = 0; i < count; i++) {
        double x = to_double(t[i] - origin) * slope, square = x * x;
        double low = (1 + x) + square * (1 / 2.0 + x * (1 / 6.0));
        double high = (1 / 24.0 + x * (1 / 120.0)) + square * (1 / 720.0 + x * (1 / 5040.0));
        out[i] = factor * (low + square * square * high);
    }
}

/* The place of each key in a matrix of 2^shift cells a side, which has `lanes` copies of each. */
VECTORISED void place_keys(
    const int64_t *keys, ptrdiff_t count, int shift, uint32_t lanes, uint32_t *out
) {
    for (uint32_t i = 0; i < (uint32_t)count; i++) {
        uint32_t cell = ((uint32_t)(keys[i] >> 32) << shift) + (uint32_t)keys[i];
        out[i] = cell * lanes + (i & (lanes - 1));
    }
}

/* How often each of the four keys of two classes occurs, in the order 00, 01, 10, 11. */
VECTORISED void count_binary(const int64_t *keys, ptrdiff_t count, int64_t *out) {
    uint64_t halves = 0, both = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        halves += keys[i];
        both += (uint64_t)keys[i] >> 32 & keys[i];
    }
    out[3] = both, out[2] = (halves >> 32) - both, out[1] = (uint32_t)halves - both;
    out[0] = count - out[1] - out[2] - out[3];
}

/* `x` or 0. Written with a mask, since a condition here keeps the loop from being vectorised. */
static inline double only_if(int wanted, double x) {
    uint64_t bits;
    memcpy(&bits, &x, 8);
    bits &= -(uint64_t)wanted;
    memcpy(&x, &bits, 8);
    return x;
}

/* The sum of the weights of each of those keys, and of their squares. `count` is a multiple of 8.
 * The lanes are written out, since the compiler may not reorder a sum of floats. */
VECTORISED void weigh_binary(
    const int64_t *keys, const double *w, ptrdiff_t count, double *sums, double *squares
) {
    double lanes[8][8] = {{0}};
    for (ptrdiff_t i = 0; i < count; i += 8, keys += 8, w += 8) {
#pragma GCC unroll 1
        for (ptrdiff_t lane = 0; lane < 8; lane++) {
#pragma GCC unroll 4
            for (int64_t cell = 0; cell < 4; cell++) {
                double x = only_if(keys[lane] == (cell >> 1 << 32 | (cell & 1)), w[lane]);
                lanes[cell][lane] += x;
                lanes[cell + 4][lane] += x * x;
            }
        }
    }
    for (int cell = 0; cell < 4; cell++) {
        sums[cell] = squares[cell] = 0;
        for (int lane = 0; lane < 8; lane++)
            sums[cell] += lanes[cell][lane], squares[cell] += lanes[cell + 4][lane];
    }
}

/* The logarithm of a positive normal number, to within two roundings. libm's is not vectorised. */
static inline double logarithm(double x) {
    uint64_t bits;
    memcpy(&bits, &x, 8);
    /* Take out a power of two, so that what is left lies within a factor of root 2 of 1. */
    uint64_t power = (bits + 0x00095F619980C433ULL) >> 52;
    bits -= (power - 1023) << 52;
    memcpy(&x, &bits, 8);
    double s = (x - 1) / (x + 1), q = s * s, series = 0;
    for (int odd = 19; odd > 1; odd -= 2) series = (series + 2.0 / odd) * q;
    return to_double((int64_t)power - 1023) * 0.6931471805599453 + (2 * s + s * series);
}

/* What a probability adds to its cell: itself clipped, its log loss and its squared error. */
static inline void measure(double score, double positive, double *out) {
    score = score > 0.0 ? score : 0.0;
    score = score < 1.0 ? score : 1.0;
    double right = fabs(1.0 - positive - score);
    right = right > DBL_EPSILON ? right : DBL_EPSILON;
    right = right < 1 - DBL_EPSILON ? right : 1 - DBL_EPSILON;
    out[0] = score, out[1] = -logarithm(right), out[2] = (positive - score) * (positive - score);
}

VECTORISED void measure_all(
    const double *__restrict scores, const uint8_t *__restrict positive, ptrdiff_t count,
    double *__restrict out
) {
    for (ptrdiff_t i = 0; i < count; i++) measure(scores[i], positive[i], out + 3 * i);
}
