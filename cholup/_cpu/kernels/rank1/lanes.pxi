# Rank-1 changes of many small factors, a lane each.

cdef struct Pass:
    # One sample for each live lane of a group.
    Group group
    Py_ssize_t* sample
    Py_ssize_t indexed_sample[LANES]
    RowUpdate* change
    unsigned changed


cdef struct Cursor:
    Py_ssize_t position
    Py_ssize_t stop
    int width  # the most items in a group
    # With an index: the lanes that have samples left, and those samples' positions.
    unsigned waiting
    Py_ssize_t next[LANES]
    Py_ssize_t end[LANES]


cdef inline void pad_group(Group* group, int used) noexcept nogil:
    cdef int r
    group.used, group.live = used, first_lanes(used)
    for r in range(used, LANES):
        group.item[r] = group.item[0]


cdef inline bint next_masked_group(const UpdateJob* job, Cursor* cursor, Group* group) noexcept nogil:
    cdef Py_ssize_t position = cursor.position, stop = cursor.stop
    cdef unsigned bits
    cdef int r, used = 0
    while position < stop and used < cursor.width:
        bits = lanes_in_use(&job.mask, position, stop)
        if bits == 0:
            position += LANES
        elif job.stack.interleaved or (bits == ALL_LANES and used == 0):
            cursor.position = position + cursor.width
            consecutive_group(group, position, min(cursor.position, stop))
            group.live &= bits
            return True
        else:
            # Any items of a plain array can share a group, so skipped ones cost no lanes.
            for r in range(LANES):
                if used < cursor.width:
                    group.item[used] = position
                    used += bits >> r & 1
                    position += 1
    cursor.position = position
    if used:
        pad_group(group, used)
    return used


cdef bint next_indexed_pass(const UpdateJob* job, Cursor* cursor, Pass* p) noexcept nogil:
    # The samples are sorted by item. Each lane takes one item's run, and each pass the next sample of every run.
    cdef Py_ssize_t item, first, source
    cdef int r, used = 0
    if not cursor.waiting:
        if cursor.position >= cursor.stop:
            return False
        first = sorted_item(&job.runs, cursor.position)
        while cursor.position < cursor.stop and used < cursor.width:
            item = sorted_item(&job.runs, cursor.position)
            if job.stack.interleaved and item // LANES != first // LANES:
                break
            r = item % LANES if job.stack.interleaved else used
            cursor.next[r] = cursor.position
            while cursor.position < cursor.stop and sorted_item(&job.runs, cursor.position) == item:
                cursor.position += 1
            cursor.end[r] = cursor.position
            cursor.waiting |= 1 << r
            used += 1
    p.group.live = cursor.waiting if job.stack.interleaved else 0
    used = 0
    for r in range(LANES):
        if cursor.waiting >> r & 1:
            source = cursor.next[r]
            cursor.next[r] += 1
            if cursor.next[r] == cursor.end[r]:
                cursor.waiting ^= 1 << r
            if job.stack.interleaved:
                used = r
            p.group.item[used] = sorted_item(&job.runs, source)
            p.indexed_sample[used] = sorted_sample(&job.runs, source)
            p.group.live |= 1 << used
            used += 1
    p.group.used = used
    for r in range(LANES):
        if not p.group.live >> r & 1:
            p.group.item[r], p.indexed_sample[r] = p.group.item[used - 1], p.indexed_sample[used - 1]
    return True


cdef int next_passes(const UpdateJob* job, Cursor* cursor, Pass* passes, int limit) noexcept nogil:
    cdef int count = 0
    if job.runs.keys != NULL:
        passes.sample = passes.indexed_sample
        return next_indexed_pass(job, cursor, passes)
    while count < limit and next_masked_group(job, cursor, &passes[count].group):
        passes[count].sample = passes[count].group.item
        count += 1
    return count


