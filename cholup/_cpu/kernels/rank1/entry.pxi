# The rank-1 job, the choice of its loops, and its entry points.

cdef struct UpdateJob:
    Stack stack
    const Stack* source  # the old factors, if `stack` is an array apart from them that holds nothing yet; or NULL
    Operand x
    Operand weight
    Operand fade  # the square root of the decay
    Operand mask
    signed char* status
    Runs runs  # only its keys, which are NULL without an index
    Py_ssize_t count


cdef inline bint shares_unit(const UpdateJob* job, Py_ssize_t position, Py_ssize_t unit) noexcept nogil:
    return sorted_item(&job.runs, position) // unit == sorted_item(&job.runs, position - 1) // unit


cdef void align_to_items(const UpdateJob* job, Py_ssize_t* start, Py_ssize_t* stop, Py_ssize_t unit) noexcept nogil:
    # Gives all the samples of `unit` neighbouring items to the range that holds their first, so no two threads meet.
    if job.runs.keys == NULL:
        return
    while 0 < start[0] < stop[0] and shares_unit(job, start[0], unit):
        start[0] += 1
    while start[0] < stop[0] < job.count and shares_unit(job, stop[0], unit):
        stop[0] += 1


include "transposing.pxi"
include "lanes.pxi"
include "tiles.pxi"
include "tile_groups.pxi"


cdef inline double rank_one_time(const Stack* stack, bint across) noexcept nogil:
    # Rough nanoseconds an item, enough to size chunks and teams.
    cdef double dim = stack.first.dim, vectors = dim * (dim + 1) * PARTS * PARTS / (2 * LANES)
    if across:
        return 2 + dim * 10 / LANES + vectors * (1.5 if stack.interleaved else 4)
    return 30 + dim * 15 + vectors * 2


cdef inline bint update_goes_across(const Stack* stack) noexcept nogil:
    cdef Py_ssize_t items = stack.batch.size, dim = stack.first.dim
    cdef bint compete = pages_apart(stack) and items * triangular(dim) * SCALAR_BYTES <= CACHED_TRIANGLES
    cdef Py_ssize_t transposed = LARGEST_UPDATE_PAGES_APART if compete else LARGEST_UPDATE_TRANSPOSED
    return (hides_pivots(items, dim, LARGEST_UPDATE_ACROSS)
            or (stack.first.down != REAL_BYTES and fills_lanes(items, dim, transposed)))


cdef inline Plan plan_update(const UpdateJob* job) noexcept nogil:
    cdef const Stack* stack = &job.stack
    if stack.interleaved:
        return Plan(update_interleaved, LANES * groups_to_update(job), rank_one_time(stack, True),
                    update_interleaved_scratch(job), True)
    if update_goes_across(stack):
        return Plan(update_groups, items_side_by_side(stack, True), rank_one_time(stack, True),
                    update_groups_scratch(job), True)
    cdef Py_ssize_t share = max(1, job.count // omp_get_max_threads())  # a thread each beats a larger group
    return Plan(update_tiles, min(<Py_ssize_t> members_at_once(job), share), rank_one_time(stack, False),
                update_tiles_scratch(job), True)


cdef inline int read_update(UpdateJob* job, x, weight, fade, mask, cnp.ndarray status) except -1:
    cdef Batch batch
    read_batch(&batch, status, cnp.PyArray_NDIM(status))
    read_operand(&job.x, x, &batch)
    read_operand(&job.weight, weight, &batch)
    read_operand(&job.fade, fade, &batch)
    read_operand(&job.mask, mask, &batch)
    job.status = <signed char*> cnp.PyArray_DATA(status)
    job.source, job.runs.keys, job.count = NULL, NULL, batch.size
    return 0


cdef int run_update(UpdateJob* job, x, weight, fade, mask, status, index=None,
                    const Stack* source=NULL) except -1:
    # The job has its stack.
    read_update(job, x, weight, fade, mask, status)
    if index is None:
        job.source = source
    else:
        if source != NULL:
            renew(source, &job.stack)
        keys = sort_by_item(&job.runs, index, &job.mask, job.stack.batch.size)
        job.count = len(keys)
    return run_plan(plan_update(job), job, job.count)


def update(source, target, x, weight, fade, mask, status, index):
    """target ← fade²·source + weight·x xᴴ, as factors. `status` comes as zeros, one for each sample.

    `target` is the same view as `source`, or an array of its shape that overlaps no argument and is written whole.
    """
    cdef UpdateJob job
    cdef Stack old
    read_stack(&job.stack, target)
    read_stack(&old, source)
    run_update(&job, x, weight, fade, mask, status, index, NULL if old.first.data == job.stack.first.data else &old)
