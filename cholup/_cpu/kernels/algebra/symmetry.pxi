# Whether square matrices are finite and Hermitian. Two mirrored entries may differ by √eps times the roots of their
# diagonal entries, which is the same rule in any units.

cdef struct Flaws:
    # Sets of lanes, which do not overlap.
    unsigned not_finite
    unsigned not_symmetric


cdef inline vec leeway_of(num diagonal) noexcept nogil:
    # A variable's part in that bound.
    return root(magnitude(real_part(diagonal))) * splat(sqrt(sqrt(by_dtype(FLT_EPSILON, DBL_EPSILON))))


cdef inline vec mismatch(num entry, num mirrored) noexcept nogil:
    return rough_size(minus(entry, conjugate(mirrored)))


cdef inline void compare_mirrored(Flaws* flaws, num entry, num mirrored, vec bound) noexcept nogil:
    flaws.not_finite |= alarmed(watch_num(watch_num(splat(0), entry), mirrored))
    flaws.not_symmetric = (flaws.not_symmetric | lanes_below(bound, mismatch(entry, mirrored))) & ~flaws.not_finite


cdef inline num* lanes_at(const Matrix* f, Py_ssize_t i, Py_ssize_t k) noexcept nogil:
    return <num*> element(f, i, k)


cdef Flaws flaws_in_lanes(Matrix f, vec* leeways) noexcept nogil:
    # Of a square of lanes. `leeways` is scratch, a vector for each row.
    cdef Flaws flaws = Flaws(0, 0)
    cdef vec total = splat(0), other = splat(0)
    cdef Py_ssize_t i, k
    f.shrink = 0
    for i in range(f.dim):
        for k in range(i + 1):
            total, other = other, total + mismatch(lanes_at(&f, i, k)[0], lanes_at(&f, k, i)[0])
    if zero_lanes(total + other) == ALL_LANES:  # infinity would have left NaN
        return flaws
    for i in range(f.dim):
        leeways[i] = leeway_of(lanes_at(&f, i, i)[0])
        for k in range(i + 1):
            compare_mirrored(&flaws, lanes_at(&f, i, k)[0], lanes_at(&f, k, i)[0], leeways[i] * leeways[k])
    return flaws


cdef inline Py_ssize_t flaw_bytes(Py_ssize_t dim) noexcept nogil:
    return dim * NUM_BYTES + blocks_in(dim) * VECTOR_BYTES


cdef int flaw_of_item(Matrix f, num* scratch) noexcept nogil:
    # The status of a square of scalars: a block of rows is transposed to meet its mirror. `scratch` has `flaw_bytes`.
    cdef Flaws flaws = Flaws(0, 0)
    cdef vec* leeways = <vec*> (scratch + f.dim)
    cdef char* rows[LANES]
    cdef Py_ssize_t block, i, k
    cdef Group group
    if not rows_first(&f):
        f.down, f.across = f.across, f.down
    for block in range(blocks_in(f.dim)):
        i = block * LANES
        consecutive_group(&group, i, f.dim)
        rows_at(rows, f.data, group.item, f.down)
        gather_line(Line(<char*> scratch, NUM_BYTES, 0), rows, 0, f.across, i + group.used)
        leeways[block] = leeway_of(load_strided(element(&f, i, i), f.down + f.across, group.live))
        for k in range(i + group.used):
            prefetch_far(f.data + k * f.down + (i + 2 * LANES) * f.across)
            compare_mirrored(&flaws, only_num(group.live, scratch[k]),
                             load_strided(f.data + k * f.down + i * f.across, f.across, group.live),
                             leeways[block] * splat((<real*> leeways)[k]))
    return NOT_FINITE if flaws.not_finite else NOT_SYMMETRIC if flaws.not_symmetric else OK
