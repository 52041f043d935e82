/* Transposing loads and stores: TILE_WIDTH adjacent values from each of LANES rows <-> as many vectors, a lane a row.
 *
 * A row's values are half a wide vector: the load and store units join and split halves for less than a shuffle. */
#ifndef CHOLUP_TRANSPOSE_H
#define CHOLUP_TRANSPOSE_H

#include "simd.h"

#if SIMD_AVX512 || SIMD_AVX2
#define TILE_WIDTH (LANES / 2)
typedef real row_values __attribute__((vector_size(VECTOR_BYTES / 2)));
#else
#define TILE_WIDTH LANES
typedef vec row_values;
#endif

/* Matrix products keep this many sums in registers for each of a few vectors. It divides LANES. */
#if SIMD_AVX512
#define SUMS_PER_VECTOR 8
#else
#define SUMS_PER_VECTOR (LANES < 4 ? LANES : 4)
#endif

#if SIMD_AVX512
#define JOIN(low, high) \
    BY_DTYPE(_mm512_insertf32x8, _mm512_insertf64x4)(BY_DTYPE(_mm512_castps256_ps512, _mm512_castpd256_pd512)(low), high, 1)
#define LOW(v) BY_DTYPE(_mm512_castps512_ps256, _mm512_castpd512_pd256)(v)
#define HIGH(v) BY_DTYPE(_mm512_extractf32x8_ps, _mm512_extractf64x4_pd)(v, 1)
#elif SIMD_AVX2
#define JOIN(low, high) X86(insertf128)(BY_DTYPE(_mm256_castps128_ps256, _mm256_castpd128_pd256)(low), high, 1)
#define LOW(v) BY_DTYPE(_mm256_castps256_ps128, _mm256_castpd256_pd128)(v)
#define HIGH(v) X86(extractf128)(v, 1)
#else
#define JOIN(low, high) (low)
#define LOW(v) (v)
#define HIGH(v) (v)
#endif

/* Shuffles are quickest within 16 bytes, which hold this many values. */
#define NARROW (TILE_WIDTH * REAL_BYTES > 16 ? TILE_WIDTH / 2 : TILE_WIDTH)

/* Interleave the first (or second) halves of each 16 bytes of a and b. */
INLINE vec zip(vec a, vec b, int second) {
#if SIMD_NEON
    return second ? NEON(vzip2q)(a, b) : NEON(vzip1q)(a, b);
#elif SIMD_SCALAR
    return second ? b : a;
#else
    return second ? X86(unpackhi)(a, b) : X86(unpacklo)(a, b);
#endif
}

/* Zipping log2(NARROW) times transposes each NARROW × NARROW block. */
INLINE void transpose_narrow(vec *v) {
    UNROLLED for (int width = 1; width < NARROW; width *= 2) {
        vec zipped[NARROW];
        UNROLLED for (int j = 0; j < NARROW; j++) zipped[j] = zip(v[j / 2], v[j / 2 + NARROW / 2], j % 2);
        UNROLLED for (int j = 0; j < NARROW; j++) v[j] = zipped[j];
    }
}

/* A wider tile has four such blocks, two of which trade places. */
INLINE void transpose_tile(vec *v) {
    UNROLLED for (int j = 0; j < TILE_WIDTH; j += NARROW) transpose_narrow(v + j);
#if SIMD_AVX512
    UNROLLED for (int j = 0; j < NARROW; j++) {
        __m512d a = (__m512d)v[j], b = (__m512d)v[j + NARROW];
        v[j] = (vec)_mm512_permutex2var_pd(a, _mm512_setr_epi64(0, 1, 8, 9, 4, 5, 12, 13), b);
        v[j + NARROW] = (vec)_mm512_permutex2var_pd(a, _mm512_setr_epi64(2, 3, 10, 11, 6, 7, 14, 15), b);
    }
#endif
}

#if SIMD_AVX512
/* Keeps a value in a register of its own. GCC would merge taking it from a wider vector with a masked store, into an
 * instruction that faults on an inaccessible page even where the mask is clear. */
#define SEPARATE(value) __asm__("" : "+v"(value))

/* A load waits for any recent store whose vector it overlaps, masked or not. So short rows use short vectors. */
#define IS_SHORT(count) (__builtin_constant_p(count) && (count) * REAL_BYTES <= 16)

INLINE __m128 load_short(const char *address, int bytes) {
    return bytes == 4    ? _mm_set_ss(get(address))
           : bytes == 8  ? (__m128)_mm_loadl_epi64((const __m128i *)address)
           : bytes == 12 ? _mm_maskz_loadu_ps(7, address)
                         : _mm_loadu_ps((const float *)address);
}

INLINE void store_short(char *address, __m128 values, int bytes) {
    if (bytes == 12) SEPARATE(values);
    if (bytes == 4) put(address, values[0]);
    else if (bytes == 8) _mm_storel_epi64((__m128i *)address, (__m128i)values);
    else if (bytes == 12) _mm_mask_storeu_ps(address, 7, values);
    else _mm_storeu_ps((float *)address, values);
}

/* Four short rows fill a vector, which saves half of the shuffles. */
INLINE void gather_short(vec *v, char *const *rows, ptrdiff_t offset, int bytes) {
    UNROLLED for (int r = 0; r < NARROW; r++) {
        __m512 joined = _mm512_castps128_ps512(load_short(rows[r] + offset, bytes));
        joined = _mm512_insertf32x4(joined, load_short(rows[r + NARROW] + offset, bytes), 1);
        joined = _mm512_insertf32x4(joined, load_short(rows[r + 2 * NARROW] + offset, bytes), 2);
        v[r] = (vec)_mm512_insertf32x4(joined, load_short(rows[r + 3 * NARROW] + offset, bytes), 3);
        v[r + NARROW] = splat(0);
    }
    transpose_narrow(v);
}

