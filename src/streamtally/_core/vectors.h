/* Loops without branches, for the C compiler to vectorise. Where the system allows it, an AVX2 or
 * AVX-512 copy of each is chosen when the module loads. All copies round alike. */

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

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

static inline uint64_t bits_of(double x) {
    uint64_t bits;
    memcpy(&bits, &x, 8);
    return bits;
}

static inline uint64_t to_integer(double x) { return bits_of(x + SHIFTER) - SHIFTER_BITS; }

static inline double to_double(int64_t n) {
    uint64_t bits = (uint64_t)n + SHIFTER_BITS;
    double x;
    memcpy(&x, &bits, 8);
    return x - SHIFTER;
}

/* The nanoseconds from a `whole` second to `t`, rounded down. The float nearest a whole millisecond
 * means that millisecond: 0.3 is on an edge of 0.1 s periods, though it is less. */
static inline double nanos_after(double whole, double t) {
    double millis = rint(t * 1e3), nanos = floor((t - whole) * 1e9);
    return millis / 1e3 == t ? (millis - whole * 1e3) * 1e6 : nanos;
}

/* `t` in nanoseconds, or INT64_MIN if out of range. */
static inline int64_t nanos_of_seconds(double t) {
    double whole = floor(t), nanos = nanos_after(whole, t);
    nanos = nanos < 999999999.0 ? nanos : 999999999.0;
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

/* Writes where in text[at:end] either byte stands, and gives how many places that is. */
static ptrdiff_t find_either(
    const uint8_t *text, ptrdiff_t at, ptrdiff_t end, uint8_t one, uint8_t other, int32_t *out
) {
    ptrdiff_t count = 0;
#ifdef __SSE2__
    for (; at + 64 <= end; at += 64) {
        uint64_t found = 0;
        for (int j = 0; j < 64; j += 16) {
            __m128i part = _mm_loadu_si128((const __m128i *)(text + at + j));
            found |= (uint64_t)_mm_movemask_epi8(_mm_or_si128(
                _mm_cmpeq_epi8(part, _mm_set1_epi8(one)), _mm_cmpeq_epi8(part, _mm_set1_epi8(other))
            )) << j;
        }
        for (; found; found &= found - 1) out[count++] = at + __builtin_ctzll(found);
    }
#endif
    for (; at < end; at++) {
        out[count] = at;
        count += (text[at] == one) | (text[at] == other);
    }
    return count;
}

VECTORISED void find_span(const int64_t *t, ptrdiff_t count, int64_t *least, int64_t *most) {
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (ptrdiff_t i = 0; i < count; i++) {
        low = t[i] < low ? t[i] : low;
        high = t[i] > high ? t[i] : high;
    }
    *least = low, *most = high;
}

/* Rows are pooled: summed into a small dense matrix, before its cells go to a store. The matrix has
 * two copies of each cell side by side, so that a run of one cell does not wait on itself. */
#define LANES 2
typedef struct {
    double w, w2;
    int64_t n, padding; /* so that its size is a power of two */
} Pool;

/* The rows that timed.pxi takes at a time. Its loops ask for later steps' rows as they go, since
 * memory would otherwise stand idle while they compute. */
#define STEP 256
#define ALIKE (0.4 / STEP) /* weights that differ by less than this share allow shortcuts */
#ifdef __GNUC__
#define prefetch(address) __builtin_prefetch((const void *)(address))
#else
#define prefetch(address) ((void)0)
#endif
#define fetch_ahead(row) prefetch((uintptr_t)(row) + 2 * STEP * sizeof(*(row)))

/* `x` or 0. Written with a mask, since a condition here keeps the loop from being vectorised. */
static inline double masked(double x, uint64_t mask) {
    uint64_t bits = bits_of(x) & mask;
    memcpy(&x, &bits, 8);
    return x;
}

/* (t - origin) * slope, for times within 2^51 ticks of the origin. */
VECTORISED void exponents_of_ticks(
    const int64_t *t, ptrdiff_t count, int64_t origin, double slope, double *out
) {
    for (ptrdiff_t i = 0; i < count; i++) out[i] = to_double(t[i] - origin) * slope;
}

/* The same for a step of float seconds from 1970 on, rounded as by `nanos_of_seconds`, with the
 * first as the origin. `span` gets the bits of the least and the greatest. */
VECTORISED void exponents_of_seconds(
    const double *__restrict t, double slope, double *__restrict out, int64_t *span
) {
    double whole = floor(t[0]), rest = nanos_after(whole, t[0]);
    /* They are usually the first and the last, which is quicker to check than to search. */
    uint64_t first = bits_of(t[0]), last = bits_of(t[STEP - 1]), outside[4] = {0};
    for (int row = 0; row < STEP; row += 4) {
        fetch_ahead(t + row);
#pragma GCC unroll 1
        for (int i = 0; i < 4; i++) {
            double x = t[row + i];
            out[row + i] = (nanos_after(whole, x) - rest) * slope;
            outside[i] |= (bits_of(x) - first) | (last - bits_of(x));
        }
    }
    span[0] = (int64_t)first, span[1] = (int64_t)last;
    if ((outside[0] | outside[1] | outside[2] | outside[3]) >> 63)
        find_span((const int64_t *)t, STEP, span, span + 1);
}

/* Turns each exponent x into factor * exp(x). The series is exact to rounding within 1/16
 * half-life, and its first terms are where the weights are `alike`. `out` has room for `count`
 * rounded up to a multiple of 8. `next` is a column that the caller will read. */
VECTORISED void decay_factors(
    double *out, ptrdiff_t count, double factor, int alike, const int64_t *next
) {
    double c[8] = {1, 1, 1 / 2.0, 1 / 6.0, 1 / 24.0, 1 / 120.0, 1 / 720.0, 1 / 5040.0};
    for (int power = 0; power < 8; power++) c[power] *= factor;
    for (ptrdiff_t row = 0; row < count; row += 8, out += 8) {
        fetch_ahead(next + row);
#pragma GCC unroll 1
        for (int i = 0; i < 8; i++) {
            double x = out[i], square = x * x;
            double high = alike ? c[4] : (c[4] + x * c[5]) + square * (c[6] + x * c[7]);
            out[i] = (c[0] + x * c[1]) + square * ((c[2] + x * c[3]) + square * high);
        }
    }
}

/* The pool of each key, in a matrix of 2^shift cells a side. */
VECTORISED void place_keys(const int64_t *keys, ptrdiff_t count, int shift, uint32_t *out) {
    for (uint32_t i = 0; i < (uint32_t)count; i++) {
        uint32_t cell = ((uint32_t)(keys[i] >> 32) << shift) + (uint32_t)keys[i];
        out[i] = cell * LANES + i % LANES;
    }
}

/* Adds a step of labels to its pools. With no weights, only the events are counted. False, with
 * nothing pooled, if a label does not fit the matrix. */
VECTORISED int pool_pairs(
    const uint64_t *y, const uint64_t *p, const int64_t *t, const double *w, int shift, Pool *pools
) {
    uint64_t seen = 0, offsets[STEP];
    for (int i = 0; i < STEP; i++) {
        seen |= y[i] | p[i];
        offsets[i] = ((y[i] << shift) + p[i]) * (LANES * sizeof(Pool));
    }
    if (seen >> shift) return 0;
    for (int row = 0; row < STEP; row += 8) {
        fetch_ahead(p + row);
        if (!w) fetch_ahead(y + row), fetch_ahead(t + row); /* Making the weights does that. */
        for (int i = 0; i < 8; i++) {
            Pool *pool = (Pool *)((char *)pools + offsets[row + i]) + i % LANES;
            double x = w ? w[row + i] : 0;
            if (w) pool->w += x, pool->w2 += x * x;
            pool->n++;
        }
    }
    return 1;
}

/* With two classes, sums over all rows, those with y = 1, with p = 1 and with both, fit in
 * registers. The four cells follow from them. */
#define CELLS_OF(all, y, p, both) {(all) - (y) - (p) + (both), (p) - (both), (y) - (both), (both)}

static inline void pool_binary(Pool *pools, int64_t rows, int64_t y, int64_t p, int64_t both) {
    int64_t n[4] = CELLS_OF(rows, y, p, both);
    for (int cell = 0; cell < 4; cell++) pools[LANES * cell].n += n[cell];
}

/* Counts the events of keys of two classes. */
VECTORISED void count_binary_keys(const int64_t *keys, ptrdiff_t count, Pool *pools) {
    uint64_t halves = 0, both = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        halves += keys[i];
        both += (uint64_t)keys[i] >> 32 & keys[i];
    }
    pool_binary(pools, count, halves >> 32, (uint32_t)halves, both);
}

