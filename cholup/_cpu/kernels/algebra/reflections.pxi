# The algebra of rank-k changes, the same whether the lanes are items or rows.
#
# A Householder reflection folds column j of the samples X into the pivot a ≥ 0. With u = X[:, j] / n, where n is the
# larger of the old and new pivots and c is the smaller over n, each row (l, x) below becomes
#     l' = c·l + u·x    and  x' = x − u·(l + u·x / (1 + c))   when adding,
#     l' = (l − u·x) / c  and  x' = x − u·(l' + u·x / (1 + c))  when removing.
# Removing solves the first equation of the orthogonal reflection that would add the rows back, and keeps its second:
# the mixed form, which is stable where the pure hyperbolic one is not. u·x is uᴴ x, and the pivot is real.
#
# With L P = Xᵀ, a removal's margin, 1 − |p|² for one row, is the least eigenvalue of I − Pᴴ P. The product of the c² is
# that matrix's determinant, a lower bound that clears most items. For the rest, Σ |L'⁻¹ x|² over the rows is the trace
# of (I − Pᴴ P)⁻¹ − I, which is about 1 / margin when that is large.

cdef struct Reflection:
    vec keep  # c, or 1 / c when removing
    vec share  # 1 / (1 + c)
    vec inverse  # 1 / n
    unsigned definite  # the lanes where removing leaves a positive pivot


cdef inline vec reflect(Reflection* reflection, vec a, vec squares, bint removing) noexcept nogil:
    # Returns the new pivot. `squares` is |X[:, j]|², and a² + squares is safe or not finite. The next column waits for
    # this, and the divider answers sooner than `root_and_inverse`.
    cdef vec length, total, one = splat(1)
    cdef lanemask fine
    if removing:
        total = -multiply_subtract(a, a, squares)
        fine = less(splat(0), total)
        a, length = choose(fine, a, one), root(choose(fine, total, one))
        reflection.inverse, reflection.share, reflection.keep = one / a, a / (a + length), a / length
        reflection.definite = bits_of(fine)
        return length
    length = root(multiply_add(a, a, squares))
    reflection.inverse, reflection.share = one / length, length / (a + length)
    reflection.keep, reflection.definite = quotient(a, length, reflection.inverse), ALL_LANES
    return length


cdef inline vec reflect_scaled(Reflection* reflection, vec a, vec squares, vec scale, bint removing) noexcept nogil:
    # The same for any sizes: `squares` and `inverse` are those of X[:, j]·scale. With nothing to fold into a zero
    # pivot, it reflects about the pivot's own axis.
    cdef lanemask empty = equal(multiply_add(a * scale, a * scale, squares), splat(0))
    cdef vec pivot = reflect(reflection, a * scale if removing else choose(empty, splat(1), a * scale), squares,
                             removing) / scale
    suspect_unless_finite(pivot)
    return choose(empty, splat(0), pivot)


cdef inline num reflect_entry(vec keep, vec share, num* entry, num dot, bint removing) noexcept nogil:
    # Takes l to l', given u·x. Returns the multiple of u that x loses.
    cdef num before = entry[0]
    entry[0] = scaled(minus(before, dot), keep) if removing else add_scaled(keep, before, dot)
    return add_scaled(share, dot, entry[0] if removing else before)
