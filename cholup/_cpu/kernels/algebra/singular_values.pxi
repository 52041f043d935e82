# The extreme singular values of S = D⁻¹ L, a triangle whose rows are divided by their sizes, in O(d²) a step.

cdef enum:
    MOST_ITERATIONS = 40


cdef unsigned surely_above(const Matrix* f, const vec* sizes, vec least) noexcept nogil:
    # Lanes in which the determinant shows that every singular value exceeds `least`. If no row of S is longer than 1,
    # the σ² sum to d at most, so any d − 1 have a product under e, and each σ exceeds det / sqrt(e).
    cdef vec determinant = splat(1)
    cdef Py_ssize_t j
    for j in range(f.dim):
        determinant = determinant * (pivot_of(f, j) / sizes[j])
    return lanes_below(least * splat(4), determinant)


cdef inline vec normalise(num* x, Py_ssize_t count) noexcept nogil:
    cdef vec length = length_of(x, count), inverse = splat(1) / length
    cdef Py_ssize_t i
    for i in range(count):
        x[i] = scaled(x[i], inverse)
    return length


cdef vec weakest_direction(const Matrix* f, const vec* sizes, const double* probe, vec low, vec high, unsigned lanes,
                           num* direction, num* x) noexcept nogil:
    # Inverse iteration from `probe`, whose entries have no pattern. Returns the smallest σ from above, and leaves a
    # unit `direction` v with |Sᴴ v| = σ. A lane stops short once σ is under `low`, or surely over `high`: a step
    # multiplies the part along σ by 1 / σ², and the probe has under 1e-5 along it for one matrix in 100,000.
    # An overflow gives zero or NaN.
    cdef vec value = splat(INFINITY), growth, first, second
    cdef Py_ssize_t j, _, dim = f.dim
    for j in range(dim):
        x[j] = as_num(splat(probe[j]))
    growth = normalise(x, dim)
    for _ in range(MOST_ITERATIONS):
        for j in range(dim):
            x[j] = scaled(x[j], sizes[j])
        substitute(f, x, False)
        first = normalise(x, dim)
        substitute(f, x, True)
        for j in range(dim):
            x[j] = scaled(x[j], sizes[j])
        second = normalise(x, dim)
        for j in range(dim):
            direction[j] = choose_num(mask_of(lanes), x[j], direction[j])
        value, growth = choose(mask_of(lanes), splat(1) / second, value), growth * (high * first) * (high * second)
        lanes &= (lanes_below(low, value) & ~lanes_below(growth, splat(1e-5))
                  & lanes_below(first * splat(1 + 1e-12), second))
        if not lanes:
            break
    return value


cdef vec largest_singular_value(const Matrix* f, const vec* sizes, const double* probe, num* x) noexcept nogil:
    # By the power method, from below.
    cdef Py_ssize_t j, _
    cdef vec squared = splat(1)
    for j in range(f.dim):
        x[j] = as_num(splat(probe[j]))
    for _ in range(MOST_ITERATIONS):
        for j in range(f.dim):
            x[j] = divided(x[j], sizes[j])
        multiply_by(f, x, True)
        multiply_by(f, x, False)
        for j in range(f.dim):
            x[j] = divided(x[j], sizes[j])
        squared = normalise(x, f.dim)
    return root(squared)
