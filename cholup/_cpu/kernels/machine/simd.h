/* The vector type and the few operations that plain arithmetic cannot spell.
 *
 * One compilation has one `real` (CHOLUP_FLOAT64 is 0 or 1) and one vector width, which follows the compiler's target.
 * Unknown compilers and processors get one lane. Addresses are bytes and need no alignment. */
#ifndef CHOLUP_SIMD_H
#define CHOLUP_SIMD_H

#include <math.h>
#include <stddef.h>
#include <string.h>

#if CHOLUP_FLOAT64
#define BY_DTYPE(float32, float64) float64
#else
#define BY_DTYPE(float32, float64) float32
#endif
typedef BY_DTYPE(float, double) real;
#define REAL_BYTES BY_DTYPE(4, 8)

#if !defined(__GNUC__) || defined(CHOLUP_ONE_LANE) || !(defined(__x86_64__) || defined(__aarch64__))
#define SIMD_SCALAR 1
#define VECTOR_BYTES REAL_BYTES
#elif defined(__aarch64__)
#include <arm_neon.h>
#define SIMD_NEON 1
#define VECTOR_BYTES 16
#define NEON(name) BY_DTYPE(name##_f32, name##_f64)
#else
#ifdef __SSE3__
#include <immintrin.h>
#else
#include <emmintrin.h> /* a second quicker to read */
#endif
#if defined(__AVX512F__)
#define SIMD_AVX512 1
#define VECTOR_BYTES 64
#define X86(name) BY_DTYPE(_mm512_##name##_ps, _mm512_##name##_pd)
#elif defined(__AVX2__)
#define SIMD_AVX2 1
#define VECTOR_BYTES 32
#define X86(name) BY_DTYPE(_mm256_##name##_ps, _mm256_##name##_pd)
#else
#define VECTOR_BYTES 16
#define X86(name) BY_DTYPE(_mm_##name##_ps, _mm_##name##_pd)
#endif
#endif

#define LANES (VECTOR_BYTES / REAL_BYTES)
#define ALL_LANES ((1u << LANES) - 1)

/* Kernels specialise a `cdef inline` function by passing it constants, so inlining must be certain. */
#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline))
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define ROLLED _Pragma("GCC unroll 1")
#define prefetch(address) __builtin_prefetch(address, 0, 3)
#define prefetch_far(address) __builtin_prefetch(address, 0, 2)
#define rarely(condition) __builtin_expect(!!(condition), 0)
#else
#define INLINE static inline
#define UNROLLED
#define ROLLED
#define prefetch(address) ((void)0)
#define prefetch_far(address) ((void)0)
#define rarely(condition) (condition)
#endif

#if SIMD_SCALAR
typedef real vec;
typedef unsigned lanemask;
#define LANE(v, i) (v)
#else
typedef real vec __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef BY_DTYPE(int, long long) integers __attribute__((vector_size(VECTOR_BYTES)));
#define LANE(v, i) (v)[i]
#if SIMD_AVX512
typedef BY_DTYPE(__mmask16, __mmask8) lanemask;
#else
typedef integers lanemask;
#endif
#endif

/* ---- Memory ---- */

INLINE real get(const void *address) { real x; memcpy(&x, address, sizeof x); return x; }
INLINE void put(void *address, real x) { memcpy(address, &x, sizeof x); }
INLINE vec load(const void *address) { vec v; memcpy(&v, address, sizeof v); return v; }
INLINE void store(void *address, vec v) { memcpy(address, &v, sizeof v); }
INLINE real lane(vec v, int i) { return LANE(v, i); }
INLINE vec splat(real x) { return x - (vec){0}; }

INLINE vec spread(vec v, int i) {
#if SIMD_AVX512
    return X86(permutexvar)((__m512i)((integers){0} + i), v);
#else
    return splat(LANE(v, i));
#endif
}

