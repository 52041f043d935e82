# The one place that picks between kernels that round differently, and a bank's layout. It looks at shapes and strides
# alone, so an item's bits do not depend on masks, values or threads.

# The dims at which a full group and one factor at a time were measured to break even. A group of wider vectors
# outgrows the caches sooner.
cdef enum:
    WIDEST = VECTOR_BYTES // 64
    LARGEST_UPDATE_ACROSS = 60
    LARGEST_UPDATE_TRANSPOSED = 140 - 40 * WIDEST  # where tiles would have to transpose too
    SMALLEST_STAGGERED = 16
    LARGEST_MANY_ACROSS = 80
    LARGEST_SOLVE_ACROSS = 176 - 48 * WIDEST
    # Rank-1 updates and solves would like more than these; rank-k updates and `index` less.
    LARGEST_INTERLEAVED = 400
    LARGEST_INTERLEAVED_FEW = 192  # under four groups, which leave threads little to share
    LARGE_BANK_BYTES = 1 << 21  # from here on, idle lanes may add a tenth to a bank at most


cdef inline double rank_one_time(const Stack* stack, bint across) noexcept nogil:
    # Rough nanoseconds an item, enough to size chunks and teams.
    cdef double dim = stack.first.dim, vectors = dim * (dim + 1) / (2 * LANES)
    if across:
        return 2 + dim * 10 / LANES + vectors * (1.5 if stack.interleaved else 4)
    return 30 + dim * 15 + vectors * 2


cdef inline double lanes_filled(Py_ssize_t count) noexcept nogil:
    return <double> count / (LANES * ceil_div(count, LANES))


cdef inline bint fills_lanes(Py_ssize_t items, Py_ssize_t dim, Py_ssize_t largest) noexcept nogil:
    # A group costs the same however few of its lanes are used, so the size up to which it wins shrinks with them.
    return items > 1 and dim <= largest * lanes_filled(items)


cdef inline bint hides_pivots(Py_ssize_t items, Py_ssize_t dim, Py_ssize_t largest) noexcept nogil:
    # The same, against a kernel whose time goes to waiting for pivots: that makes up for more idle lanes.
    return items > 1 and dim <= largest * sqrt(lanes_filled(items))


cdef inline bint update_goes_across(const Stack* stack) noexcept nogil:
    cdef Py_ssize_t items = stack.batch.size, dim = stack.first.dim
    return (hides_pivots(items, dim, LARGEST_UPDATE_ACROSS)
            or (stack.first.down != REAL_BYTES and fills_lanes(items, dim, LARGEST_UPDATE_TRANSPOSED)))


cdef int cache_ways = first_cache_ways()


cdef inline bint pages_apart(const Stack* stack) noexcept nogil:
    return not stack.interleaved and stack.axes.stride[0] % 4096 == 0


cdef inline int items_side_by_side(const Stack* stack, bint briefly) noexcept nogil:
    # Items that lie whole pages apart compete for the same sets of the first-level cache. Idle lanes cost less than
    # more items than a set holds. If each line is needed only briefly, a whole group may fill a set.
    # Leaving more than half of the lanes idle never pays.
    if not pages_apart(stack) or (briefly and LANES <= cache_ways):
        return LANES
    return min(<int> LANES, max(<int> LANES // 2, cache_ways - 2))


cdef inline bint staggers(const Stack* stack) noexcept nogil:
    # Sixteen such items do better a few lines apart than with idle lanes, if the lines that this adds are few enough.
    cdef const Factor* f = &stack.first
    return (LANES > 8 and pages_apart(stack) and f.shrink == 0 and f.dim >= SMALLEST_STAGGERED
            and REAL_BYTES in (f.down, f.across))


cdef inline double rank_k_time(Py_ssize_t elements, Py_ssize_t rows) noexcept nogil:
    return 10 + elements * (rows + 4.0) * 0.5 / LANES


cdef inline bint many_goes_across(const Stack* stack) noexcept nogil:
    return stack.interleaved or fills_lanes(stack.batch.size, stack.first.dim, LARGEST_MANY_ACROSS)


cdef inline bint threads_go_within(const Stack* stack, double time_each) noexcept nogil:
    # Either way gives the same bits, so this choice may look at the thread count.
    return time_each > 4 * WORTH_THREADS and stack.batch.size < max_threads()


cdef enum SolveKernel:
    ACROSS_ITEMS
    ACROSS_SIDES
    WITHIN


cdef SolveKernel solve_kernel(const Stack* stack, Py_ssize_t sides) noexcept nogil:
    cdef Py_ssize_t items = stack.batch.size, dim = stack.first.dim
    if sides >= LANES and lanes_filled(sides) > 0.8 * lanes_filled(items):
        return ACROSS_SIDES
    if stack.interleaved or (hides_pivots(items, dim, LARGEST_SOLVE_ACROSS)
                             and lanes_filled(items) >= lanes_filled(sides)):
        return ACROSS_ITEMS
    return ACROSS_SIDES if sides > 1 and lanes_filled(sides) >= min(0.25, dim / 400.0) else WITHIN


def bank_lanes(Py_ssize_t items, Py_ssize_t dim):
    """How many items a bank of this shape should interleave."""
    cdef Py_ssize_t padding = -items & (LANES - 1)
    cdef bint wasteful = 11 * padding > items and (items + padding) * triangular(dim) * REAL_BYTES > LARGE_BANK_BYTES
    cdef Py_ssize_t largest = LARGEST_INTERLEAVED if items >= 4 * LANES else LARGEST_INTERLEAVED_FEW
    return LANES if fills_lanes(items, dim, largest) and not wasteful else 1


cdef inline Py_ssize_t rows_together(const Operand* weights) noexcept nogil:
    # Threads that share the columns of one matrix need long runs of each.
    return 256 if 0 < llabs(weights.row_step) < llabs(weights.step) else 4
