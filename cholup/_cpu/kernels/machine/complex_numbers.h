/* The complex half of numbers.h. */

typedef BY_DTYPE(float _Complex, double _Complex) scalar;
typedef struct { vec re, im; } num;

/* For what is too long to repeat in every specialised loop. */
#ifdef __GNUC__
#define OUTLINED static __attribute__((noinline))
#else
#define OUTLINED static
#endif

/* ---- One number ---- */

INLINE scalar get_scalar(const void *address) { scalar x; memcpy(&x, address, sizeof x); return x; }
INLINE void put_scalar(void *address, scalar x) { memcpy(address, &x, sizeof x); }
INLINE scalar scalar_from(real re, real im) { real parts[2] = {re, im}; return get_scalar(parts); }
#define PART(x, n) get((const char *)&(x) + (n) * REAL_BYTES)
INLINE scalar scalar_conjugate(scalar x) { return scalar_from(PART(x, 0), -PART(x, 1)); }
INLINE real scalar_square(scalar x) { return PART(x, 0) * PART(x, 0) + PART(x, 1) * PART(x, 1); }
INLINE real scalar_modulus(scalar x) { return BY_DTYPE(hypotf, hypot)(PART(x, 0), PART(x, 1)); }

/* Counting through the lanes of x[0], then those of x[1], and so on. */
#define REAL_PART_AT(x, i) ((real *)((x) + (size_t)(i) / LANES) + (size_t)(i) % LANES)
INLINE scalar entry_in(const num *x, ptrdiff_t i) { return scalar_from(*REAL_PART_AT(x, i), REAL_PART_AT(x, i)[LANES]); }
INLINE void set_entry(num *x, ptrdiff_t i, scalar value) {
    *REAL_PART_AT(x, i) = PART(value, 0);
    REAL_PART_AT(x, i)[LANES] = PART(value, 1);
}

/* ---- Lanes ---- */

INLINE num splat_num(scalar x) { return (num){splat(PART(x, 0)), splat(PART(x, 1))}; }
INLINE scalar lane_num(num a, int i) { return scalar_from(lane(a.re, i), lane(a.im, i)); }
INLINE num spread_num(num a, int i) { return (num){spread(a.re, i), spread(a.im, i)}; }
INLINE num permute_num(num a, const lane_number *from) { return (num){permute(a.re, from), permute(a.im, from)}; }
INLINE num pinned_num(num a) { return (num){pinned(a.re), pinned(a.im)}; }
INLINE num lane_total(num a) { return (num){splat(lane_sum(a.re)), splat(lane_sum(a.im))}; }
INLINE num choose_num(lanemask m, num yes, num no) { return (num){choose(m, yes.re, no.re), choose(m, yes.im, no.im)}; }
INLINE void replace_num(num *address, lanemask m, num a, num old) {
    replace(&address->re, m, a.re, old.re);
    replace(&address->im, m, a.im, old.im);
}

/* ---- Arithmetic ---- */

INLINE num as_num(vec v) { return (num){v, splat(0)}; }
INLINE vec real_part(num a) { return a.re; }
INLINE num conjugate(num a) { return (num){a.re, -a.im}; }
INLINE num plus(num a, num b) { return (num){a.re + b.re, a.im + b.im}; }
INLINE num minus(num a, num b) { return (num){a.re - b.re, a.im - b.im}; }
INLINE num negated(num a) { return (num){-a.re, -a.im}; }
INLINE num scaled(num a, vec s) { return (num){a.re * s, a.im * s}; }
INLINE num divided(num a, vec s) { return (num){a.re / s, a.im / s}; }
INLINE num add_scaled(vec s, num a, num c) { return (num){multiply_add(s, a.re, c.re), multiply_add(s, a.im, c.im)}; }
INLINE num quotient_num(num a, vec b, vec inverse) { return (num){quotient(a.re, b, inverse), quotient(a.im, b, inverse)}; }
INLINE vec square(num a) { return multiply_add(a.im, a.im, a.re * a.re); }
INLINE vec rough_size(num a) { return magnitude(a.re) + magnitude(a.im); }
INLINE vec add_square(num a, vec c) { return multiply_add(a.im, a.im, multiply_add(a.re, a.re, c)); }
INLINE vec subtract_square(num a, vec c) { return multiply_subtract(a.im, a.im, multiply_subtract(a.re, a.re, c)); }
INLINE vec watch_num(vec probe, num a) { return multiply_add(a.im, splat(0), multiply_add(a.re, splat(0), probe)); }

INLINE num times(num a, num b) {
    return (num){multiply_subtract(a.im, b.im, a.re * b.re), multiply_add(a.re, b.im, a.im * b.re)};
}

INLINE num add_product(num a, num b, num c) {
    return (num){multiply_subtract(a.im, b.im, multiply_add(a.re, b.re, c.re)),
                 multiply_add(a.re, b.im, multiply_add(a.im, b.re, c.im))};
}

INLINE num subtract_product(num a, num b, num c) {
    return (num){multiply_add(a.im, b.im, multiply_subtract(a.re, b.re, c.re)),
                 multiply_subtract(a.re, b.im, multiply_subtract(a.im, b.re, c.im))};
}

