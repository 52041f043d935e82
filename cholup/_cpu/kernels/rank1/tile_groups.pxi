# Rank-1 changes of few or large factors. Finding a rotation is slow, and takes one lane, so the members of a group
# find theirs together. A round takes a block of rows up to the diagonal, or as many columns from there down.

cdef enum:
    MEMBER_VECTORS = 5  # of scratch for each block: x, and after it the four parts of the rotations


cdef inline int members_at_once(const UpdateJob* job) noexcept nogil:
    cdef Py_ssize_t round_bytes = (job.stack.first.dim + 1) * NUM_BYTES
    cdef Py_ssize_t width = items_side_by_side(&job.stack, access_of(&job.stack.first) == BY_COLUMNS)
    return <int> max(1, min(width, ROUND_BYTES // round_bytes, job.count))


cdef inline Py_ssize_t update_tiles_scratch(const UpdateJob* job) noexcept nogil:
    return members_at_once(job) * MEMBER_VECTORS * blocks_in(job.stack.first.dim) * NUM_BYTES


cdef void absorb_blocks(const Member* members, int count, Py_ssize_t block) noexcept nogil:
    # The members' diagonal blocks are a group of small factors.
    cdef char* origins[LANES]
    cdef char* vectors[LANES]
    cdef char* tables[LANES]
    cdef real fades[LANES]
    cdef num x[LANES]
    cdef Rotation rotations[LANES]
    cdef Matrix f = members.f
    cdef Py_ssize_t first = block * LANES, origin = element(&f, first, first) - f.data
    cdef const Member* member
    cdef int r
    for r in range(LANES):
        member = members + min(r, count - 1)
        origins[r], fades[r] = member.f.data + origin, member.fade
        vectors[r], tables[r] = <char*> (member.turns.x + block), <char*> member.turns.rotations
    cdef vec fade = load(fades)
    f.dim, f.across = min(f.dim - first, <Py_ssize_t> LANES), f.across - f.shrink * first
    for r in range(TILES_PER_BLOCK):
        load_across(x + r * TILE_WIDTH, vectors, r * TILE_WIDTH, TILE_WIDTH)
    add_transposing(&f, origins, count, 0, x, &fade, rotations, members.turns.prefetcher)
    scatter_line(Line(<char*> rotations, NUM_BYTES, 0), tables, 4 * first * SCALAR_BYTES, SCALAR_BYTES, 4 * f.dim,
                 count)


cdef void prefetch_next_round(char** origins, const Member* members, int count, const Member* upcoming,
                              int upcoming_count, Py_ssize_t block, Py_ssize_t calls) noexcept nogil:
    cdef Prefetcher* prefetcher = members.turns.prefetcher
    cdef Matrix f = members.f
    cdef Py_ssize_t shift = members.turns.shift
    cdef int g
    block += 1
    if block == blocks_in(f.dim):
        members, count, block = upcoming, upcoming_count, 0
    for g in range(count):
        origins[g] = members[g].f.data + shift
    begin_prefetch(prefetcher, patch_of(&f, block * LANES, min((block + 1) * LANES, f.dim)), origins, count, calls)


cdef void add_tiles(const Member* members, int count, const Member* upcoming, int upcoming_count) noexcept nogil:
    cdef Py_ssize_t block, t, blocks = blocks_in(members.f.dim)
    cdef bint by_rows = rows_first(&members.f)
    cdef char* next_origins[LANES]
    cdef int g
    for block in range(blocks):
        if count > 1:
            prefetch_next_round(next_origins, members, count, upcoming, upcoming_count, block,
                                transposes_in(LANES) + count * block * TILES_PER_BLOCK)
        for g in range(count if by_rows else 0):
            turn_along(&members[g].turns, &members[g].f, block)
        if count > 1:
            absorb_blocks(members, count, block)
        for g in range(count):
            for t in range(block * TILES_PER_BLOCK, tiles_in_block(&members.f, block)):
                if count == 1:
                    absorb_tile(members, block, t * TILE_WIDTH, 0)
                if not by_rows:
                    turn_down(&members[g].turns, &members[g].f, block + 1, blocks, t * TILE_WIDTH)


cdef struct ColumnGroup:
    # A group whose columns are contiguous. Lanes with no member repeat the last.
    Matrix f
    int count
    char* origins[LANES]
    # If a member's real columns are aligned alike, its x is moved to match, so that both are taken in aligned vectors.
    char* vectors[LANES]
    vec fade
    Rotation rotations[TURNED_COLUMNS]


cdef inline void absorb_columns(ColumnGroup* group, Py_ssize_t k) noexcept nogil:
    # The triangle where a few columns from k on meet the diagonal.
    cdef num x[TILE_WIDTH]
    cdef Py_ssize_t size = group.f.dim - k
    cdef Place p
    cdef int j
    load_across(x, group.vectors, k, TURNED_COLUMNS)
    for j in range(TURNED_COLUMNS):
        p = Place(&group.origins[0], group.count, element(&group.f, k + j, k + j) - group.f.data, 0, SCALAR_BYTES,
                  &group.rotations[j], &x[j], group.fade)
        if size >= TURNED_COLUMNS:
            turn_values(&p, TURNED_COLUMNS - j, True, False, CONTIGUOUS)
        elif j < size:
            turn_up_to(&p, min(size - j, <Py_ssize_t> TURNED_COLUMNS - 1), True, False, CONTIGUOUS)


cdef inline void turn_below(const ColumnGroup* group, int g, const Py_ssize_t* starts, size_t first) noexcept nogil:
    # Member g's rows from `first` on, in the columns at `starts`.
    cdef size_t block, shift = <size_t> group.vectors[g] % VECTOR_BYTES // REAL_BYTES, stop = group.f.dim + shift
    cdef num* x = <num*> (group.vectors[g] - shift * REAL_BYTES)
    cdef const Rotation* found
    cdef Rotation rotations[TURNED_COLUMNS]
    cdef char* columns[TURNED_COLUMNS]
    cdef int j
    for j in range(TURNED_COLUMNS):
        found = &group.rotations[j]
        columns[j] = group.origins[g] + starts[j] - shift * REAL_BYTES
        rotations[j] = Rotation(lane_of(&found.keep, g), lane_of(&found.take, g), lane_of(&found.hold, g),
                                lane_of(&found.give, g))
    first += shift
    if first % LANES:
        block = first // LANES
        turn_block(rotations, columns, block, x, first_lanes(stop - block * LANES) & ALL_LANES << first % LANES, 0)
    block = (first + LANES - 1) // LANES
    while block < stop // LANES:
        turn_block(rotations, columns, block, x, ALL_LANES, 0)
        block += 1
    if block * LANES < stop:
        turn_block(rotations, columns, block, x, first_lanes(stop % LANES), 0)


cdef void add_columns(const Member* members, int count, const Member* upcoming, int upcoming_count) noexcept nogil:
    cdef ColumnGroup group
    cdef char* next_origins[LANES]
    cdef real fades[LANES]
    cdef Py_ssize_t starts[TURNED_COLUMNS]
    cdef Py_ssize_t k = 0, dim = members.f.dim
    cdef bint aligned_alike = not IS_COMPLEX and members.f.shrink == 0 and members.f.across % VECTOR_BYTES == 0
    cdef const Member* member
    cdef int g, j
    for g in range(LANES):
        member = members + min(g, count - 1)
        group.origins[g], group.vectors[g], fades[g] = member.f.data, <char*> member.turns.x, member.fade
        if aligned_alike:  # into the table of rotations, which is not needed here
            group.vectors[g] += <size_t> member.f.data & (VECTOR_BYTES - REAL_BYTES)
            if g < count:
                memmove(group.vectors[g], member.turns.x, dim * REAL_BYTES)
    group.f, group.count, group.fade = members.f, count, load(fades)
    while k < dim:
        if k % LANES == 0:
            prefetch_next_round(next_origins, members, count, upcoming, upcoming_count, k // LANES,
                                count * LANES // TURNED_COLUMNS)
        absorb_columns(&group, k)
        for j in range(TURNED_COLUMNS):
            starts[j] = element(&group.f, 0, k + j) - group.f.data
        k += TURNED_COLUMNS
        for g in range(count):
            prefetch_next(members.turns.prefetcher, 1)
            if k < dim:
                turn_below(&group, g, starts, k)


cdef bint begin_member(const UpdateJob* job, Member* member, num* scratch, Prefetcher* prefetcher,
                       Renewal* renewal) noexcept nogil:
    # Reads the sample. Returns whether it adds weight; if not, the item is finished here.
    cdef const Matrix* f = &member.f
    cdef Py_ssize_t block, blocks = blocks_in(f.dim)
    cdef real weight = get(address(&job.weight, member.sample))
    cdef vec amplitude = root(magnitude(splat(weight)))
    cdef signed char* status = job.status + member.sample
    member.turns = Turns(<scalar*> (scratch + blocks), scratch, prefetcher, renewal.shift if rows_first(f) else 0)
    member.fade = get(address(&job.fade, member.sample))
    load_vector(scratch, address(&job.x, member.sample), job.x.step, f.dim)
    cdef bint finite = isfinite(weight) and not nonfinite_lanes(scratch, blocks)
    if member.turns.shift and finite and weight >= 0:  # `turn_along` fills this item
        renew_before(renewal, member.sample)
        renewal.done += 1
    renew_before(renewal, member.sample + 1)
    if not finite:
        status[0] = NOT_FINITE
        return False
    for block in range(blocks):
        scratch[block] = scaled(scratch[block], amplitude)
    if weight >= 0:
        return True
    if not remove_tiles(f, member.turns, splat(member.fade)):
        status[0] = NOT_POSITIVE_DEFINITE if factor_is_finite(f) else BAD_FACTOR
    elif take_suspicion() and not factor_is_finite(f):
        status[0] = BAD_FACTOR
    return False


cdef int next_members(const UpdateJob* job, Py_ssize_t* position, Py_ssize_t stop, Member* members) noexcept nogil:
    cdef Py_ssize_t item, sample, previous = -1
    cdef int count = 0, limit = members_at_once(job)
    while position[0] < stop and count < limit:
        item = sample = position[0]
        if job.runs.keys != NULL:
            item, sample = sorted_item(&job.runs, item), sorted_sample(&job.runs, item)
        if item == previous:
            break
        if in_use(&job.mask, sample):
            members[count].f, members[count].sample = factor_of(&job.stack, item), sample
            count, previous = count + 1, item
        position[0] += 1
    return count


cdef void update_tiles(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const UpdateJob* job = <UpdateJob*> context
    cdef Member members[LANES]
    cdef Member upcoming[LANES]
    cdef Py_ssize_t blocks = blocks_in(job.stack.first.dim)
    cdef int g, count, present, adding
    cdef Prefetcher prefetcher
    cdef Renewal renewal
    align_to_items(job, &start, &stop, 1)
    begin_renewal(&renewal, job.source, &job.stack, start, NULL)
    count = next_members(job, &start, stop, upcoming)
    while count:
        memcpy(members, upcoming, count * sizeof(Member))
        present, adding, count = count, 0, next_members(job, &start, stop, upcoming)
        for g in range(present):
            members[adding] = members[g]
            look_ahead(&members[adding].f, (upcoming[g] if g < count else members[g]).f.data)
            adding += begin_member(job, &members[adding], <num*> scratch + adding * MEMBER_VECTORS * blocks,
                                   &prefetcher, &renewal)
        for g in range(adding if adding > 1 else 0):
            members[g].f.ahead = 0  # the Prefetcher does that instead
        begin_prefetch(&prefetcher, Patch(0, 0, 0, 0), NULL, 0, 1)
        if adding == 1 and not rows_first(&job.stack.first) and exceeds_cache(&job.stack.first):
            add_long_columns(members)
        elif adding > 1 and access_of(&job.stack.first) == BY_COLUMNS:
            add_columns(members, adding, upcoming, count)
        elif adding:
            add_tiles(members, adding, upcoming, count)
        for g in range(adding if take_suspicion() else 0):
            if not factor_is_finite(&members[g].f):
                job.status[members[g].sample] = BAD_FACTOR
    renew_before(&renewal, stop)
