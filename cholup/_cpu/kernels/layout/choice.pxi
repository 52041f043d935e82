# What the families weigh when they choose between lanes and tiles, and a bank's layout. Kernels round differently, so
# these look at shapes and strides alone: an item's bits do not depend on masks, values or threads.

cdef inline double lanes_filled(Py_ssize_t count) noexcept nogil:
    return <double> count / (LANES * ceil_div(count, LANES))


cdef inline bint fills_lanes(Py_ssize_t items, Py_ssize_t dim, Py_ssize_t largest) noexcept nogil:
    # A group costs the same however few of its lanes are used, so the size up to which it wins shrinks with them.
    return items > 1 and dim <= largest * lanes_filled(items)


cdef inline bint hides_pivots(Py_ssize_t items, Py_ssize_t dim, Py_ssize_t largest) noexcept nogil:
    # The same, against a kernel whose time goes to waiting for pivots: that makes up for more idle lanes.
    return items > 1 and dim <= largest * sqrt(lanes_filled(items))


cdef int cache_ways = first_cache_ways()


cdef inline bint pages_apart(const Stack* stack) noexcept nogil:
    return not stack.interleaved and stack.axes.stride[0] % PAGE_BYTES == 0


cdef inline int items_side_by_side(const Stack* stack, bint briefly) noexcept nogil:
    # Items that lie whole pages apart compete for the same sets of the first-level cache. Idle lanes cost less than
    # more items than a set holds. If each line is needed only briefly, a whole group may fill a set.
    # Leaving more than half of the lanes idle never pays.
    if not pages_apart(stack) or (briefly and LANES <= cache_ways):
        return LANES
    return min(<int> LANES, max(<int> LANES // 2, cache_ways - SPARE_WAYS))


def bank_lanes(Py_ssize_t items, Py_ssize_t dim):
    """How many items a bank of this shape should interleave."""
    cdef Py_ssize_t padding = -items & (LANES - 1)
    cdef bint large = (items + padding) * triangular(dim) * SCALAR_BYTES > LARGE_BANK_BYTES
    cdef bint wasteful = large and ITEMS_PER_IDLE_LANE * padding > items
    cdef Py_ssize_t largest = LARGEST_INTERLEAVED if items >= FEW_GROUPS * LANES else LARGEST_INTERLEAVED_FEW
    return LANES if fills_lanes(items, dim, largest) and not wasteful else 1