/* The same for a step of labels. False, with nothing pooled, if one of them is not 0 or 1. */
VECTORISED int count_binary(const uint64_t *y, const uint64_t *p, Pool *pools) {
    uint64_t seen = 0, ones_y = 0, ones_p = 0, both = 0;
    for (int i = 0; i < STEP; i++)
        seen |= y[i] | p[i], ones_y += y[i], ones_p += p[i], both += y[i] & p[i];
    if (seen < 2) pool_binary(pools, STEP, ones_y, ones_p, both);
    return seen < 2;
}

/* The same with weights, and their squares. The weights must be ALIKE, so that subtracting their
 * sums loses little, and a cell's weight tells its number of events. The lanes are written out,
 * since the compiler may not reorder a sum of floats. */
VECTORISED int weigh_binary(const uint64_t *y, const uint64_t *p, const double *w, Pool *pools) {
    uint64_t seen[4] = {0};
    double lanes[8][4] = {{0}}, sums[8], per_weight = 1 / w[0];
    for (int row = 0; row < STEP; row += 4, y += 4, p += 4, w += 4) {
        fetch_ahead(p);
#pragma GCC unroll 1
        for (int i = 0; i < 4; i++) {
            uint64_t masks[4] = {UINT64_MAX, 0 - y[i], 0 - p[i], (0 - y[i]) & (0 - p[i])};
            seen[i] |= y[i] | p[i];
#pragma GCC unroll 4
            for (int sum = 0; sum < 4; sum++) {
                lanes[sum][i] += masked(w[i], masks[sum]);
                lanes[sum + 4][i] += masked(w[i] * w[i], masks[sum]);
            }
        }
    }
    if ((seen[0] | seen[1] | seen[2] | seen[3]) > 1) return 0;
    for (int sum = 0; sum < 8; sum++)
        sums[sum] = (lanes[sum][0] + lanes[sum][1]) + (lanes[sum][2] + lanes[sum][3]);
    double weights[4] = CELLS_OF(sums[0], sums[1], sums[2], sums[3]);
    double squares[4] = CELLS_OF(sums[4], sums[5], sums[6], sums[7]);
    for (int cell = 0; cell < 4; cell++) {
        Pool *pool = pools + LANES * cell;
        int64_t n = (int64_t)(weights[cell] * per_weight + 0.5);
        if (n) pool->n += n, pool->w += weights[cell], pool->w2 += squares[cell];
    }
    return 1;
}

/* The logarithm of a positive normal number, to within two roundings. libm's is not vectorised. */
static inline double logarithm(double x) {
    uint64_t bits = bits_of(x);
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
