# The rank-k job, the choice of its loops, and its entry points.

cdef struct ManyJob:
    Stack stack
    const Stack* source  # as in an `UpdateJob`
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


cdef Plan plan_many(ManyJob* job, bint may_remove, const Stack* source=NULL) noexcept nogil:
    cdef double time = rank_k_time(triangular(job.stack.first.dim + 4), job.rows)
    job.source, job.may_remove, job.threads_within = source, may_remove, 1
    if many_goes_across(&job.stack):
        return Plan(many_lanes, LANES, time, many_lanes_scratch(&job.stack), True)
    if threads_go_within(&job.stack, time):
        job.threads_within = max_threads()
    return Plan(many_tiles, 1, time, many_tiles_scratch(job), job.threads_within == 1)


cdef int run_many(ManyJob* job, cnp.ndarray X, weight, fade, mask, cnp.ndarray status, bint may_remove,
                  const Stack* source=NULL) except -1:
    cdef const Batch* batch = &job.stack.batch
    read_operand(&job.X, X, batch)
    read_operand(&job.weight, weight, batch)
    read_operand(&job.fade, fade, batch)
    read_operand(&job.mask, mask, batch)
    job.status, job.rows = <signed char*> cnp.PyArray_DATA(status), cnp.PyArray_DIM(X, batch.ndim)
    return run_plan(plan_many(job, may_remove, source), job, batch.size)


def update_many(factors, X, weight, fade, mask, status, bint may_remove, source=None):
    """A ← fade²·A + Σ weight·x xᴴ. `may_remove` is true if any weight is negative.

    With a `source`, A is read from that, and `factors` is an array that overlaps no argument and is written whole.
    """
    cdef ManyJob job
    cdef Stack old
    read_stack(&job.stack, factors)
    if source is not None:
        read_stack(&old, source)
    run_many(&job, X, weight, fade, mask, status, may_remove, NULL if source is None else &old)