cdef inline int groups_to_update(const UpdateJob* job) noexcept nogil:
    return <int> max(1, min(<Py_ssize_t> UPDATE_GROUPS, UPDATE_GROUPS_BYTES // group_bytes(job.stack.first.dim)))


cdef unsigned remove_lanes(Matrix f, const num* x, num* p, vec fade, unsigned lanes) noexcept nogil:
    # Returns the lanes that stay positive definite. That is known before anything is written.
    cdef Rotation rotation
    cdef Py_ssize_t i, k, dim = f.dim
    cdef vec squares = splat(1), probe = splat(0), length
    cdef num* column = <num*> f.data + triangular(dim) - dim
    cdef lanemask removing = mask_of(lanes)
    for k in range(dim):
        p[k] = zeros_outside(removing, divided(x[k], fade))
    forward_lanes(f, p)
    for k in range(dim):
        squares = subtract_square(p[k], squares)
    lanes &= bits_of(has_margin(squares, dim))
    removing = mask_of(lanes)
    squares = choose(removing, squares, splat(1))
    length = root(squares)
    for k in range(dim - 1, -1, -1):
        length = release(&rotation, length, &squares, zeros_outside(removing, p[k]), column[k], fade)
        probe = watch_num(probe, scaled(column[k], fade))
        p[k] = zeros()  # from here on p holds the row that is being taken out
        for i in range(k, dim):
            turn_lanes(&rotation, column + i, p + i, removing)
        if IS_COMPLEX:
            replace_num(column + k, removing, as_num(real_part(column[k])), column[k])
        column -= dim - k
    suspect_unless_finite(choose(removing, probe, splat(0)))
    return lanes


cdef inline void gather_samples(const UpdateJob* job, Pass* p) noexcept nogil:
    cdef char* rows[LANES]
    cdef Py_ssize_t dim = job.stack.first.dim, stride = job.x.axes.stride[0]
    cdef char* first = job.x.data + p.sample[0] * stride
    # Without an index the samples ascend, but for repeats in idle lanes.
    if job.runs.keys == NULL and job.x.axes.count == 1 and p.sample[LANES - 1] - p.sample[0] == LANES - 1:
        rows_from(rows, first, stride)
        if stride == dim * SCALAR_BYTES:
            prefetch_after_group(first, stride)
    else:
        find_rows(rows, job.x.data, &job.x.axes, p.sample)
    gather_line(Line(<char*> p.change.x, NUM_BYTES, 0), rows, 0, job.x.step, dim)


cdef inline unsigned begin_pass(const UpdateJob* job, Pass* p) noexcept nogil:
    # Reads the samples. Returns the lanes that remove weight.
    cdef Py_ssize_t i, dim = job.stack.first.dim
    cdef vec weight = gather_scalars(&job.weight, p.sample)
    cdef vec amplitude, probe
    cdef unsigned live = p.group.live, removing = 0
    gather_samples(job, p)
    probe = watch_all(watch(splat(0), weight), p.change.x, dim)
    if rarely(not bits_of(less(splat(0), weight + probe)) & live == live):  # a branch, so that no lane waits for this
        report(job.status, p.sample, live & alarmed(probe), NOT_FINITE)
        live &= ~alarmed(probe)
        removing = live & bits_of(less(weight, splat(0)))
    p.change.fade = gather_scalars(&job.fade, p.sample)
    p.change.adding, p.changed = mask_of(live & ~removing), live
    if live & bits_of(equal(weight, splat(1))) != ALL_LANES:
        amplitude = root(magnitude(weight))
        for i in range(dim):
            p.change.x[i] = zeros_outside(mask_of(live), scaled(p.change.x[i], amplitude))
    return removing


cdef void remove_in_pass(const UpdateJob* job, Pass* p, unsigned removing, num* spare) noexcept nogil:
    cdef Py_ssize_t dim = job.stack.first.dim
    cdef const RowUpdate* t = p.change
    cdef unsigned failed = removing & ~remove_lanes(t.L, t.x, spare, t.fade, removing)
    if failed:
        report(job.status, p.sample, failed, NOT_POSITIVE_DEFINITE)
        report(job.status, p.sample, failed & nonfinite_lanes(<num*> t.L.data, triangular(dim)), BAD_FACTOR)
        p.changed &= ~failed


cdef inline void begin_cursor(const UpdateJob* job, Cursor* cursor, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    align_to_items(job, &start, &stop, LANES if job.stack.interleaved else 1)
    cursor.position, cursor.stop, cursor.waiting = start, stop, 0
    cursor.width = items_side_by_side(&job.stack, True)


cdef inline void open_stored(const Stack* stack, Pass* p, const Group* upcoming) noexcept nogil:
    # Rotating this pass prefetches the group that will take its place.
    p.change.L = packed_triangle(stored_triangle(stack, &p.group), stack.first.dim, True)
    if group_bytes(stack.first.dim) > UPDATE_GROUPS_BYTES:
        p.change.L.ahead = max(<Py_ssize_t> LARGE_GROUP_AHEAD, 2 * stack.first.dim * NUM_BYTES)  # a pair of columns
    elif upcoming != NULL:
        p.change.L.ahead = <char*> stored_triangle(stack, upcoming) - p.change.L.data


cdef inline Py_ssize_t update_interleaved_scratch(const UpdateJob* job) noexcept nogil:
    return (groups_to_update(job) + 1) * job.stack.first.dim * NUM_BYTES


cdef void update_interleaved(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    # Interleaved factors.
    cdef const UpdateJob* job = <UpdateJob*> context
    cdef Pass slots[2 * UPDATE_GROUPS]
    cdef RowUpdate groups[UPDATE_GROUPS]
    cdef Pass* passes = slots
    cdef Pass* upcoming = slots + UPDATE_GROUPS
    cdef Py_ssize_t dim = job.stack.first.dim
    cdef num* vectors = <num*> scratch
    cdef unsigned adding, always, removing
    cdef bint fades = not (is_shared(&job.fade) and get(job.fade.data) == 1)
    cdef Cursor cursor
    begin_cursor(job, &cursor, start, stop)
    cdef int g, upcoming_count, limit = groups_to_update(job), count = next_passes(job, &cursor, passes, limit)
    while count:
        upcoming_count = next_passes(job, &cursor, upcoming, limit)
        adding, always = 0, ALL_LANES
        for g in range(count):
            passes[g].change, groups[g].x = &groups[g], vectors + (g + 1) * dim
            open_stored(&job.stack, &passes[g], &upcoming[g].group if g < upcoming_count else NULL)
            removing = begin_pass(job, &passes[g])
            if removing:
                remove_in_pass(job, &passes[g], removing, vectors)
            adding, always = adding | passes[g].changed & ~removing, always & passes[g].changed & ~removing
        if IS_COMPLEX:  # its arithmetic hides the cost of the general case
            add_to_groups(groups, count if adding else 0, dim, True, False)
        elif always == ALL_LANES and fades:
            add_to_groups(groups, count, dim, True, True)
        elif always == ALL_LANES:
            add_to_groups(groups, count, dim, False, True)
        elif adding and fades:
            add_to_groups(groups, count, dim, True, False)
        elif adding:
            add_to_groups(groups, count, dim, False, False)
        for g in range(count if take_suspicion() else 0):
            report(job.status, passes[g].sample,
                   passes[g].changed & nonfinite_lanes(<num*> groups[g].L.data, triangular(dim)), BAD_FACTOR)
        passes, upcoming, count = upcoming, passes, upcoming_count


cdef inline void repeat_a_lane(Pass* p, char** origins, Py_ssize_t dim) noexcept nogil:
    # The lanes that add no weight become copies of one that does.
    cdef lane_number source[LANES]
    cdef unsigned adding = bits_of(p.change.adding)
    cdef int r, model = 0
    cdef Py_ssize_t i
    while not adding >> model & 1:
        model += 1
    for r in range(LANES):
        source[r] = r if adding >> r & 1 else model
        origins[r] = origins[source[r]]
    p.change.fade = permute(p.change.fade, source)
    for i in range(dim):
        p.change.x[i] = permute_num(p.change.x[i], source)


cdef struct GroupScratch:
    num* x
    num* spare  # a Rotation for each column
    num* triangle


cdef inline GroupScratch carve_for_groups(Py_ssize_t dim, char** free) noexcept nogil:
    cdef GroupScratch parts
    parts.x = <num*> carve(free, dim * NUM_BYTES)
    parts.spare = <num*> carve(free, dim * sizeof(Rotation))
    parts.triangle = <num*> carve(free, group_bytes(dim))
    return parts


cdef inline Py_ssize_t update_groups_scratch(const UpdateJob* job) noexcept nogil:
    cdef char* end = NULL
    carve_for_groups(job.stack.first.dim, &end)
    return <Py_ssize_t> end


cdef void update_groups(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    # Any other factors. Removing weight takes two sweeps, so it works on a transposed copy.
    cdef const UpdateJob* job = <UpdateJob*> context
    cdef const Stack* stack = &job.stack
    cdef RowUpdate change
    cdef Pass passes[2]
    cdef Pass* p = passes
    cdef Pass* upcoming = passes + 1
    cdef char* origins[LANES]
    cdef char* upcoming_origins[LANES]
    cdef Py_ssize_t dim = stack.first.dim, stride = stack.axes.stride[0]
    cdef bint tiny = stack.axes.count == 1 and 0 < stride <= TINY_FACTOR_BYTES
    cdef GroupScratch parts = carve_for_groups(dim, &scratch)
    cdef num* spare = parts.spare
    cdef num* triangle = parts.triangle
    cdef unsigned removing
    cdef bint follows, gapless
    cdef Prefetcher prefetcher
    cdef Patch whole = patch_of(&stack.first, 0, dim)
    cdef Cursor cursor
    begin_cursor(job, &cursor, start, stop)
    cdef Renewal renewal
    cdef Py_ssize_t shift = 0, reached
    begin_renewal(&renewal, job.source, stack, start, triangle)
    cdef bint more = next_passes(job, &cursor, p, 1)
    while more:
        more = next_passes(job, &cursor, upcoming, 1)
        prefetcher.pace = 0
        if tiny and p.group.item[LANES - 1] - p.group.item[0] == LANES - 1:
            prefetch_after_group(stack.first.data + renewal.shift + p.group.item[0] * stride, stride)
        elif more:
            find_rows(upcoming_origins, stack.first.data + renewal.shift, &stack.axes, upcoming.group.item)
            begin_prefetch(&prefetcher, whole, upcoming_origins, upcoming.group.used, transposes_in(dim))
        p.change, change.x = &change, parts.x
        removing = begin_pass(job, p)
        if job.source != NULL:  # a group with no gaps, that only adds weight, needs no copy first
            reached = p.group.item[p.group.used - 1] + 1
            gapless = reached - renewal.done == p.group.used and bits_of(change.adding) == first_lanes(p.group.used)
            shift = renewal.shift if gapless else 0
            if shift:
                clear_before(&renewal, reached)
            renew_before(&renewal, reached)
        if removing:
            # Only a single run of memory can be prefetched at a fixed distance.
            follows = prefetcher.pace and prefetcher.count == prefetcher.runs_left == 0
            open_group(stack, &p.group, &upcoming.group if follows else NULL, triangle)
            change.L = packed_triangle(triangle, dim, True)
            change.L.ahead = prefetcher.at - <char*> triangle if follows else 0
            remove_in_pass(job, p, removing, spare)
            close_group(stack, &p.group, triangle)
        if bits_of(change.adding):
            find_rows(origins, stack.first.data, &stack.axes, p.group.item)
            if bits_of(change.adding) != ALL_LANES:
                repeat_a_lane(p, origins, dim)
            add_transposing(&stack.first, origins, p.group.used, shift, change.x, &change.fade, <Rotation*> spare,
                            &prefetcher)
        if take_suspicion():
            open_group(stack, &p.group, NULL, triangle)
            report(job.status, p.sample, p.changed & nonfinite_lanes(triangle, triangular(dim)), BAD_FACTOR)
        p, upcoming = upcoming, p
    renew_before(&renewal, stop)