/* conj(a) over its larger part, or 1 for zero: its square stays in range. It is exactly ±1 for a real a. */
OUTLINED void shrink_conjugate(num *a, vec *larger) {
    vec re = magnitude(a->re), im = magnitude(a->im);
    *larger = choose(less(re, im), im, re);
    *a = choose_num(equal(re + im, splat(0)), as_num(splat(1)), divided(conjugate(*a), *larger));
}

INLINE int is_real(num a) { return bits_of(equal(a.im, splat(0))) == ALL_LANES; }

INLINE num unphased(num a, vec s) {
    if (!rarely(!is_real(a))) return as_num(choose(less(a.re, splat(0)), -s, s));
    num unit = a;
    vec larger;
    shrink_conjugate(&unit, &larger);
    return scaled(unit, s / root(square(unit)));
}

/* Divisors are pivots, which are nearly always real. */
INLINE num over(num a, num b) {
    if (!rarely(!is_real(b))) return divided(a, b.re);
    num unit = b;
    vec larger;
    shrink_conjugate(&unit, &larger);
    return times(divided(a, larger), divided(unit, square(unit)));
}

/* ---- Memory, where the parts alternate ---- */

/* Pairs of parts, in two vectors, to a `num`; or with `storing`, back. */
INLINE num regrouped(num a, int storing) {
#if SIMD_AVX512
    integers first, second;
    UNROLLED for (int i = 0; i < LANES; i++) {
        first[i] = storing ? i / 2 + i % 2 * LANES : 2 * i;
        second[i] = first[i] + (storing ? LANES / 2 : 1);
    }
    return (num){X86(permutex2var)(a.re, (__m512i)first, a.im), X86(permutex2var)(a.re, (__m512i)second, a.im)};
#else
#if SIMD_AVX2
#define HALVES_TRADED(a) ((num){X86(permute2f128)(a.re, a.im, 0x20), X86(permute2f128)(a.re, a.im, 0x31)})
#else
#define HALVES_TRADED(a) (a)
#endif
    if (!storing) a = HALVES_TRADED(a);
    a = (num){zip(a.re, a.im, 0), zip(a.re, a.im, 1)};
    if (!storing && NARROW == 4) a = (num){zip(a.re, a.im, 0), zip(a.re, a.im, 1)};
    return storing ? HALVES_TRADED(a) : a;
#endif
}

INLINE unsigned each_bit_twice(unsigned bits) {
    bits = (bits | bits << 8) & 0x00FF00FF;
    bits = (bits | bits << 4) & 0x0F0F0F0F;
    bits = (bits | bits << 2) & 0x33333333;
    return ((bits | bits << 1) & 0x55555555) * 3;
}

INLINE num load_num(const void *address) {
    return regrouped((num){load(address), load((const char *)address + VECTOR_BYTES)}, 0);
}

INLINE void store_num(void *address, num a) {
    a = regrouped(a, 1);
    store(address, a.re);
    store((char *)address + VECTOR_BYTES, a.im);
}

#if SIMD_AVX512
#define MASKED INLINE
#else
#define MASKED OUTLINED
#endif

MASKED num load_some_nums(const char *address, unsigned bits) {
    bits = each_bit_twice(bits & ALL_LANES);
    return regrouped((num){load_some(address, bits & ALL_LANES), load_some(address + VECTOR_BYTES, bits >> LANES)}, 0);
}

MASKED void store_masked_nums(char *address, vec re, vec im, unsigned bits) {
    num a = regrouped((num){re, im}, 1);
    bits = each_bit_twice(bits & ALL_LANES);
    store_some(address, a.re, bits & ALL_LANES);
    store_some(address + VECTOR_BYTES, a.im, bits >> LANES);
}

INLINE void store_some_nums(char *address, num a, unsigned bits) {
    if (bits == ALL_LANES) store_num(address, a);
    else store_masked_nums(address, a.re, a.im, bits);
}

/* Transposing separates the parts by itself: a tile of complex numbers is two of real ones. */
OUTLINED void load_transposed_nums(num *a, char *const *rows, ptrdiff_t offset, int used, ptrdiff_t count, int growth) {
    ROLLED for (int first = 0; first < 2 * TILE_WIDTH; first += TILE_WIDTH) {
        vec *v = (vec *)a + first;
        ptrdiff_t at = offset + first * REAL_BYTES, left = 2 * count - first;
        if (used == LANES && left >= TILE_WIDTH) load_transposed(v, rows, at, LANES, TILE_WIDTH, 0);
        else if (left <= 0 && !growth) memset(v, 0, TILE_WIDTH * VECTOR_BYTES);
        else if (used == LANES && !growth) load_transposed(v, rows, at, LANES, left, 0);
        else load_transposed(v, rows, at, used, left, 2 * growth);
    }
}

OUTLINED void store_transposed_nums(const num *a, char *const *rows, ptrdiff_t offset, int used, ptrdiff_t count,
                                    int growth) {
    ROLLED for (int first = 0; first < 2 * TILE_WIDTH; first += TILE_WIDTH) {
        const vec *v = (const vec *)a + first;
        ptrdiff_t at = offset + first * REAL_BYTES, left = 2 * count - first;
        if (used == LANES && left >= TILE_WIDTH) store_transposed(v, rows, at, LANES, TILE_WIDTH, 0);
        else if (left <= 0 && !growth) return;
        else if (used == LANES && !growth) store_transposed(v, rows, at, LANES, left, 0);
        else store_transposed(v, rows, at, used, left, 2 * growth);
    }
}
