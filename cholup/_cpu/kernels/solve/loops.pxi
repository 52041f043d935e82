# The three ways to solve: the lanes run over items, over right-hand sides, or within one factor.

cdef struct Slice:
    # The lanes run over items, at one right-hand side, or over right-hand sides, at one item.
    Group group
    Py_ssize_t fixed
    bint over_items


cdef inline void slice_rows(char** rows, const Sides* sides, const Slice* s) noexcept nogil:
    if s.over_items:
        find_rows(rows, sides.data + offset(&sides.by_side, s.fixed), &sides.by_item, s.group.item)
    else:
        find_rows(rows, sides.data + offset(&sides.by_item, s.fixed), &sides.by_side, s.group.item)


cdef struct Verdict:
    unsigned not_finite
    unsigned singular
    unsigned broken


cdef inline int status_of(const Verdict* verdict, int r) noexcept nogil:
    if verdict.not_finite >> r & 1:
        return NOT_FINITE
    return SINGULAR if verdict.singular >> r & 1 else BAD_FACTOR if verdict.broken >> r & 1 else OK


cdef inline Verdict judge_pivots(const SolveJob* job, const Matrix* f, bint interleaved, num* scratch) noexcept nogil:
    # An infinite pivot would only give zeros, so it has to be looked for.
    cdef vec probe = splat(0)
    cdef num pivot
    cdef unsigned singular = 0
    cdef Line diagonal = Line(f.data, f.down + f.across - f.shrink, f.shrink)
    cdef Py_ssize_t _
    for _ in range(0 if job.multiplies else f.dim):
        pivot = advance(&diagonal)[0] if interleaved else spread_element(f, <char*> advance(&diagonal))
        probe, singular = watch_num(probe, pivot), singular | bits_of(equal(rough_size(pivot), splat(0)))
    if job.stack.rounding and not job.multiplies:
        if interleaved or f.down != SCALAR_BYTES:
            singular |= lost_pivots_by_rows(f[0], job.stack.rounding, interleaved)
        elif has_lost_pivot(f, job.stack.rounding, <vec*> scratch):
            singular = ALL_LANES
    return Verdict(0, singular, alarmed(probe))


cdef inline unsigned nonfinite_strided(const num* x, Py_ssize_t gap, Py_ssize_t dim) noexcept nogil:
    cdef vec probe = splat(0)
    cdef Py_ssize_t i
    for i in range(dim):
        probe = watch_num(probe, x[i * gap])
    return alarmed(probe)


cdef unsigned read_slice(const SolveJob* job, const Slice* s, num* x, Py_ssize_t gap) noexcept nogil:
    # Returns the lanes that are not finite.
    cdef char* rows[LANES]
    slice_rows(rows, &job.b, s)
    gather_line(Line(<char*> x, gap * NUM_BYTES, 0), rows, 0, job.b.step, job.stack.first.dim)
    return nonfinite_strided(x, gap, job.stack.first.dim)


cdef void write_slice(const SolveJob* job, const Slice* s, num* x, Py_ssize_t gap, Verdict verdict) noexcept nogil:
    cdef char* rows[LANES]
    cdef Py_ssize_t i, size = job.stack.first.dim
    cdef vec squares = splat(0)
    cdef num total
    cdef unsigned failed
    cdef int r
    if job.squared:
        for i in range(size):
            squares = add_square(x[i * gap], squares)
        total, x, size = as_num(squares), &total, 1
    verdict.broken |= nonfinite_strided(x, gap, size)
    failed = s.group.live & (verdict.not_finite | verdict.singular | verdict.broken)
    if rarely(failed != 0):
        slice_rows(rows, &job.status, s)
        for r in range(s.group.used):
            rows[r][0] = status_of(&verdict, r)
        for i in range(size):
            x[i * gap] = choose_num(mask_of(failed), splat_num(scalar_from(NAN, NAN)), x[i * gap])
    slice_rows(rows, &job.out, s)
    if s.group.used == LANES:
        scatter_line(Line(<char*> x, gap * NUM_BYTES, 0), rows, 0, job.out.step, size, LANES)
    else:
        scatter_line(Line(<char*> x, gap * NUM_BYTES, 0), rows, 0, job.out.step, size, s.group.used)


