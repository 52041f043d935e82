# Rank-k changes of many small factors, a lane each. The work is done on a copy, so a failed item keeps its bits.

cdef inline Py_ssize_t many_lanes_scratch(const Stack* stack) noexcept nogil:
    cdef Py_ssize_t dim = stack.first.dim
    return (1 if stack.interleaved else 2) * group_bytes(dim) + 2 * FOLDED_ROWS * dim * NUM_BYTES


cdef inline num dot_product(const num* u, const num* x, int rows) noexcept nogil:
    cdef num even = times(conjugate(u[0]), x[0]), odd = times(conjugate(u[1]), x[1])
    cdef int m
    for m in range(1, rows // 2):
        even = add_product(conjugate(u[2 * m]), x[2 * m], even)
        odd = add_product(conjugate(u[2 * m + 1]), x[2 * m + 1], odd)
    return plus(even, odd)


cdef inline unsigned reflect_lanes(num* column, num* X, Py_ssize_t height, int rows, unsigned lanes,
                                   bint removing, vec* growth) noexcept nogil:
    # Folds `rows` samples into one column, from its pivot down. X[i·FOLDED_ROWS + m] is sample m's entry beside
    # column[i]. Returns the lanes that do not stay positive definite.
    cdef num u[FOLDED_ROWS]
    cdef Reflection reflection
    cdef lanemask live = mask_of(lanes)
    cdef vec a, squares, scale, pivot
    cdef num before, entry, loss
    cdef Py_ssize_t i
    cdef int m
    for m in range(rows):
        u[m] = X[m]
    a, squares = choose(live, real_part(column[0]), splat(1)), real_part(dot_product(u, u, rows))
    if rarely(not is_safe(multiply_add(a, a, squares))):
        scale = rescue_scale(multiply_add(a, a, squares))
        for m in range(rows):
            u[m] = scaled(u[m], scale)
        pivot = reflect_scaled(&reflection, a, real_part(dot_product(u, u, rows)), scale, removing)
    else:
        pivot = reflect(&reflection, a, squares, removing)
    replace_num(column, live, as_num(pivot), column[0])
    if removing:
        growth[0] = choose(live, growth[0] * reflection.keep, growth[0])
    for m in range(rows):
        u[m] = scaled(u[m], reflection.inverse)
    for i in range(1, height):
        X += FOLDED_ROWS
        before = entry = pinned_num(column[i])
        loss = reflect_entry(reflection.keep, reflection.share, &entry, dot_product(u, X, rows), removing)
        replace_num(column + i, live, entry, before)
        loss = zeros_outside(live, loss)
        for m in range(rows):
            X[m] = subtract_product(u[m], loss, X[m])
    return lanes & ~reflection.definite


cdef struct Feed:
    # Each lane's samples, and what has been seen of them.
    char* X[LANES]
    char* weight[LANES]
    char* mask[LANES]
    unsigned live  # has a row in use, and has not failed
    char* upcoming  # the next group's samples
    char* upcoming_stop
    unsigned failed  # to stay positive definite, or by a weight that is not finite
    unsigned negative
    vec growth  # the product of the removals' 1 / c


cdef inline unsigned row_in_use(const ManyJob* job, const Feed* feed, Py_ssize_t row) noexcept nogil:
    cdef unsigned bits = 0
    cdef int r
    if job.mask.data == NULL:
        return ALL_LANES
    for r in range(LANES):
        bits |= <unsigned> (feed.mask[r][row * job.mask.row_step] != 0) << r
    return bits


cdef unsigned load_samples(const ManyJob* job, Feed* feed, num* X, Py_ssize_t first, int rows,
                           bint removing) noexcept nogil:
    # Loads the rows whose weight has the sign asked for, and zeros for the rest. Returns the lanes that have any.
    cdef Py_ssize_t i, row, dim = job.stack.first.dim
    cdef unsigned wanted, negative, lanes = 0
    cdef vec weight, amplitude
    cdef lanemask taken
    cdef int m
    for m in range(rows):
        row = first + m
        wanted = feed.live & row_in_use(job, feed, row) if row < job.rows else 0
        if not wanted:
            for i in range(dim):
                X[i * FOLDED_ROWS + m] = zeros()
            continue
        if is_shared(&job.weight):
            weight = splat(get(feed.weight[0] + row * job.weight.row_step))
        else:
            weight = gather_one(feed.weight, row * job.weight.row_step)
        gather_line(Line(<char*> (X + m), FOLDED_ROWS * NUM_BYTES, 0), feed.X, row * job.X.row_step, job.X.step, dim)
        negative = wanted & bits_of(less(weight, splat(0)))
        taken = mask_of(negative if removing else wanted & ~negative)
        if bits_of(taken) & bits_of(equal(weight, splat(1))) != ALL_LANES:
            amplitude = root(magnitude(weight))
            for i in range(dim):
                X[i * FOLDED_ROWS + m] = zeros_outside(taken, scaled(X[i * FOLDED_ROWS + m], amplitude))
            feed.failed |= wanted & alarmed(watch(splat(0), weight))
        feed.negative |= negative
        lanes |= bits_of(taken)
    feed.live &= ~feed.failed
    return lanes & feed.live


cdef inline void sweep_lanes(Feed* feed, num* column, num* X, Py_ssize_t dim, int rows, unsigned lanes,
                             int second_rows, unsigned second_lanes, bint removing) noexcept nogil:
    # Two sets of samples take turns at each column, so that one works while the other waits for its square root.
    cdef num* second = X + FOLDED_ROWS * dim
    cdef Py_ssize_t height, line, share = (rows + second_rows) * NUM_BYTES
    cdef char* upcoming = feed.upcoming
    cdef unsigned failed = 0
    for height in range(dim, 0, -1):
        if upcoming < feed.upcoming_stop:
            for line in range(ceil_div(share, CACHE_LINE)):
                prefetch_far(upcoming + line * CACHE_LINE)
            upcoming += share
        failed |= reflect_lanes(column, X, height, rows, lanes, removing, &feed.growth)
        if second_rows:
            failed |= reflect_lanes(column, second, height, second_rows, second_lanes, removing, &feed.growth)
        column, X, second = column + height, X + FOLDED_ROWS, second + FOLDED_ROWS
    feed.upcoming, feed.failed, feed.live = upcoming, feed.failed | failed, feed.live & ~failed


cdef inline int rows_to_fold(Py_ssize_t left) noexcept nogil:
    return FOLDED_ROWS if left > FOLDED_ROWS // 2 else FOLDED_ROWS // 2


cdef inline void fold_lanes(const ManyJob* job, Feed* feed, num* triangle, num* X, bint removing) noexcept nogil:
    cdef Py_ssize_t first = 0, dim = job.stack.first.dim
    cdef bint in_pairs = not (removing or IS_COMPLEX) and 2 * FOLDED_ROWS * dim * NUM_BYTES <= PAIR_BYTES
    cdef unsigned lanes, second_lanes = 0
    cdef int rows, second_rows
    while first < job.rows and feed.live:
        rows, second_rows = rows_to_fold(job.rows - first) if job.rows > 2 else 2, 0
        lanes = load_samples(job, feed, X, first, rows, removing)
        first += rows
        if not lanes:
            continue
        if in_pairs and first < job.rows:
            second_rows = rows_to_fold(job.rows - first)
            second_lanes = load_samples(job, feed, X + FOLDED_ROWS * dim, first, second_rows, removing)
            first += second_rows
        if second_rows == FOLDED_ROWS:
            sweep_lanes(feed, triangle, X, dim, FOLDED_ROWS, lanes, FOLDED_ROWS, second_lanes, removing)
        elif second_rows:
            sweep_lanes(feed, triangle, X, dim, FOLDED_ROWS, lanes, FOLDED_ROWS // 2, second_lanes, removing)
        elif rows == FOLDED_ROWS:
            sweep_lanes(feed, triangle, X, dim, FOLDED_ROWS, lanes, 0, 0, removing)
        elif job.rows > 2 and FOLDED_ROWS > 4:
            sweep_lanes(feed, triangle, X, dim, FOLDED_ROWS // 2, lanes, 0, 0, removing)
        else:
            sweep_lanes(feed, triangle, X, dim, 2, lanes, 0, 0, removing)


cdef void fail_without_margin(const ManyJob* job, Feed* feed, const num* triangle, num* X) noexcept nogil:
    # After the removals.
    cdef Py_ssize_t i, row, dim = job.stack.first.dim
    cdef unsigned doubtful = feed.live & ~bits_of(has_margin(splat(1) / (feed.growth * feed.growth), dim))
    cdef num* p = X + FOLDED_ROWS * dim
    cdef vec trace = splat(1)
    for row in range(job.rows if doubtful else 0):
        if load_samples(job, feed, X, row, 1, True) & doubtful:
            for i in range(dim):
                p[i] = X[i * FOLDED_ROWS]
            forward_lanes(triangle, p, dim, 0)
            trace = trace + squares_by_lane(p, dim)
    feed.failed |= doubtful & ~bits_of(has_margin(splat(1) / trace, dim))
    feed.live &= ~feed.failed


cdef void begin_feed(const ManyJob* job, const Group* group, Feed* feed) noexcept nogil:
    cdef Py_ssize_t row = 0, size = job.rows * job.stack.first.dim * NUM_BYTES
    find_rows(feed.X, job.X.data, &job.X.axes, group.item)
    find_rows(feed.weight, job.weight.data, &job.weight.axes, group.item)
    if job.mask.data != NULL:
        find_rows(feed.mask, job.mask.data, &job.mask.axes, group.item)
    feed.upcoming = feed.upcoming_stop = feed.X[0] + size
    if job.X.axes.stride[0] * LANES == size and size < PREFETCHED_GROUP_BYTES:
        feed.upcoming_stop += size
    feed.live = feed.failed = feed.negative = 0
    while row < job.rows and feed.live != group.live:
        feed.live |= group.live & row_in_use(job, feed, row)
        row += 1


cdef void explain_failures(const ManyJob* job, const Group* group, const Feed* feed, unsigned broken) noexcept nogil:
    # NaN or infinity in a sample always reaches a pivot, so only the items that failed have theirs checked.
    cdef Py_ssize_t i, row
    cdef vec probe
    report(job.status, group.item, feed.failed, NOT_POSITIVE_DEFINITE)
    report(job.status, group.item, broken, BAD_FACTOR)
    for row in range(job.rows):
        probe = watch(splat(0), gather_one(<char**> feed.weight, row * job.weight.row_step))
        for i in range(job.stack.first.dim):
            probe = watch_num(probe, gather_num(<char**> feed.X, row * job.X.row_step + i * job.X.step))
        report(job.status, group.item, (feed.failed | broken) & row_in_use(job, feed, row) & alarmed(probe), NOT_FINITE)


cdef void many_lanes(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const ManyJob* job = <ManyJob*> context
    cdef Py_ssize_t i, k, dim = job.stack.first.dim, size = triangular(dim)
    cdef num* X = <num*> scratch
    cdef num* work = X + 2 * FOLDED_ROWS * dim
    cdef num* triangle
    cdef vec fade
    cdef num scale
    cdef unsigned broken
    cdef Group group
    cdef Feed feed
    while start < stop:
        consecutive_group(&group, start, stop)
        start += LANES
        begin_feed(job, &group, &feed)
        if not feed.live:
            continue
        triangle = open_group(&job.stack, &group, NULL, work + size)
        fade, i = gather_scalars(&job.fade, group.item), 0
        for k in range(dim):
            scale = unphased(triangle[i], fade)
            for i in range(i, i + dim - k):
                work[i] = times(triangle[i], scale)
            i += 1
        # All that adds goes first, so every step on the way to a positive definite result is one too.
        fold_lanes(job, &feed, work, X, False)
        broken = feed.live & nonfinite_lanes(work, size) if take_suspicion() or feed.negative else 0
        feed.live &= ~broken
        if feed.negative:
            feed.growth = splat(1)
            fold_lanes(job, &feed, work, X, True)
            broken |= feed.live & nonfinite_lanes(work, size) if take_suspicion() else 0
            feed.live &= ~broken
            fail_without_margin(job, &feed, work, X)
        if rarely(feed.failed | broken):
            explain_failures(job, &group, &feed, broken)
        for i in range(size):
            replace_num(triangle + i, mask_of(feed.live & ~broken), work[i], triangle[i])
        close_group(&job.stack, &group, triangle)