/* Lane i of the result is lane from[i] of v. */
typedef BY_DTYPE(int, long long) lane_number;
INLINE vec permute(vec v, const lane_number *from) {
#if SIMD_SCALAR
    (void)from;
    return v;
#else
    integers numbers;
    memcpy(&numbers, from, sizeof numbers);
#if SIMD_AVX512
    return X86(permutexvar)((__m512i)numbers, v);
#elif SIMD_AVX2
#if CHOLUP_FLOAT64
    numbers = numbers << 1 | (numbers << 33 | 1LL << 32); /* a double is two floats */
#endif
    return (vec)_mm256_permutevar8x32_ps((__m256)v, (__m256i)numbers);
#else
    vec result = v;
    UNROLLED for (int i = 0; i < LANES; i++) result[i] = v[from[i]];
    return result;
#endif
#endif
}

/* ---- Masks: bit i of an `unsigned` stands for lane i; a `lanemask` is the form that `choose` takes ---- */

#if SIMD_AVX512
INLINE lanemask mask_of(unsigned bits) { return (lanemask)bits; }
INLINE unsigned bits_of(lanemask m) { return m; }
INLINE lanemask less(vec a, vec b) { return BY_DTYPE(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(a, b, _CMP_LT_OQ); }
INLINE lanemask equal(vec a, vec b) { return BY_DTYPE(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(a, b, _CMP_EQ_OQ); }
INLINE vec choose(lanemask m, vec yes, vec no) { return X86(mask_blend)(m, no, yes); }
#elif SIMD_SCALAR
INLINE lanemask mask_of(unsigned bits) { return bits & 1; }
INLINE unsigned bits_of(lanemask m) { return m; }
INLINE lanemask less(vec a, vec b) { return a < b; }
INLINE lanemask equal(vec a, vec b) { return a == b; }
INLINE vec choose(lanemask m, vec yes, vec no) { return m ? yes : no; }
#else
INLINE lanemask mask_of(unsigned bits) {
    integers own = {0};
    UNROLLED for (int i = 0; i < LANES; i++) own[i] = 1 << i;
    return (own & (int)bits) == own;
}
INLINE unsigned bits_of(lanemask m) {
#if SIMD_NEON
    unsigned bits = 0;
    UNROLLED for (int i = 0; i < LANES; i++) bits |= m[i] & (1 << i);
    return bits;
#else
    return X86(movemask)((vec)m);
#endif
}
INLINE lanemask less(vec a, vec b) { return (lanemask)(a < b); }
INLINE lanemask equal(vec a, vec b) { return (lanemask)(a == b); }
INLINE vec choose(lanemask m, vec yes, vec no) {
#if SIMD_AVX2
    return X86(blendv)(no, yes, (vec)m);
#else
    return (vec)(((integers)yes & m) | ((integers)no & ~m));
#endif
}
#endif

/* The lanes in `bits` alone are touched; the others load as zero. */
INLINE vec load_some(const char *address, unsigned bits) {
#if SIMD_AVX512
    return X86(maskz_loadu)(mask_of(bits), address);
#elif SIMD_AVX2
    return X86(maskload)((const real *)address, (__m256i)mask_of(bits));
#else
    vec v = splat(0);
    UNROLLED for (int i = 0; i < LANES; i++) if (bits >> i & 1) LANE(v, i) = get(address + i * REAL_BYTES);
    return v;
#endif
}

INLINE void store_some(char *address, vec v, unsigned bits) {
#if SIMD_AVX512
    X86(mask_storeu)(address, mask_of(bits), v);
#else
    if (bits == ALL_LANES) {
        store(address, v);
        return;
    }
    UNROLLED for (int i = 0; i < LANES; i++) if (bits >> i & 1) put(address + i * REAL_BYTES, LANE(v, i));
#endif
}

/* *address = choose(m, v, old), where `old` is what it holds now. */
INLINE void replace(vec *address, lanemask m, vec v, vec old) {
#if SIMD_AVX512
    (void)old;
    X86(mask_store)(address, m, v);
#else
    *address = choose(m, v, old);
#endif
}

/* Keeps a loaded value in a register; GCC would load it again for each use. */
INLINE vec pinned(vec v) {
#ifdef X86
    __asm__("" : "+v"(v));
#endif
    return v;
}

/* Which of LANES adjacent bytes are not zero. */
INLINE unsigned nonzero_bytes(const char *address) {
#ifdef X86
    __m128i bytes = _mm_setzero_si128();
    memcpy(&bytes, address, LANES);
    return ~_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())) & ALL_LANES;
#else
    unsigned bits = 0;
    UNROLLED for (int i = 0; i < LANES; i++) bits |= (address[i] != 0) << i;
    return bits;
#endif
}

