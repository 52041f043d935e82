# Triangular factors of matrices in lanes that may be singular. Without pivoting, a small pivot would magnify the
# rounding in all that follows it. So the matrix is scaled to a unit diagonal, each lane takes columns out of it in
# the order of its own largest pivots, and rotations fold those into a factor that starts at zero.

cdef inline real negligible_pivot(Py_ssize_t dim) noexcept nogil:
    # Squared, on a unit diagonal.
    return by_dtype(FLT_EPSILON, DBL_EPSILON) * (4 + dim)


cdef inline real tolerated_remainder(Py_ssize_t dim) noexcept nogil:
    # Likewise: the most that may be left of any entry when no pivot is.
    return 16 * negligible_pivot(dim)


cdef unsigned scale_to_unit_diagonal(const Matrix* f, vec* sizes, vec* inverses) noexcept nogil:
    # Returns the lanes where a variable with no positive variance has an entry, which no units make small.
    cdef Py_ssize_t i, k
    cdef unsigned indefinite = 0
    cdef lanemask positive
    cdef vec variance
    cdef num entry
    for i in range(f.dim):
        variance = real_part(lanes_at(f, i, i)[0])
        positive = less(splat(0), variance)
        sizes[i] = choose(positive, any_root(choose(positive, variance, splat(1)), &inverses[i]), splat(0))
        for k in range(i + 1):
            entry = lanes_at(f, i, k)[0] if k < i else as_num(variance)
            indefinite |= (zero_lanes(sizes[i]) | zero_lanes(sizes[k])) & ~zero_nums(entry)
            lanes_at(f, i, k)[0] = scaled(scaled(entry, inverses[i]), inverses[k])
    return indefinite


cdef unsigned take_largest_column(const Matrix* f, num* column, unsigned lanes) noexcept nogil:
    # Subtracts the outer product of each lane's column. Returns those of the lanes that had a pivot above the rounding,
    # of which a negative diagonal entry is a measure too.
    cdef vec largest = splat(0), noise = splat(negligible_pivot(f.dim)), place = splat(-1), diagonal, pivot, inverse
    cdef Py_ssize_t i, k
    cdef lanemask here
    cdef num* entry
    cdef num left
    for k in range(f.dim):
        diagonal, column[k] = real_part(lanes_at(f, k, k)[0]), zeros()
        place = choose(less(largest, diagonal), splat(k), place)
        largest, noise = larger(largest, diagonal), larger(noise, -diagonal)
    lanes &= lanes_below(noise, largest)
    if not lanes:
        return 0
    place = choose(mask_of(lanes), place, splat(-1))
    pivot = any_root(choose(mask_of(lanes), largest, splat(1)), &inverse)
    for k in range(f.dim):  # the pivot's row and column move out, and leave exact zeros
        here = equal(place, splat(k))
        for i in range(f.dim if bits_of(here) else 0):
            entry = lanes_at(f, max(i, k), min(i, k))
            if i != k:
                column[i] = choose_num(here, scaled(entry[0] if i > k else conjugate(entry[0]), inverse), column[i])
            entry[0] = choose_num(here, zeros(), entry[0])
    for i in range(f.dim):
        left = column[i]
        for k in range(i + 1):
            entry = lanes_at(f, i, k)
            entry[0] = subtract_product(left, conjugate(column[k]), entry[0])
    for k in range(f.dim):
        column[k] = choose_num(equal(place, splat(k)), as_num(pivot), column[k])
    return lanes & ~nonfinite_lanes(column, f.dim)


cdef inline Py_ssize_t semidefinite_bytes(Py_ssize_t dim) noexcept nogil:
    return group_bytes(dim) + 2 * dim * NUM_BYTES


cdef unsigned factor_semidefinite(Matrix f, unsigned lanes, num* scratch) noexcept nogil:
    # In place, on the lower triangle, square or packed. Returns those of the lanes that are indefinite beyond rounding.
    # They, and the other lanes, are left undefined. `scratch` has `semidefinite_bytes`.
    cdef num* column = scratch + f.dim
    cdef vec* sizes = <vec*> scratch
    cdef RowUpdate fold
    cdef vec tolerated = splat(tolerated_remainder(f.dim))
    cdef unsigned good = lanes & ~scale_to_unit_diagonal(&f, sizes, <vec*> column), unfinished = good
    cdef Py_ssize_t i, k
    fold.fade, fold.L, fold.x = splat(1), packed_triangle(column + f.dim, f.dim, True), column
    memset(fold.L.data, 0, group_bytes(f.dim))
    while unfinished:
        unfinished = take_largest_column(&f, column, unfinished)
        if unfinished:
            fold.adding = mask_of(unfinished)
            add_lanes(&fold, 1, f.dim, False, False)
    for i in range(f.dim):
        for k in range(i + 1):
            good &= lanes_below(rough_size(lanes_at(&f, i, k)[0]), tolerated)
            lanes_at(&f, i, k)[0] = scaled(lanes_at(&fold.L, i, k)[0], sizes[i])
    return lanes & ~good
