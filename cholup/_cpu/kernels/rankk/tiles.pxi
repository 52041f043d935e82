# Rank-k changes of few or large factors: gathers the samples, and orders the work of a sweep.

cdef struct StoredReflection:
    # One column's reflection.
    real keep
    real share
    real overlap[PARTS * LANES]  # a `num` of u·u' with the reflections before it in its block


cdef struct Sweep:
    Matrix f
    Matrix old  # what the sweep reads, with the same strides: `f`, unless that is yet to be written
    StoredReflection* columns
    num* upright  # each column's decay and phase, in blocks
    num* X  # X[block·pitch + m] is a block's part of sample m, until the block's own u vectors replace it
    Py_ssize_t pitch
    Py_ssize_t rows
    Py_ssize_t ahead  # the bytes to the next factor, if that is to be prefetched
    real fade
    real growth  # the product of the removals' 1 / c
    bint removing
    bint rescaled  # whether any `upright` so far is not 1
    bint definite
    bint suspicious
    # For removals: the factor as it was, and the scratch of `kept_margin`.
    Matrix backup
    num* sides
    # The part that threads are sharing: these blocks' columns, and all the blocks below them.
    Py_ssize_t first_block
    Py_ssize_t stop_block


include "diagonal.pxi"
include "below.pxi"


cdef inline Py_ssize_t sweep_pitch(const ManyJob* job) noexcept nogil:
    # Odd, so that blocks do not compete for cache sets.
    return UNROLL * ceil_div(min(job.rows, <Py_ssize_t> SWEEP_ROWS), UNROLL) + 1


cdef inline void carve_sweep(const ManyJob* job, Sweep* sweep, char** free) noexcept nogil:
    cdef Py_ssize_t dim = job.stack.first.dim
    sweep.pitch = sweep_pitch(job)
    sweep.sides = <num*> carve(free, job.may_remove * dim * SIDE_VECTORS * NUM_BYTES)
    sweep.X = <num*> carve(free, blocks_in(dim) * sweep.pitch * NUM_BYTES)
    sweep.upright = <num*> carve(free, blocks_in(dim) * NUM_BYTES)
    sweep.columns = <StoredReflection*> carve(free, dim * sizeof(StoredReflection))
    sweep.backup = packed_triangle(carve(free, job.may_remove * triangular(dim) * SCALAR_BYTES), dim, False)


cdef inline Py_ssize_t many_tiles_scratch(const ManyJob* job) noexcept nogil:
    cdef char* end = NULL
    cdef Sweep sweep
    carve_sweep(job, &sweep, &end)
    return <Py_ssize_t> end


cdef inline Py_ssize_t next_cut(Py_ssize_t block, Py_ssize_t stop, Py_ssize_t width) noexcept nogil:
    # The first range is the short one, so that a multiple of `width` blocks lies below every range.
    return block + (stop - block - 1) % width + 1


cdef void sweep_triangle(Sweep* sweep, Py_ssize_t first_block, Py_ssize_t stop_block) noexcept nogil:
    # While the reflections of a few blocks are found, earlier ones go on below them, along the factor's shorter stride:
    # all of them through the next few blocks, or the latest through all blocks.
    cdef Py_ssize_t below, previous = first_block, top = first_block, bottom = next_cut(top, stop_block, PANEL_BLOCKS)
    cdef Finder finder
    finder.dots = zeros()
    while top < stop_block and sweep.definite:
        finder.next, finder.stop = top * LANES, min(bottom * LANES, sweep.f.dim)
        below = min(bottom + PANEL_BLOCKS, stop_block)
        if rows_first(&sweep.f):
            reflect_region(sweep, bottom, below, first_block, top, &finder)
        else:
            reflect_region(sweep, bottom, stop_block, previous, top, &finder)
        find_remaining(sweep, &finder)
        reflect_region(sweep, bottom, below, top, bottom, NULL)
        previous, top, bottom = top, bottom, below


