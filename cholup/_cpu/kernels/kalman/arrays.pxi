# Products, rotations and reflections on arrays of lanes. Triangles are packed, column after column.

cdef inline vec* lower_column(const vec* triangle, Py_ssize_t dim, Py_ssize_t k) noexcept nogil:
    # Where row 0 would be.
    return <vec*> triangle + k * dim - triangular(k)


cdef inline void copy_vecs(vec* target, const vec* source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        target[i] = pinned(source[i])


cdef inline void clear_vecs(vec* target, Py_ssize_t count) noexcept nogil:
    cdef vec zero = pinned(splat(0))
    cdef Py_ssize_t i
    for i in range(count):
        target[i] = zero


cdef inline void blend_vecs(vec* target, const vec* source, Py_ssize_t count, unsigned lanes) noexcept nogil:
    cdef lanemask chosen = mask_of(lanes)
    cdef Py_ssize_t i
    for i in range(count):
        target[i] = choose(chosen, source[i], target[i])


cdef void set_identity(vec* triangle, Py_ssize_t dim) noexcept nogil:
    cdef Py_ssize_t k
    clear_vecs(triangle, triangular(dim))
    for k in range(dim):
        lower_column(triangle, dim, k)[k] = splat(1)


cdef inline vec rounding_share(Py_ssize_t dim) noexcept nogil:
    # A sum this much smaller than its terms is zero for all that rounding lets us know.
    return splat(4 * negligible_pivot(dim))


cdef void find_row_sizes(vec* sizes, const vec* triangle, Py_ssize_t dim) noexcept nogil:
    cdef Py_ssize_t i, k
    clear_vecs(sizes, dim)
    for k in range(dim):
        for i in range(k, dim):
            sizes[i] = sizes[i] + magnitude(lower_column(triangle, dim, k)[i])


cdef vec size_of_terms(const vec* row, const vec* x, Py_ssize_t count) noexcept nogil:
    cdef vec total = splat(0)
    cdef Py_ssize_t i
    for i in range(count):
        total = multiply_add(magnitude(row[i]), magnitude(x[i]), total)
    return total


cdef inline vec without_residue(vec value, vec size, Py_ssize_t dim, unsigned lanes) noexcept nogil:
    # What cancels has to leave a zero, since later on nothing could tell its rounding from a value in small units.
    return only(~(lanes & lanes_below(magnitude(value), watch(size * rounding_share(dim), size))), value)


cdef void drop_residues(vec* triangle, const vec* sizes, Py_ssize_t dim, unsigned lanes) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef vec* column
    for k in range(dim):
        column = lower_column(triangle, dim, k)
        for i in range(k, dim):
            column[i] = without_residue(column[i], sizes[i], dim, lanes)


cdef inline void dot_rows(vec* sums, const vec* M, int rows, const vec* x, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t k
    cdef vec entry
    cdef int r
    for r in range(rows):
        sums[r] = splat(0)
    for k in range(width):
        entry = pinned(x[k])
        for r in range(rows):
            sums[r] = multiply_add(M[r * width + k], entry, sums[r])


cdef inline void rows_times_vector(vec* out, const vec* M, Py_ssize_t rows, const vec* x,
                                   Py_ssize_t width) noexcept nogil:
    cdef vec sums[4]
    cdef Py_ssize_t i = 0
    cdef int r
    while i + 4 <= rows:
        dot_rows(sums, M + i * width, 4, x, width)
        for r in range(4):
            out[i + r] = sums[r]
        i += 4
    while i < rows:
        dot_rows(sums, M + i * width, 1, x, width)
        out[i] = sums[0]
        i += 1


cdef inline void strip_times_triangle(vec* out, Py_ssize_t down, Py_ssize_t across, const vec* M, int rows,
                                      const vec* L, Py_ssize_t dim) noexcept nogil:
    # Two columns at a time.
    cdef vec firsts[4]
    cdef vec seconds[4]
    cdef const vec* left
    cdef const vec* right
    cdef vec entry
    cdef Py_ssize_t j, k = 0
    cdef int r
    while k < dim:
        left = lower_column(L, dim, k)
        right = left + dim - k - 1
        for r in range(rows):
            firsts[r], seconds[r] = M[r * dim + k] * left[k], splat(0)
        for j in range(k + 1, dim):
            for r in range(rows):
                entry = pinned(M[r * dim + j])
                firsts[r] = multiply_add(entry, left[j], firsts[r])
                seconds[r] = multiply_add(entry, right[j], seconds[r])
        for r in range(rows):
            out[r * down + k * across] = firsts[r]
            if k + 1 < dim:
                out[r * down + (k + 1) * across] = seconds[r]
        k += 2


cdef void rows_times_triangle(vec* out, Py_ssize_t down, Py_ssize_t across, const vec* M, Py_ssize_t rows,
                              const vec* L, Py_ssize_t dim) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i + 4 <= rows:
        strip_times_triangle(out + i * down, down, across, M + i * dim, 4, L, dim)
        i += 4
    if i + 2 <= rows:
        strip_times_triangle(out + i * down, down, across, M + i * dim, 2, L, dim)
        i += 2
    if i < rows:
        strip_times_triangle(out + i * down, down, across, M + i * dim, 1, L, dim)


cdef void triangle_times_tail(const vec* L, Py_ssize_t dim, vec* x, Py_ssize_t first) noexcept nogil:
    # x ← L x, where x is zero before `first`, and need not be stored there.
    cdef Matrix tail = packed_triangle(lower_column(L, dim, first) + first, dim - first, True)
    x += first
    multiply_groups(&tail, &x, 1, Lookahead(tail.data, 0), False)


cdef void add_outer_products(vec* square_array, const vec* columns, Py_ssize_t dim, Py_ssize_t count,
                             bint packed) noexcept nogil:
    # Of a triangle's columns or a rectangle's, to both halves.
    cdef Py_ssize_t i, j, k
    cdef const vec* column
    cdef vec total
    for i in range(dim):
        for j in range(i + 1):
            total, column = square_array[i * dim + j], columns
            for k in range(j + 1 if packed else count):
                total = multiply_add(column[i], column[j], total)
                column += dim - k - 1 if packed else dim
            square_array[i * dim + j] = square_array[j * dim + i] = total


cdef inline void turn_range(Rotation rotation, vec* entries, vec* x, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t i
    cdef vec rest
    for i in range(first, stop):
        rest = pinned(x[i])
        entries[i] = turn(&rotation, pinned(entries[i]), &rest)
        x[i] = rest


cdef inline void reflect_strip(Reflection reflection, const vec* u, vec* entries, Py_ssize_t gap, vec* X, int rows,
                               Py_ssize_t width) noexcept nogil:
    # u is not yet divided by the pivot, so that the products need not wait for its root. It is safe to square, which
    # keeps them in range for any factor whose covariance is.
    cdef vec sums[4]
    cdef vec entry
    cdef Py_ssize_t k
    cdef int r
    dot_rows(sums, X, rows, u, width)
    for r in range(rows):
        sums[r] = reflection.inverse * reflect_entry(reflection.keep, reflection.share, entries + r * gap,
                                                     reflection.inverse * sums[r], False)
    for k in range(width):
        entry = pinned(u[k])
        for r in range(rows):
            X[r * width + k] = multiply_subtract(sums[r], entry, X[r * width + k])


cdef inline void reflect_all(Reflection reflection, const vec* u, vec* entries, Py_ssize_t gap, vec* X, Py_ssize_t rows,
                             Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i = 0
    if rows & 1:
        reflect_strip(reflection, u, entries, gap, X, 1, width)
        i = 1
    if rows & 2:
        reflect_strip(reflection, u, entries + i * gap, gap, X + i * width, 2, width)
        i += 2
    while i < rows:
        reflect_strip(reflection, u, entries + i * gap, gap, X + i * width, 4, width)
        i += 4


cdef void triangulate(vec* T, Py_ssize_t dim, vec* X, Py_ssize_t width, vec* carried) noexcept nogil:
    # [T, X] ← [T′, 0] by reflections; X lies row after row, and is used up. Unless `carried` is NULL, X has `dim` more
    # rows, and the same reflections act on [carried, those rows].
    cdef Reflection reflection
    cdef vec* column
    cdef vec* u
    cdef vec squares, scale
    cdef Py_ssize_t j, k
    for j in range(dim):
        column, u = lower_column(T, dim, j), X + j * width
        squares = dot_of(u, u, width)
        if rarely(not is_safe(multiply_add(column[j], column[j], squares))):
            scale = rescue_scale(multiply_add(column[j], column[j], squares))
            for k in range(width):
                u[k] = u[k] * scale
            column[j] = reflect_scaled(&reflection, column[j], dot_of(u, u, width), scale, False)
        else:
            column[j] = reflect(&reflection, column[j], squares, False)
        reflect_all(reflection, u, column + j + 1, 1, u + width, dim - j - 1, width)
        if carried != NULL:
            reflect_all(reflection, u, carried + j, dim, X + dim * width, dim, width)