INLINE void scatter_short(vec *v, char *const *rows, ptrdiff_t offset, int used, int bytes) {
    transpose_narrow(v);
    UNROLLED for (int r = 0; r < LANES; r++) {
        __m512 four = (__m512)v[r % NARROW];
        if (r < used)
            store_short(rows[r] + offset,
                        r < NARROW       ? _mm512_castps512_ps128(four)
                        : r < 2 * NARROW ? _mm512_extractf32x4_ps(four, 1)
                        : r < 3 * NARROW ? _mm512_extractf32x4_ps(four, 2)
                                         : _mm512_extractf32x4_ps(four, 3),
                        bytes);
    }
}
#endif

/* The first `count` values alone are touched; `count` may lie outside 0 … TILE_WIDTH. */
INLINE row_values load_row(const char *address, ptrdiff_t count) {
    row_values p = {0};
    if (count >= TILE_WIDTH) {
        memcpy(&p, address, sizeof p);
    } else if (count > 0) {
#if SIMD_AVX512
        if (IS_SHORT(count)) return (row_values)_mm256_zextps128_ps256(load_short(address, count * REAL_BYTES));
        p = BY_DTYPE(_mm256_maskz_loadu_ps, _mm256_maskz_loadu_pd)((1u << count) - 1, address);
#else
        UNROLLED for (int j = 0; j < TILE_WIDTH - 1; j++) if (j < count) LANE(p, j) = get(address + j * REAL_BYTES);
#endif
    }
    return p;
}

INLINE void store_row(char *address, row_values p, ptrdiff_t count) {
    if (count >= TILE_WIDTH) {
        memcpy(address, &p, sizeof p);
    } else if (count > 0) {
#if SIMD_AVX512
        if (IS_SHORT(count)) {
            store_short(address, _mm256_castps256_ps128((__m256)p), count * REAL_BYTES);
        } else {
            SEPARATE(p);
            BY_DTYPE(_mm256_mask_storeu_ps, _mm256_mask_storeu_pd)(address, (1u << count) - 1, p);
        }
#else
        UNROLLED for (int j = 0; j < TILE_WIDTH - 1; j++) if (j < count) put(address + j * REAL_BYTES, LANE(p, j));
#endif
    }
}

/* These loops are left whole, so that the compiler vectorises them. */
INLINE void count_from(ptrdiff_t *positions, ptrdiff_t first) {
    ROLLED for (ptrdiff_t r = 0; r < LANES; r++) positions[r] = first + r;
}

INLINE void rows_at(char **__restrict rows, char *data, const ptrdiff_t *__restrict positions, ptrdiff_t stride) {
    ROLLED for (int r = 0; r < LANES; r++) rows[r] = data + positions[r] * stride;
}

INLINE void rows_from(char **rows, char *first, ptrdiff_t stride) {
    UNROLLED for (int r = 0; r < LANES; r++) rows[r] = first + r * stride;
}

/* Hides a table of rows from the compiler, which would keep it in vector registers and extract an entry at a time. */
INLINE char **in_memory(char **rows) {
#ifdef __GNUC__
    __asm__ volatile("" : "+r"(rows) : : "memory");
#endif
    return rows;
}

/* Hides where an address came from. The compiler would otherwise keep a counter for each row or column of a tile, and
 * spend more on setting them up than a short sweep takes. */
INLINE char *opaque(char *address) {
#ifdef __GNUC__
    __asm__ volatile("" : "+r"(address));
#endif
    return address;
}

/* Row r < used has `count + r * growth` values at rows[r] + offset: a rectangle, or with growth 1 a triangle. */
#define VALUES_IN_ROW(r) ((r) < used ? count + (r) * growth : 0)

INLINE void load_transposed(vec *v, char *const *rows, ptrdiff_t offset, int used, ptrdiff_t count, int growth) {
    vec joined[TILE_WIDTH];
#if SIMD_AVX512
    if (IS_SHORT(count) && count > 0 && !growth && used == LANES) {
        gather_short(v, rows, offset, count * REAL_BYTES);
        return;
    }
#endif
    UNROLLED for (int r = 0; r < TILE_WIDTH; r++)
        joined[r] = JOIN(load_row(rows[r] + offset, VALUES_IN_ROW(r)),
                         load_row(rows[r + TILE_WIDTH] + offset, VALUES_IN_ROW(r + TILE_WIDTH)));
    transpose_tile(joined);
    UNROLLED for (int j = 0; j < TILE_WIDTH; j++) v[j] = joined[j];
}

INLINE void store_transposed(const vec *v, char *const *rows, ptrdiff_t offset, int used, ptrdiff_t count, int growth) {
    vec joined[TILE_WIDTH];
    UNROLLED for (int j = 0; j < TILE_WIDTH; j++) joined[j] = v[j];
#if SIMD_AVX512
    if (IS_SHORT(count) && count > 0 && !growth) {
        scatter_short(joined, rows, offset, used, count * REAL_BYTES);
        return;
    }
#endif
    transpose_tile(joined);
    UNROLLED for (int r = 0; r < LANES; r++)
        store_row(rows[r] + offset, r < TILE_WIDTH ? LOW(joined[r]) : HIGH(joined[r % TILE_WIDTH]), VALUES_IN_ROW(r));
}

#endif
