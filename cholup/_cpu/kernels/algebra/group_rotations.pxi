# Rotates a vector into each triangle of a few groups, side by side, so that they wait for their roots together.

cdef struct RowUpdate:
    # L Lᴴ ← fade²·L Lᴴ + x xᴴ, in the lanes `adding`.
    vec fade
    lanemask adding
    Matrix L  # packed
    num* x  # is used up


cdef inline lanemask adding_lanes(const RowUpdate* group, bint whole) noexcept nogil:
    return mask_of(ALL_LANES) if whole else group.adding


cdef inline void absorb_lanes(Rotation* rotation, const RowUpdate* group, num* pivot, num b, bint fades,
                              bint whole) noexcept nogil:
    cdef num entry = pivot[0]
    cdef lanemask adding = adding_lanes(group, whole)
    replace_num(pivot, adding, absorb(rotation, entry, b, group.fade if fades else splat(1), adding), entry)


cdef inline void turn_lanes(const Rotation* rotation, num* place, num* x, lanemask lanes) noexcept nogil:
    cdef num entry = pinned_num(place[0])
    replace_num(place, lanes, turn(rotation, entry, x), entry)


cdef inline void turn_pair(Rotation first, Rotation second, num* left, num* x, Py_ssize_t rows, lanemask lanes,
                           const char* ahead) noexcept nogil:
    # Two columns at a time, so x is loaded and stored half as often. Only a pivot lies between them.
    cdef num* right = left + rows + 1
    cdef num rest
    cdef Py_ssize_t i, line
    for i in range(rows):
        for line in range(ceil_div(2 * NUM_BYTES, CACHE_LINE)):
            prefetch_far(ahead + 2 * i * NUM_BYTES + line * CACHE_LINE)
        rest = pinned_num(x[i])
        turn_lanes(&first, left + i, &rest, lanes)
        turn_lanes(&second, right + i, &rest, lanes)
        x[i] = rest


cdef inline void add_lanes(const RowUpdate* groups, int count, Py_ssize_t dim, bint fades, bint whole) noexcept nogil:
    # `whole` says that every lane adds weight, which saves choosing between the old values and the new.
    cdef Rotation firsts[UPDATE_GROUPS]
    cdef Rotation seconds[UPDATE_GROUPS]
    cdef Py_ssize_t k = 0, start = 0, below
    cdef num* left
    cdef num rest
    cdef int g
    while k < dim:
        for g in range(count):
            absorb_lanes(&firsts[g], &groups[g], <num*> groups[g].L.data + start, groups[g].x[k], fades, whole)
            prefetch_far(groups[g].L.data + start * NUM_BYTES + groups[g].L.ahead)
        below = dim - k - 2
        if below < 0:
            return
        for g in range(count):
            left, rest = <num*> groups[g].L.data + start + 1, groups[g].x[k + 1]
            if NUM_BYTES >= CACHE_LINE:
                prefetch_far(<char*> left + groups[g].L.ahead)
            prefetch_far(<char*> (left + 1) + groups[g].L.ahead)
            turn_lanes(&firsts[g], left, &rest, adding_lanes(&groups[g], whole))
            absorb_lanes(&seconds[g], &groups[g], left + below + 1, rest, fades, whole)
        for g in range(count):
            left = <num*> groups[g].L.data + start + 2
            turn_pair(firsts[g], seconds[g], left, groups[g].x + k + 2, below, adding_lanes(&groups[g], whole),
                      <char*> (left + 1) + groups[g].L.ahead)
        k, start = k + 2, start + 2 * below + 3


cdef inline void add_to_groups(const RowUpdate* groups, int count, Py_ssize_t dim, bint fades,
                               bint whole) noexcept nogil:
    # With a constant count the rotations stay in registers.
    if count == UPDATE_GROUPS:
        add_lanes(groups, UPDATE_GROUPS, dim, fades, whole)
    elif count == 2:
        add_lanes(groups, 2, dim, fades, whole)
    elif count == 1:
        add_lanes(groups, 1, dim, fades, whole)
    elif UPDATE_GROUPS > 3:
        add_lanes(groups, count, dim, fades, whole)
