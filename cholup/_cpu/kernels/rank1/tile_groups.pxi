# Rank-1 changes of few or large factors. Finding a rotation is slow, and takes one lane, so a squad of factors finds
# theirs together. A round takes a block of rows up to the diagonal, or as many columns from there down.

cdef enum:
    MEMBER_VECTORS = 5  # of scratch for each block: x, and after it the four parts of the rotations


cdef inline int squad_size(const UpdateJob* job) noexcept nogil:
    cdef Py_ssize_t strip = (job.stack.first.dim + 1) * VECTOR_BYTES
    cdef Py_ssize_t width = items_side_by_side(&job.stack, access_of(&job.stack.first) == BY_COLUMNS)
    return <int> max(1, min(width, SQUAD_BYTES // strip, job.count))


cdef inline Py_ssize_t update_tiles_scratch(const UpdateJob* job) noexcept nogil:
    return squad_size(job) * MEMBER_VECTORS * blocks_in(job.stack.first.dim) * VECTOR_BYTES


cdef void absorb_blocks(const Member* squad, int count, Py_ssize_t block) noexcept nogil:
    # The members' diagonal blocks are a group of small factors.
    cdef char* corners[LANES]
    cdef char* vectors[LANES]
    cdef char* tables[LANES]
    cdef real fades[LANES]
    cdef vec x[LANES]
    cdef Rotation rotations[LANES]
    cdef Factor f = squad.f
    cdef Py_ssize_t first = block * LANES, corner = element(&f, first, first) - f.data
    cdef const Member* member
    cdef int r
    for r in range(LANES):
        member = squad + min(r, count - 1)
        corners[r], fades[r] = member.f.data + corner, member.fade
        vectors[r], tables[r] = <char*> (member.turns.x + block), <char*> member.turns.rotations
    cdef vec fade = load(fades)
    f.dim, f.across = min(f.dim - first, <Py_ssize_t> LANES), f.across - f.shrink * first
    gather_line(Line(<char*> x, VECTOR_BYTES, 0), vectors, 0, REAL_BYTES, LANES)
    add_pieces(&f, corners, count, x, &fade, rotations, squad.turns.stream)
    scatter_line(Line(<char*> rotations, VECTOR_BYTES, 0), tables, 4 * first * REAL_BYTES, REAL_BYTES, 4 * f.dim, count)


cdef void stream_next_round(char** corners, const Member* squad, int count, const Member* upcoming, int upcoming_count,
                            Py_ssize_t block, Py_ssize_t steps) noexcept nogil:
    cdef Stream* stream = squad.turns.stream
    cdef Factor f = squad.f
    cdef int g
    block += 1
    if block == blocks_in(f.dim):
        squad, count, block = upcoming, upcoming_count, 0
    for g in range(count):
        corners[g] = squad[g].f.data
    begin_stream(stream, patch_of(&f, block * LANES, min((block + 1) * LANES, f.dim)), corners, count, steps)


cdef void add_tiles(const Member* squad, int count, const Member* upcoming, int upcoming_count) noexcept nogil:
    cdef Py_ssize_t block, t, blocks = blocks_in(squad.f.dim)
    cdef bint by_rows = rows_first(&squad.f)
    cdef char* streamed[LANES]
    cdef int g
    for block in range(blocks):
        if count > 1:
            stream_next_round(streamed, squad, count, upcoming, upcoming_count, block,
                              pieces_in(LANES) + count * block * TILES_PER_BLOCK)
        for g in range(count if by_rows else 0):
            turn_along(&squad[g].turns, &squad[g].f, block)
        if count > 1:
            absorb_blocks(squad, count, block)
        for g in range(count):
            for t in range(block * TILES_PER_BLOCK, tiles_in_block(&squad.f, block)):
                if count == 1:
                    absorb_tile(squad, block, t * PIECE, 0)
                if not by_rows:
                    turn_down(&squad[g].turns, &squad[g].f, block + 1, blocks, t * PIECE)


cdef struct Columns:
    # A squad whose columns are contiguous. Lanes with no member repeat the last.
    Factor f
    int count
    char* corners[LANES]
    # If a member's columns are all aligned alike, its x is moved to match, so that both are taken in aligned vectors.
    char* vectors[LANES]
    vec fade
    Rotation rotations[COLUMNS]


cdef inline void absorb_columns(Columns* squad, Py_ssize_t k) noexcept nogil:
    # The triangle where a few columns from k on meet the diagonal.
    cdef vec x[PIECE]
    cdef Py_ssize_t size = squad.f.dim - k
    cdef Pieces p
    cdef int j
    gather_pieces(x, in_memory(squad.vectors), k * REAL_BYTES, LANES, COLUMNS, 0)
    for j in range(COLUMNS):
        p = Pieces(&squad.corners[0], squad.count, element(&squad.f, k + j, k + j) - squad.f.data, REAL_BYTES,
                   &squad.rotations[j], &x[j], squad.fade)
        if size >= COLUMNS:
            turn_piece(&p, COLUMNS - j, True, False, CONTIGUOUS)
        elif j < size:
            turn_last_piece(&p, min(size - j, <Py_ssize_t> COLUMNS - 1), True, False, CONTIGUOUS)


cdef inline void turn_below(const Columns* squad, int g, const Py_ssize_t* starts, size_t first) noexcept nogil:
    # Member g's rows from `first` on, in the columns at `starts`.
    cdef size_t block, shift = <size_t> squad.vectors[g] % VECTOR_BYTES // REAL_BYTES, stop = squad.f.dim + shift
    cdef vec* x = <vec*> (squad.vectors[g] - shift * REAL_BYTES)
    cdef const Rotation* found
    cdef Rotation rotations[COLUMNS]
    cdef char* columns[COLUMNS]
    cdef int j
    for j in range(COLUMNS):
        found = &squad.rotations[j]
        columns[j] = squad.corners[g] + starts[j] - shift * REAL_BYTES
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
    cdef Columns squad
    cdef char* streamed[LANES]
    cdef real fades[LANES]
    cdef Py_ssize_t starts[COLUMNS]
    cdef Py_ssize_t k = 0, dim = members.f.dim
    cdef bint aligned_alike = members.f.shrink == 0 and members.f.across % VECTOR_BYTES == 0
    cdef const Member* member
    cdef int g, j
    for g in range(LANES):
        member = members + min(g, count - 1)
        squad.corners[g], squad.vectors[g], fades[g] = member.f.data, <char*> member.turns.x, member.fade
        if aligned_alike:  # into the table of rotations, which is not needed here
            squad.vectors[g] += <size_t> member.f.data & (VECTOR_BYTES - REAL_BYTES)
            if g < count:
                memmove(squad.vectors[g], member.turns.x, dim * REAL_BYTES)
    squad.f, squad.count, squad.fade = members.f, count, load(fades)
    while k < dim:
        if k % LANES == 0:
            stream_next_round(streamed, members, count, upcoming, upcoming_count, k // LANES, count * LANES // COLUMNS)
        absorb_columns(&squad, k)
        for j in range(COLUMNS):
            starts[j] = element(&squad.f, 0, k + j) - squad.f.data
        k += COLUMNS
        for g in range(count):
            fetch(members.turns.stream, 1)
            if k < dim:
                turn_below(&squad, g, starts, k)


cdef bint begin_member(const UpdateJob* job, Member* member, vec* scratch, Stream* stream) noexcept nogil:
    # Reads the sample. Returns whether it adds weight; if not, the item is finished here.
    cdef const Factor* f = &member.f
    cdef Py_ssize_t block, blocks = blocks_in(f.dim)
    cdef real weight = get(address(&job.weight, member.sample))
    cdef vec amplitude = root(magnitude(splat(weight)))
    cdef signed char* status = job.status + member.sample
    member.turns = Turns(<real*> (scratch + blocks), scratch, stream)
    member.fade = get(address(&job.fade, member.sample))
    load_vector(scratch, address(&job.x, member.sample), job.x.step, f.dim)
    if nonfinite_lanes(scratch, blocks) or not isfinite(weight):
        status[0] = NOT_FINITE
        return False
    for block in range(blocks):
        scratch[block] = scratch[block] * amplitude
    if weight >= 0:
        return True
    if not remove_tiles(f, member.turns, splat(member.fade)):
        status[0] = NOT_POSITIVE_DEFINITE if factor_is_finite(f) else BAD_FACTOR
    elif take_suspicion() and not factor_is_finite(f):
        status[0] = BAD_FACTOR
    return False


cdef int plan_squad(const UpdateJob* job, Py_ssize_t* position, Py_ssize_t stop, Member* squad) noexcept nogil:
    cdef Py_ssize_t item, sample, previous = -1
    cdef int count = 0, limit = squad_size(job)
    while position[0] < stop and count < limit:
        item = sample = position[0]
        if job.items != NULL:
            item, sample = job.items[item], job.samples[item]
        if item == previous:
            break
        if in_use(&job.mask, sample):
            squad[count].f, squad[count].sample = factor_of(&job.stack, item), sample
            count, previous = count + 1, item
        position[0] += 1
    return count


cdef void update_tiles(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const UpdateJob* job = <UpdateJob*> context
    cdef Member squad[LANES]
    cdef Member upcoming[LANES]
    cdef Py_ssize_t blocks = blocks_in(job.stack.first.dim)
    cdef int g, count, present, adding
    cdef Stream stream
    align_to_items(job, &start, &stop, 1)
    count = plan_squad(job, &start, stop, upcoming)
    while count:
        memcpy(squad, upcoming, count * sizeof(Member))
        present, adding, count = count, 0, plan_squad(job, &start, stop, upcoming)
        for g in range(present):
            squad[adding] = squad[g]
            look_ahead(&squad[adding].f, (upcoming[g] if g < count else squad[g]).f.data)
            adding += begin_member(job, &squad[adding], <vec*> scratch + adding * MEMBER_VECTORS * blocks,
                                   &stream)
        for g in range(adding if adding > 1 else 0):
            squad[g].f.ahead = 0  # the stream prefetches instead
        begin_stream(&stream, Patch(0, 0, 0, 0), NULL, 0, 1)
        if adding == 1 and not rows_first(&job.stack.first) and exceeds_cache(&job.stack.first):
            add_long_columns(squad)
        elif adding > 1 and access_of(&job.stack.first) == BY_COLUMNS:
            add_columns(squad, adding, upcoming, count)
        elif adding:
            add_tiles(squad, adding, upcoming, count)
        for g in range(adding if take_suspicion() else 0):
            if not factor_is_finite(&squad[g].f):
                job.status[squad[g].sample] = BAD_FACTOR
