# The shortest β among equally good ones, found on the scaled entries bⱼ = sizeⱼ·βⱼ, where rounding is even.
#
# A *line* is a vector of scaled entries: a `num` for each across the lanes, or else in blocks. Entries under `cut` may
# be rounding, which would count for much in small units, so they have no say in which way is shorter. A step still
# takes its line whole, so the fit never suffers from that.

cdef struct Lines:
    num* data
    Py_ssize_t count
    Py_ssize_t vectors  # in a line
    Py_ssize_t span  # from line to line; what lies between them is carried along
    const num* metric  # a line: the square root of each entry's weight in the length, at most 1
    const num* cut  # another
    num* dual  # scratch for a line
    vec* weights  # and for a number a line
    bint across


cdef inline num line_product(const Lines* lines, const num* a, const num* b) noexcept nogil:
    cdef num total = dot_of(a, b, lines.vectors)
    return total if lines.across else lane_total(total)


cdef inline void subtract_line(num* target, num multiple, const num* line, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        target[i] = subtract_product(multiple, line[i], target[i])


cdef inline num significant(const Lines* lines, const num* line, Py_ssize_t i) noexcept nogil:
    return zeros_outside(less(real_part(lines.cut[i]), rough_size(line[i])), line[i])


cdef inline vec weight_of(const Lines* lines, const num* line) noexcept nogil:
    cdef vec total = splat(0)
    cdef Py_ssize_t i
    for i in range(lines.vectors):
        total = multiply_add(rough_size(significant(lines, line, i)), real_part(lines.metric[i]), total)
    return total if lines.across else splat(lane_sum(total))


cdef void find_dual(const Lines* lines, Py_ssize_t n) noexcept nogil:
    # p, which points where line n does in the metric, with pᴴ·line = 1. It is zero for a line of zeros.
    cdef const num* line = lines.data + n * lines.span
    cdef unsigned lanes = lanes_below(splat(0), lines.weights[n])
    cdef vec weight, scale = only(lanes, splat(1) / lines.weights[n])
    cdef Py_ssize_t i
    for i in range(lines.vectors):
        weight = real_part(lines.metric[i])
        lines.dual[i] = scaled(significant(lines, line, i), weight * scale * weight)
    scale = only(lanes, splat(1) / real_part(line_product(lines, lines.dual, line)))
    for i in range(lines.vectors):
        lines.dual[i] = scaled(lines.dual[i], scale)


cdef void orthogonalise(const Lines* lines) noexcept nogil:
    # Gram-Schmidt in the metric. The heaviest line goes first, within a factor, so that no multiple is large.
    cdef Py_ssize_t i, n, later
    cdef lanemask heavier
    cdef num* line
    cdef num* other
    for n in range(lines.count):
        lines.weights[n] = weight_of(lines, lines.data + n * lines.span)
    for n in range(lines.count - 1):
        line = lines.data + n * lines.span
        for later in range(n + 1, lines.count):
            other, heavier = lines.data + later * lines.span, less(lines.weights[n] * splat(4), lines.weights[later])
            for i in range(lines.span if bits_of(heavier) else 0):
                line[i], other[i] = choose_num(heavier, other[i], line[i]), choose_num(heavier, line[i], other[i])
            lines.weights[n], lines.weights[later] = (choose(heavier, lines.weights[later], lines.weights[n]),
                                                      choose(heavier, lines.weights[n], lines.weights[later]))
        find_dual(lines, n)
        for later in range(n + 1, lines.count):
            other = lines.data + later * lines.span
            subtract_line(other, line_product(lines, lines.dual, other), line, lines.span)
            lines.weights[later] = weight_of(lines, other)


cdef void shorten(const Lines* lines, num* b) noexcept nogil:
    # Takes from b all that lies along the orthogonalised lines. The second pass mends the first one's cancellation.
    cdef Py_ssize_t n, _
    for _ in range(2):
        for n in range(lines.count):
            find_dual(lines, n)
            subtract_line(b, line_product(lines, lines.dual, b), lines.data + n * lines.span, lines.vectors)


cdef void satisfy(const Lines* lines, Py_ssize_t carried, num* b) noexcept nogil:
    # The shortest b with bᴴ·line = line[carried] for each of the orthogonalised lines. A line's dual is orthogonal to
    # the later ones whatever was cut, so those go first.
    cdef const num* line
    cdef Py_ssize_t n
    memset(b, 0, lines.vectors * NUM_BYTES)
    for n in range(lines.count - 1, -1, -1):
        line = lines.data + n * lines.span
        find_dual(lines, n)
        subtract_line(b, minus(line_product(lines, line, b), conjugate(line[carried])), lines.dual, lines.vectors)
