# The rank-1 job, the choice of its loops, and its entry points.

cdef struct UpdateJob:
    Stack stack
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
    job.runs.keys, job.count = NULL, batch.size
    return 0


cdef int run_update(UpdateJob* job, x, weight, fade, mask, status, index=None) except -1:
    read_update(job, x, weight, fade, mask, status)
    if index is not None:
        keys = sort_by_item(&job.runs, index, &job.mask, job.stack.batch.size)
        job.count = len(keys)
    return run_plan(plan_update(job), job, job.count)


def update(factors, x, weight, fade, mask, status, index):
    """A ← fade²·A + weight·x xᴴ in place. `status` comes as zeros, one for each sample."""
    cdef UpdateJob job
    read_stack(&job.stack, factors)
    run_update(&job, x, weight, fade, mask, status, index)


def try_update(factors, storage, x, weight, decay, mask, lower, double sign):
    """Update in place and return the status, or return None having done nothing.

    `storage` is the array that holds the factors: the caller's own, or a bank's data. `sign` multiplies the weight.
    """
    cdef UpdateJob job
    if not (recognise(&job.stack, factors, storage, x, 1, decay, lower)
            and (mask is None or is_plain_input(mask, cnp.NPY_BOOL, &job.stack.batch, 0, storage))):
        return None
    weight = plain_weights(weight, &job.stack.batch, 0, storage, sign)
    if weight is None:
        return None
    status = cnp.PyArray_ZEROS(job.stack.batch.ndim, job.stack.batch.shape, cnp.NPY_INT8, 0)
    run_update(&job, x, weight, sqrt(<double> decay), mask, status)
    return status