/* ---- Arithmetic. Fusing is explicit, so every inlined copy of a formula rounds alike. ---- */

#if SIMD_AVX512 || SIMD_AVX2
#define FUSED 1
INLINE vec multiply_add(vec a, vec b, vec c) { return X86(fmadd)(a, b, c); }
INLINE vec multiply_subtract(vec a, vec b, vec c) { return X86(fnmadd)(a, b, c); }
#elif SIMD_NEON
#define FUSED 1
INLINE vec multiply_add(vec a, vec b, vec c) { return NEON(vfmaq)(c, a, b); }
INLINE vec multiply_subtract(vec a, vec b, vec c) { return NEON(vfmsq)(c, a, b); }
#else
INLINE vec multiply_add(vec a, vec b, vec c) { return c + a * b; }
INLINE vec multiply_subtract(vec a, vec b, vec c) { return c - a * b; }
#endif

#if SIMD_SCALAR
INLINE vec root(vec v) { return BY_DTYPE(sqrtf, sqrt)(v); }
INLINE vec magnitude(vec v) { return BY_DTYPE(fabsf, fabs)(v); }
#elif SIMD_NEON
INLINE vec root(vec v) { return NEON(vsqrtq)(v); }
INLINE vec magnitude(vec v) { return NEON(vabsq)(v); }
#else
INLINE vec root(vec v) { return X86(sqrt)(v); }
INLINE vec magnitude(vec v) { return X86(andnot)(splat(-0.0), v); }
#endif

/* sqrt(q), with its reciprocal to an ulp or two, for q in the normal range. */
INLINE vec root_and_inverse(vec q, vec *inverse) {
#if SIMD_AVX512
    /* The divider is no wider than with AVX2, so refine the 14-bit estimate: 1/sqrt(1 - e) = 1 + e/2 + 3e²/8 + … */
    vec y = X86(rsqrt14)(q), e = multiply_subtract(q * y, y, splat(1)), series = splat(0.5);
#if CHOLUP_FLOAT64
    series = multiply_add(e, multiply_add(e, splat(0.3125), splat(0.375)), series);
    *inverse = y = multiply_add(y * e, series, y);
#else
    *inverse = y = multiply_add(y * series, e, y);
#endif
    vec r = q * y;
    return multiply_add(multiply_subtract(r, r, q), y * splat(0.5), r);
#else
    vec r = root(q);
    *inverse = splat(1) / q * r; /* so the division need not wait for the root */
    return r;
#endif
}

/* a / b, given about 1 / b. Unlike a * inverse it has no bias, and is exactly 1 when a is b. */
INLINE vec quotient(vec a, vec b, vec inverse) {
#if FUSED
    vec estimate = a * inverse;
    return multiply_add(multiply_subtract(estimate, b, a), inverse, estimate);
#else
    (void)inverse;
    return a / b;
#endif
}

INLINE real lane_sum(vec v) {
#if SIMD_AVX512
    return X86(reduce_add)(v);
#else
    real sum = LANE(v, 0);
    UNROLLED for (int i = 1; i < LANES; i++) sum += LANE(v, i);
    return sum;
#endif
}

#endif
