# The rank-k job, the choice of its loops, and its entry points.

cdef struct ManyJob:
    Stack stack
    Operand X
    Operand weight
    Operand fade  # the square root of the decay
    Operand mask
    signed char* status
    Py_ssize_t rows
    bint may_remove
    int threads_within  # for one factor


cdef inline double rank_k_time(Py_ssize_t elements, Py_ssize_t rows) noexcept nogil:
    return 10 + elements * (rows + 4.0) * 0.5 * PARTS * PARTS / LANES


include "lanes.pxi"
include "tiles.pxi"


cdef inline bint many_goes_across(const Stack* stack) noexcept nogil:
    return stack.interleaved or fills_lanes(stack.batch.size, stack.first.dim, LARGEST_MANY_ACROSS)


cdef inline bint threads_go_within(const Stack* stack, double time_each) noexcept nogil:
    # Either way gives the same bits, so this choice may look at the thread count.
    return time_each > WORTH_THREADS_WITHIN and stack.batch.size < max_threads()


cdef Plan plan_many(ManyJob* job, bint may_remove) noexcept nogil:
    cdef double time = rank_k_time(triangular(job.stack.first.dim + 4), job.rows)
    job.may_remove, job.threads_within = may_remove, 1
    if many_goes_across(&job.stack):
        return Plan(many_lanes, LANES, time, many_lanes_scratch(&job.stack), True)
    if threads_go_within(&job.stack, time):
        job.threads_within = max_threads()
    return Plan(many_tiles, 1, time, many_tiles_scratch(job), job.threads_within == 1)


cdef int run_many(ManyJob* job, cnp.ndarray X, weight, fade, mask, cnp.ndarray status, bint may_remove) except -1:
    cdef const Batch* batch = &job.stack.batch
    read_operand(&job.X, X, batch)
    read_operand(&job.weight, weight, batch)
    read_operand(&job.fade, fade, batch)
    read_operand(&job.mask, mask, batch)
    job.status, job.rows = <signed char*> cnp.PyArray_DATA(status), cnp.PyArray_DIM(X, batch.ndim)
    return run_plan(plan_many(job, may_remove), job, batch.size)


def update_many(factors, X, weight, fade, mask, status, bint may_remove):
    """A ← fade²·A + Σ weight·x xᴴ in place. `may_remove` is true if any weight is negative."""
    cdef ManyJob job
    read_stack(&job.stack, factors)
    run_many(&job, X, weight, fade, mask, status, may_remove)


def try_update_many(factors, storage, X, weight, decay, mask, lower):
    """Like `try_update`, for two rows or more."""
    cdef ManyJob job
    if not (mask is None and recognise(&job.stack, factors, storage, X, 2, decay, lower)):
        return None
    cdef Py_ssize_t i, rows = cnp.PyArray_DIM(<cnp.ndarray> X, job.stack.batch.ndim)
    weight = plain_weights(weight, &job.stack.batch, 1, storage, 1)
    if rows < 2 or weight is None:
        return None
    cdef bint removes = type(weight) is float and <double> weight < 0
    if type(weight) is not float:
        if cnp.PyArray_DIM(<cnp.ndarray> weight, job.stack.batch.ndim) != rows:
            return None
        for i in range(cnp.PyArray_SIZE(<cnp.ndarray> weight)):
            removes |= get(cnp.PyArray_BYTES(<cnp.ndarray> weight) + i * REAL_BYTES) < 0
    status = cnp.PyArray_ZEROS(job.stack.batch.ndim, job.stack.batch.shape, cnp.NPY_INT8, 0)
    run_many(&job, X, weight, sqrt(<double> decay), None, status, removes)
    return status