cdef inline int groups_to_solve(const Stack* stack) noexcept nogil:
    return <int> max(1, min(<Py_ssize_t> SOLVE_GROUPS, SOLVE_GROUPS_BYTES // group_bytes(stack.first.dim)))


cdef inline num* carve_system(const SolveJob* job, num** x, char** free) noexcept nogil:
    # A group's right-hand side. Returns the room for its triangle, unless that is stored as one.
    cdef Py_ssize_t dim = job.stack.first.dim
    x[0] = <num*> carve(free, dim * NUM_BYTES)
    return <num*> carve(free, 0 if job.stack.interleaved and job.chosen == NULL else group_bytes(dim))


cdef inline Py_ssize_t system_bytes(const SolveJob* job) noexcept nogil:
    cdef char* end = NULL
    cdef num* x
    carve_system(job, &x, &end)
    return <Py_ssize_t> end


cdef inline Matrix factor_to_solve(const SolveJob* job, Py_ssize_t item) noexcept nogil:
    return factor_of(&job.stack, item if job.chosen == NULL else job.chosen[item])


cdef num* gather_chosen(const SolveJob* job, const Group* group, num* triangle) noexcept nogil:
    cdef Py_ssize_t i, count = triangular(job.stack.first.dim) * PARTS
    cdef char* rows[LANES]
    cdef int r
    for r in range(LANES):
        rows[r] = factor_to_solve(job, group.item[r]).data
    if not job.stack.interleaved:
        gather_vector(<vec*> triangle, rows, count)
    for i in range(count if job.stack.interleaved else 0):
        (<vec*> triangle)[i] = gather_one(rows, i * VECTOR_BYTES)
    return triangle


cdef void solve_across_items(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    # A position is a group and a right-hand side. A few groups go through the sides together.
    cdef const SolveJob* job = <SolveJob*> context
    cdef const Stack* stack = &job.stack
    cdef Py_ssize_t dim = stack.first.dim
    cdef Py_ssize_t side, first_side, sides, first
    cdef Matrix triangles[SOLVE_GROUPS]
    cdef num* vectors[SOLVE_GROUPS]
    cdef num* room
    cdef char* free
    cdef Lookahead ahead
    cdef Verdict verdicts[SOLVE_GROUPS]
    cdef Slice slices[SOLVE_GROUPS]
    cdef int g, count, limit = groups_to_solve(stack)
    first, first_side = start // job.sides * LANES, start % job.sides
    while start < stop:
        sides = min(job.sides - first_side, stop - start)
        count, free = 1, scratch
        while count < limit and sides == job.sides and start + (count + 1) * sides <= stop:
            count += 1
        for g in range(count):
            slices[g].over_items, room = True, carve_system(job, &vectors[g], &free)
            consecutive_group(&slices[g].group, first + g * LANES, stack.batch.size)
            triangles[g] = packed_triangle(open_group(stack, &slices[g].group, NULL, room) if job.chosen == NULL
                                           else gather_chosen(job, &slices[g].group, room), dim, True)
            verdicts[g] = judge_pivots(job, &triangles[g], True, NULL)
        for side in range(first_side, first_side + sides):
            for g in range(count):
                slices[g].fixed = side
                verdicts[g].not_finite = read_slice(job, &slices[g], vectors[g], 1)
            ahead = Lookahead(triangles[0].data, 0)
            if stack.interleaved and job.chosen == NULL and side == first_side:
                ahead.upcoming += count * stack.axes.stride[0]
                ahead.pace = NUM_BYTES >> (job.forward and job.backward)
            if job.multiplies:
                multiply_groups(triangles, vectors, count, ahead, job.backward)
            else:
                if job.forward:
                    ahead = forward_groups(triangles, vectors, count, ahead)
                if job.backward:
                    backward_groups(triangles, vectors, count, ahead)
            for g in range(count):
                write_slice(job, &slices[g], vectors[g], 1, verdicts[g])
        start, first, first_side = start + count * sides, first + count * LANES, 0


cdef void solve_across_sides(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    # A position is an item and SIDE_VECTORS vectors of right-hand sides.
    cdef const SolveJob* job = <SolveJob*> context
    cdef Py_ssize_t position, item, first, per_item = ceil_div(job.sides, SIDE_VECTORS * LANES)
    cdef Slice slices[SIDE_VECTORS]
    cdef unsigned not_finite[SIDE_VECTORS]
    cdef num* x = <num*> scratch
    cdef Verdict verdict = Verdict(0, 0, 0)
    cdef Matrix f
    cdef int v, width
    for position in range(start, stop):
        item, first = position // per_item, position % per_item * SIDE_VECTORS * LANES
        f, width = factor_to_solve(job, item), <int> min(ceil_div(job.sides - first, LANES), <Py_ssize_t> SIDE_VECTORS)
        if position == start or first == 0:
            verdict = judge_pivots(job, &f, False, x)
        for v in range(width):
            slices[v].over_items, slices[v].fixed = False, item
            consecutive_group(&slices[v].group, first + v * LANES, job.sides)
            not_finite[v] = read_slice(job, &slices[v], x + v, SIDE_VECTORS)
        if job.multiplies:
            multiply_sides(&f, x, width, job.backward)
        else:
            if job.forward:
                substitute_sides(&f, x, width, False)
            if job.backward:
                substitute_sides(&f, x, width, True)
        for v in range(width):
            verdict.not_finite = not_finite[v]
            write_slice(job, &slices[v], x + v, SIDE_VECTORS, verdict)


cdef inline char* entry_of(const Sides* sides, Py_ssize_t item, Py_ssize_t side) noexcept nogil:
    return sides.data + offset(&sides.by_item, item) + offset(&sides.by_side, side)


cdef void solve_within(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    # A position is an item and a right-hand side.
    cdef const SolveJob* job = <SolveJob*> context
    cdef Py_ssize_t position, item, side, i, dim = job.stack.first.dim, blocks = blocks_in(dim)
    cdef num* x = <num*> scratch
    cdef Verdict verdict, pivots = Verdict(0, 0, 0)
    cdef char* out
    cdef Matrix f
    cdef int status
    for position in range(start, stop):
        item, side = position // job.sides, position % job.sides
        f, out = factor_to_solve(job, item), entry_of(&job.out, item, side)
        look_ahead(&f, factor_to_solve(job, min(item + 1, job.stack.batch.size - 1)).data)
        if position == start or side == 0:
            pivots = judge_pivots(job, &f, False, x)
        load_vector(x, entry_of(&job.b, item, side), job.b.step, dim)
        verdict = pivots
        verdict.not_finite = nonfinite_lanes(x, blocks) != 0
        if job.forward and not job.multiplies:
            forward_tiles(&f, x)
        if job.multiplies:
            multiply_within(&f, x, job.backward)
        elif job.backward and rows_first(&f):
            backward_by_rows(&f, x)
        elif job.backward:
            backward_by_columns(&f, x)
        if job.squared:
            x[0] = as_num(splat(lane_sum(squares_by_lane(x, blocks))))
        verdict.broken |= nonfinite_lanes(x, 1 if job.squared else blocks) != 0
        status = status_of(&verdict, 0)
        entry_of(&job.status, item, side)[0] = status
        for i in range(1 if job.squared else dim):
            put_scalar(out + i * job.out.step, scalar_from(NAN, NAN) if status else entry_in(x, i))
