/* The element type of factors and samples, which is complex if CHOLUP_COMPLEX is 1.
 *
 * A `scalar` is one element, as NumPy stores it. A `num` is a vector of them, with the real and imaginary parts in a
 * `vec` each. In a real build they are `real` and `vec`, and every operation here is the plain one. */
#ifndef CHOLUP_NUMBERS_H
#define CHOLUP_NUMBERS_H

#include "transpose.h"

#define IS_COMPLEX CHOLUP_COMPLEX
#define PARTS (1 + IS_COMPLEX)
#define SCALAR_BYTES (PARTS * REAL_BYTES)
#define NUM_BYTES (PARTS * VECTOR_BYTES)

#if IS_COMPLEX
#define FOR_EACH_LANE ROLLED /* unrolling gains little, and is slow to build */
#include "complex_numbers.h"
#else
#define FOR_EACH_LANE UNROLLED
typedef real scalar;
typedef vec num;

INLINE num as_num(vec v) { return v; }
INLINE vec real_part(num a) { return a; }
INLINE num conjugate(num a) { return a; }
INLINE num plus(num a, num b) { return a + b; }
INLINE num minus(num a, num b) { return a - b; }
INLINE num negated(num a) { return -a; }
INLINE num times(num a, num b) { return a * b; }
INLINE num over(num a, num b) { return a / b; }
INLINE num scaled(num a, vec s) { return a * s; }
INLINE num divided(num a, vec s) { return a / s; }
INLINE num add_scaled(vec s, num a, num c) { return multiply_add(s, a, c); }
INLINE vec square(num a) { return a * a; }
INLINE vec rough_size(num a) { return magnitude(a); }
INLINE num unphased(num a, vec s) { return choose(less(a, splat(0)), -s, s); }
INLINE vec add_square(num a, vec c) { return multiply_add(a, a, c); }
INLINE vec subtract_square(num a, vec c) { return multiply_subtract(a, a, c); }
INLINE vec watch_num(vec probe, num a) { return multiply_add(a, splat(0), probe); }
INLINE num lane_total(num a) { return splat(lane_sum(a)); }
#define add_product multiply_add
#define subtract_product multiply_subtract
#define quotient_num quotient
#define choose_num choose
#define replace_num replace
#define pinned_num pinned
#define spread_num spread
#define permute_num permute
#define splat_num splat
#define lane_num lane
#define get_scalar get
#define put_scalar put
#define load_num load
#define store_num store
#define load_some_nums load_some
#define store_some_nums store_some
#define load_transposed_nums load_transposed
#define store_transposed_nums store_transposed

INLINE scalar scalar_from(real re, real im) { (void)im; return re; }
INLINE scalar scalar_conjugate(scalar x) { return x; }
INLINE real scalar_square(scalar x) { return x * x; }
INLINE real scalar_modulus(scalar x) { return BY_DTYPE(fabsf, fabs)(x); }
INLINE scalar entry_in(const num *x, ptrdiff_t i) { return ((const real *)x)[i]; }
INLINE void set_entry(num *x, ptrdiff_t i, scalar value) { ((real *)x)[i] = value; }
#endif

/* Scalars that lie `step` bytes apart, in the lanes of `bits` alone. */
INLINE num load_apart(const char *first, ptrdiff_t step, unsigned bits) {
    scalar values[LANES];
    FOR_EACH_LANE for (int r = 0; r < LANES; r++) values[r] = bits >> r & 1 ? get_scalar(first + r * step) : 0;
    return load_num(values);
}

INLINE void store_apart(char *first, ptrdiff_t step, num a, unsigned bits) {
    FOR_EACH_LANE for (int r = 0; r < LANES; r++) if (bits >> r & 1) put_scalar(first + r * step, lane_num(a, r));
}

/* One scalar from each of the rows, or to the first `used` of them. */
INLINE num gather_num(char *const *rows, ptrdiff_t at) {
    scalar values[LANES];
    FOR_EACH_LANE for (int r = 0; r < LANES; r++) values[r] = get_scalar(rows[r] + at);
    return load_num(values);
}

INLINE void scatter_num(num a, char *const *rows, ptrdiff_t at, int used) {
    FOR_EACH_LANE for (int r = 0; r < LANES; r++) if (r < used) put_scalar(rows[r] + at, lane_num(a, r));
}

INLINE scalar scalar_over(scalar x, real divisor) { return x / divisor; }

#endif