cdef void reflect_below(void* context, Py_ssize_t start, Py_ssize_t stop, char* _scratch) noexcept nogil:
    cdef Sweep* sweep = <Sweep*> context
    reflect_region(sweep, start, stop, sweep.first_block, sweep.stop_block, NULL)
    if take_suspicion():  # each thread has its own flag
        sweep.suspicious = True


cdef void sweep_factor(Sweep* sweep, int threads) noexcept nogil:
    # How the blocks are grouped changes no bit.
    cdef Py_ssize_t blocks = blocks_in(sweep.f.dim)
    cdef Py_ssize_t width = PANEL_BLOCKS * ceil_div(SHARED_COLUMNS, LANES * PANEL_BLOCKS)
    cdef Work work = Work(reflect_below, sweep, 2 * PANEL_BLOCKS, 1, NULL, 0)
    sweep.stop_block, sweep.rescaled = 0, False
    while sweep.stop_block < blocks and sweep.definite:
        sweep.first_block = sweep.stop_block
        sweep.stop_block = next_cut(sweep.first_block, blocks, width) if threads > 1 else blocks
        sweep_triangle(sweep, sweep.first_block, sweep.stop_block)
        if sweep.stop_block < blocks:
            work.threads = threads_for(rank_k_time((blocks - sweep.stop_block) * width * LANES * LANES, sweep.rows))
            run_on_team(&work, sweep.stop_block, blocks)


cdef struct ItemSamples:
    # One item's samples.
    const char* X
    const char* weight
    const char* mask


cdef inline bint row_used(const ManyJob* job, const ItemSamples* rows, Py_ssize_t row) noexcept nogil:
    return job.mask.data == NULL or rows.mask[row * job.mask.row_step] != 0


cdef inline bint load_sample(const ManyJob* job, const char* x, real weight, num* X, Py_ssize_t pitch) noexcept nogil:
    # Writes sqrt|weight|·x to X[block·pitch]. Returns whether the weight and x are finite.
    cdef Py_ssize_t block, dim = job.stack.first.dim, whole = dim // LANES if job.X.step == SCALAR_BYTES else 0
    cdef vec amplitude = root(magnitude(splat(weight)))
    cdef unsigned broken = 0
    cdef num entry
    for block in range(whole):
        entry = load_num(x + block * NUM_BYTES)
        X[block * pitch], broken = scaled(entry, amplitude), broken | alarmed(watch_num(splat(0), entry))
    for block in range(whole, blocks_in(dim)):
        entry = load_block(x, job.X.step, dim, block)
        X[block * pitch], broken = scaled(entry, amplitude), broken | alarmed(watch_num(splat(0), entry))
    return not broken and isfinite(weight)


cdef bint fold_tiles(const ManyJob* job, const ItemSamples* rows, Sweep* sweep, bint removing) noexcept nogil:
    # Folds in the rows whose weight has the sign asked for; the first sweep applies the decay. Returns False, before
    # their sweep, at rows that are not finite.
    cdef Py_ssize_t block, m, row = 0
    cdef real weight
    sweep.removing = removing
    while row < job.rows and sweep.definite:
        sweep.rows = 0
        while row < job.rows and sweep.rows < SWEEP_ROWS:
            weight = get(rows.weight + row * job.weight.row_step)
            if row_used(job, rows, row) and (weight < 0) == removing:
                if not load_sample(job, rows.X + row * job.X.row_step, weight, sweep.X + sweep.rows, sweep.pitch):
                    return False
                sweep.rows += 1
            row += 1
        if sweep.rows:
            for m in range(sweep.rows, UNROLL * ceil_div(sweep.rows, UNROLL)):
                for block in range(blocks_in(sweep.f.dim)):
                    sweep.X[block * sweep.pitch + m] = zeros()
            sweep_factor(sweep, job.threads_within)
            sweep.old, sweep.fade, sweep.ahead = sweep.f, 1, 0
    return True


