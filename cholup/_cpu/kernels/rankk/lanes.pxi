# Rank-k changes of many small factors, a lane each. The work is done on a copy, so a failed item keeps its bits.

cdef struct FoldScratch:
    num* X  # two sets of samples
    num* work
    num* transposed  # the group's triangle, unless it is stored as one


cdef inline FoldScratch carve_for_folds(const Stack* stack, char** free) noexcept nogil:
    cdef FoldScratch parts
    parts.X = <num*> carve(free, 2 * FOLDED_ROWS * stack.first.dim * NUM_BYTES)
    parts.work = <num*> carve(free, triangular(stack.first.dim) * NUM_BYTES)
    parts.transposed = <num*> carve(free, NUM_BYTES if stack.interleaved else group_bytes(stack.first.dim))
    return parts


cdef inline Py_ssize_t many_lanes_scratch(const Stack* stack) noexcept nogil:
    cdef char* end = NULL
    carve_for_folds(stack, &end)
    return <Py_ssize_t> end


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


cdef struct GroupSamples:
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


cdef inline unsigned row_in_use(const ManyJob* job, const GroupSamples* given, Py_ssize_t row) noexcept nogil:
    cdef unsigned bits = 0
    cdef int r
    if job.mask.data == NULL:
        return ALL_LANES
    for r in range(LANES):
        bits |= <unsigned> (given.mask[r][row * job.mask.row_step] != 0) << r
    return bits


cdef unsigned load_samples(const ManyJob* job, GroupSamples* given, num* X, Py_ssize_t first, int rows,
                           bint removing) noexcept nogil:
    # Loads the rows whose weight has the sign asked for, and zeros for the rest. Returns the lanes that have any.
    cdef Py_ssize_t i, row, dim = job.stack.first.dim
    cdef unsigned wanted, negative, lanes = 0
    cdef vec weight, amplitude
    cdef lanemask taken
    cdef int m
    for m in range(rows):
        row = first + m
        wanted = given.live & row_in_use(job, given, row) if row < job.rows else 0
        if not wanted:
            for i in range(dim):
                X[i * FOLDED_ROWS + m] = zeros()
            continue
        if is_shared(&job.weight):
            weight = splat(get(given.weight[0] + row * job.weight.row_step))
        else:
            weight = gather_one(given.weight, row * job.weight.row_step)
        gather_line(Line(<char*> (X + m), FOLDED_ROWS * NUM_BYTES, 0), given.X, row * job.X.row_step, job.X.step, dim)
        negative = wanted & bits_of(less(weight, splat(0)))
        taken = mask_of(negative if removing else wanted & ~negative)
        if bits_of(taken) & bits_of(equal(weight, splat(1))) != ALL_LANES:
            amplitude = root(magnitude(weight))
            for i in range(dim):
                X[i * FOLDED_ROWS + m] = zeros_outside(taken, scaled(X[i * FOLDED_ROWS + m], amplitude))
            given.failed |= wanted & alarmed(watch(splat(0), weight))
        given.negative |= negative
        lanes |= bits_of(taken)
    given.live &= ~given.failed
    return lanes & given.live


cdef inline void sweep_lanes(GroupSamples* given, num* column, num* X, Py_ssize_t dim, int rows, unsigned lanes,
                             int second_rows, unsigned second_lanes, bint removing) noexcept nogil:
    # Two sets of samples take turns at each column, so that one works while the other waits for its square root.
    cdef num* second = X + FOLDED_ROWS * dim
    cdef Py_ssize_t height, line, share = (rows + second_rows) * NUM_BYTES
    cdef char* upcoming = given.upcoming
    cdef unsigned failed = 0
    for height in range(dim, 0, -1):
        if upcoming < given.upcoming_stop:
            for line in range(ceil_div(share, CACHE_LINE)):
                prefetch_far(upcoming + line * CACHE_LINE)
            upcoming += share
        failed |= reflect_lanes(column, X, height, rows, lanes, removing, &given.growth)
        if second_rows:
            failed |= reflect_lanes(column, second, height, second_rows, second_lanes, removing, &given.growth)
        column, X, second = column + height, X + FOLDED_ROWS, second + FOLDED_ROWS
    given.upcoming, given.failed, given.live = upcoming, given.failed | failed, given.live & ~failed


cdef inline int rows_to_fold(Py_ssize_t left) noexcept nogil:
    return FOLDED_ROWS if left > FOLDED_ROWS // 2 else FOLDED_ROWS // 2