cdef bint kept_margin(const ManyJob* job, const ItemSamples* rows, const Sweep* sweep) noexcept nogil:
    # After the removals. It solves for their rows, a lane each.
    cdef num* sides = sweep.sides
    cdef real weight, amplitude, trace = 1, least = least_margin(sweep.f.dim)
    cdef Py_ssize_t i, count, row = 0, dim = sweep.f.dim
    if sweep.growth * sweep.growth * least < 1:
        return True
    while row < job.rows:
        memset(sides, 0, dim * SIDE_VECTORS * NUM_BYTES)
        count = 0
        while row < job.rows and count < SIDE_VECTORS * LANES:
            weight = get(rows.weight + row * job.weight.row_step)
            if row_used(job, rows, row) and weight < 0:
                amplitude = sqrt(-weight)
                for i in range(dim):
                    set_entry(sides + i * SIDE_VECTORS + count // LANES, count % LANES,
                              get_scalar(rows.X + row * job.X.row_step + i * job.X.step) * amplitude)
                count += 1
            row += 1
        substitute_sides(&sweep.f, sides, <int> ceil_div(count, LANES), False)
        trace += lane_sum(squares_by_lane(sides, dim * SIDE_VECTORS))
    return trace * least < 1


cdef void fill_from_old(Sweep* sweep) noexcept nogil:
    if sweep.old.data != sweep.f.data:
        copy_factor(&sweep.old, &sweep.f)
        sweep.old = sweep.f


cdef int many_factor(const ManyJob* job, Py_ssize_t item, Sweep* sweep) noexcept nogil:
    cdef ItemSamples rows = ItemSamples(address(&job.X, item), address(&job.weight, item), address(&job.mask, item))
    cdef Py_ssize_t row
    cdef bint removes = False
    cdef real weight
    sweep.fade, sweep.definite, sweep.suspicious = get(address(&job.fade, item)), True, False
    for row in range(job.rows):  # the first sweep checks its own rows in time
        weight = get(rows.weight + row * job.weight.row_step)
        if row_used(job, &rows, row) and (weight < 0 or row >= SWEEP_ROWS):
            removes |= weight < 0
            if not load_sample(job, rows.X + row * job.X.row_step, weight, sweep.X, 0):
                return NOT_FINITE
    if removes:  # whether that fails is known only at the last pivot of the last sweep
        fill_from_old(sweep)
        copy_factor(&sweep.f, &sweep.backup)
    if not fold_tiles(job, &rows, sweep, False):
        return NOT_FINITE
    fill_from_old(sweep)  # if no row was in use
    if removes:
        if not factor_is_finite(&sweep.f):
            copy_factor(&sweep.backup, &sweep.f)
            return BAD_FACTOR
        sweep.growth = 1
        fold_tiles(job, &rows, sweep, True)
        if not (sweep.definite and kept_margin(job, &rows, sweep)):
            copy_factor(&sweep.backup, &sweep.f)
            return NOT_POSITIVE_DEFINITE
    return BAD_FACTOR if (take_suspicion() or sweep.suspicious) and not factor_is_finite(&sweep.f) else OK


cdef void many_tiles(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const ManyJob* job = <ManyJob*> context
    cdef const Stack* source = &job.stack if job.source == NULL else job.source
    cdef bint prefetches = triangular(source.first.dim) * SCALAR_BYTES <= NEXT_FACTOR_BYTES
    cdef Py_ssize_t item
    cdef Sweep sweep
    carve_sweep(job, &sweep, &scratch)
    for item in range(start, stop):
        sweep.f, sweep.old = factor_of(&job.stack, item), factor_of(source, item)
        sweep.ahead = factor_of(source, min(item + prefetches, stop - 1)).data - sweep.old.data
        if job.source != NULL:
            clear_above(&sweep.f)
            if sweep.old.down != sweep.f.down or sweep.old.across != sweep.f.across:
                fill_from_old(&sweep)
                sweep.ahead = 0
        job.status[item] = many_factor(job, item, &sweep)
        fill_from_old(&sweep)  # if it failed before its first sweep