cdef inline void fold_lanes(const ManyJob* job, GroupSamples* given, num* triangle, num* X,
                            bint removing) noexcept nogil:
    cdef Py_ssize_t first = 0, dim = job.stack.first.dim
    cdef bint in_pairs = not (removing or IS_COMPLEX) and 2 * FOLDED_ROWS * dim * NUM_BYTES <= PAIR_BYTES
    cdef unsigned lanes, second_lanes = 0
    cdef int rows, second_rows
    while first < job.rows and given.live:
        rows, second_rows = rows_to_fold(job.rows - first) if job.rows > 2 else 2, 0
        lanes = load_samples(job, given, X, first, rows, removing)
        first += rows
        if not lanes:
            continue
        if in_pairs and first < job.rows:
            second_rows = rows_to_fold(job.rows - first)
            second_lanes = load_samples(job, given, X + FOLDED_ROWS * dim, first, second_rows, removing)
            first += second_rows
        if second_rows == FOLDED_ROWS:
            sweep_lanes(given, triangle, X, dim, FOLDED_ROWS, lanes, FOLDED_ROWS, second_lanes, removing)
        elif second_rows:
            sweep_lanes(given, triangle, X, dim, FOLDED_ROWS, lanes, FOLDED_ROWS // 2, second_lanes, removing)
        elif rows == FOLDED_ROWS:
            sweep_lanes(given, triangle, X, dim, FOLDED_ROWS, lanes, 0, 0, removing)
        elif job.rows > 2 and FOLDED_ROWS > 4:
            sweep_lanes(given, triangle, X, dim, FOLDED_ROWS // 2, lanes, 0, 0, removing)
        else:
            sweep_lanes(given, triangle, X, dim, 2, lanes, 0, 0, removing)


cdef void fail_without_margin(const ManyJob* job, GroupSamples* given, const num* triangle, num* X) noexcept nogil:
    # After the removals.
    cdef Py_ssize_t i, row, dim = job.stack.first.dim
    cdef unsigned doubtful = given.live & ~bits_of(has_margin(splat(1) / (given.growth * given.growth), dim))
    cdef num* p = X + FOLDED_ROWS * dim
    cdef vec trace = splat(1)
    for row in range(job.rows if doubtful else 0):
        if load_samples(job, given, X, row, 1, True) & doubtful:
            for i in range(dim):
                p[i] = X[i * FOLDED_ROWS]
            forward_lanes(packed_triangle(triangle, dim, True), p)
            trace = trace + squares_by_lane(p, dim)
    given.failed |= doubtful & ~bits_of(has_margin(splat(1) / trace, dim))
    given.live &= ~given.failed


cdef void find_samples(const ManyJob* job, const Group* group, GroupSamples* given) noexcept nogil:
    cdef Py_ssize_t row = 0, size = job.rows * job.stack.first.dim * NUM_BYTES
    find_rows(given.X, job.X.data, &job.X.axes, group.item)
    find_rows(given.weight, job.weight.data, &job.weight.axes, group.item)
    if job.mask.data != NULL:
        find_rows(given.mask, job.mask.data, &job.mask.axes, group.item)
    given.upcoming = given.upcoming_stop = given.X[0] + size
    if job.X.axes.stride[0] * LANES == size and size < PREFETCHED_GROUP_BYTES:
        given.upcoming_stop += size
    given.live = given.failed = given.negative = 0
    while row < job.rows and given.live != group.live:
        given.live |= group.live & row_in_use(job, given, row)
        row += 1


cdef void explain_failures(const ManyJob* job, const Group* group, const GroupSamples* given,
                           unsigned broken) noexcept nogil:
    # NaN or infinity in a sample always reaches a pivot, so only the items that failed have theirs checked.
    cdef Py_ssize_t i, row
    cdef vec probe
    report(job.status, group.item, given.failed, NOT_POSITIVE_DEFINITE)
    report(job.status, group.item, broken, BAD_FACTOR)
    for row in range(job.rows):
        probe = watch(splat(0), gather_one(<char**> given.weight, row * job.weight.row_step))
        for i in range(job.stack.first.dim):
            probe = watch_num(probe, gather_num(<char**> given.X, row * job.X.row_step + i * job.X.step))
        report(job.status, group.item, (given.failed | broken) & row_in_use(job, given, row) & alarmed(probe),
               NOT_FINITE)


cdef void write_group(const ManyJob* job, const Group* group, num* triangle) noexcept nogil:
    # New memory is cleared just before, so it reaches the cache only once.
    cdef const Stack* stack = &job.stack
    cdef Py_ssize_t dim = stack.first.dim, down = stack.first.down, across = stack.first.across
    cdef Matrix f
    cdef int r
    if job.source != NULL:
        if (stack.axes.count == 1 and stack.axes.stride[0] == dim * dim * SCALAR_BYTES
                and min(down, across) == SCALAR_BYTES and max(down, across) == dim * SCALAR_BYTES):
            memset(factor_of(stack, group.item[0]).data, 0, group.used * stack.axes.stride[0])
        else:
            for r in range(group.used):
                f = factor_of(stack, group.item[r])
                clear_above(&f)
    close_group(stack, group, triangle)


cdef void many_lanes(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const ManyJob* job = <ManyJob*> context
    cdef Py_ssize_t i, k, dim = job.stack.first.dim, size = triangular(dim)
    cdef FoldScratch parts = carve_for_folds(&job.stack, &scratch)
    cdef num* X = parts.X
    cdef num* work = parts.work
    cdef num* triangle
    cdef vec fade
    cdef num scale
    cdef unsigned broken
    cdef Group group
    cdef GroupSamples given
    while start < stop:
        consecutive_group(&group, start, stop)
        start += LANES
        find_samples(job, &group, &given)
        if not given.live:
            if job.source != NULL:
                write_group(job, &group, open_group(job.source, &group, NULL, parts.transposed))
            continue
        triangle = open_group(&job.stack if job.source == NULL else job.source, &group, NULL, parts.transposed)
        fade, i = gather_scalars(&job.fade, group.item), 0
        for k in range(dim):
            scale = unphased(triangle[i], fade)
            for i in range(i, i + dim - k):
                work[i] = times(triangle[i], scale)
            i += 1
        # All that adds goes first, so every step on the way to a positive definite result is one too.
        fold_lanes(job, &given, work, X, False)
        broken = given.live & nonfinite_lanes(work, size) if take_suspicion() or given.negative else 0
        given.live &= ~broken
        if given.negative:
            given.growth = splat(1)
            fold_lanes(job, &given, work, X, True)
            broken |= given.live & nonfinite_lanes(work, size) if take_suspicion() else 0
            given.live &= ~broken
            fail_without_margin(job, &given, work, X)
        if rarely(given.failed | broken):
            explain_failures(job, &group, &given, broken)
        for i in range(size):
            replace_num(triangle + i, mask_of(given.live & ~broken), work[i], triangle[i])
        write_group(job, &group, triangle)
