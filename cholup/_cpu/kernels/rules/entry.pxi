# The learning rules' job and entry points.

cdef struct RuleJob:
    Form form
    bint adds  # the result is the new weights, not their change
    Operand source
    Operand target
    Operand pre  # these three step from group to group by `row_step`
    Operand rate
    Operand beta
    Operand post
    Operand other
    Operand mask
    signed char* status
    const Py_ssize_t* bounds  # each group's first row, and then the number of rows
    Py_ssize_t groups, rows, columns, total_bytes
    Py_ssize_t one_group[2]


cdef struct SeriesJob:
    RuleJob rule  # its vectors and mask go from step to step by `row_step`
    Py_ssize_t group_step  # of `pre`
    Operand outputs  # of linear neurons; no data for recorded activity
    Py_ssize_t first_step, stop_step, slab_rows, slab_columns
    bint across


include "outer_product.pxi"
include "rows.pxi"
include "series.pxi"
include "least_squares.pxi"


cdef inline Py_ssize_t rows_together(const Operand* weights) noexcept nogil:
    # Threads that share the columns of one matrix need long runs of each.
    return ROWS_TOGETHER_IN_COLUMNS if 0 < llabs(weights.row_step) < llabs(weights.step) else ROWS_TOGETHER


cdef int read_rule(RuleJob* job, Batch* batch, int form, cnp.ndarray target, pre, post, other, rate, beta, mask,
                   cnp.ndarray bounds, cnp.ndarray status) except -1:
    read_batch(batch, status, cnp.PyArray_NDIM(status))
    read_operand(&job.target, target, batch)
    read_operand(&job.pre, pre, batch)
    read_operand(&job.post, post, batch)
    read_operand(&job.other, other, batch)
    read_operand(&job.rate, rate, batch)
    read_operand(&job.beta, beta, batch)
    read_operand(&job.mask, mask, batch)
    job.form, job.status = <Form> form, <signed char*> cnp.PyArray_DATA(status)
    job.rows, job.columns = cnp.PyArray_DIM(target, batch.ndim), cnp.PyArray_DIM(target, batch.ndim + 1)
    job.total_bytes, job.one_group[0], job.one_group[1] = cnp.PyArray_NBYTES(target), 0, job.rows
    job.bounds, job.groups = job.one_group, 1
    if bounds is not None:
        job.bounds, job.groups = <Py_ssize_t*> cnp.PyArray_DATA(bounds), cnp.PyArray_SIZE(bounds) - 1
    return 0


cpdef learn_rule(int form, bint adds, source, target, pre, post, other, rate, beta, mask, bounds, status,
                 bint interruptible):
    """Write the new weights, or their change, to `target`. A skipped or failed item has its old weights.

    Its change is not written.
    """
    cdef RuleJob job
    cdef Batch batch
    read_rule(&job, &batch, form, target, pre, post, other, rate, beta, mask, bounds, status)
    read_operand(&job.source, source, &batch)
    job.adds = adds
    # An item's rows may go to several threads, so all its inputs are checked before any of them starts.
    cdef Py_ssize_t together = 1 if interruptible else batch.size
    run(check_rule, &job, batch.size, 1, 20 + (2 * job.rows + job.groups * job.columns) * REAL_BYTES / 30.0, 0, True,
        together)
    if job.columns:
        run(apply_rule, &job, batch.size * job.rows, rows_together(&job.target),
            0.2 + (job.columns + 1) * REAL_BYTES / 25.0 + 50.0 / max(job.rows, 1),
            (2 * blocks_in(min(job.rows, <Py_ssize_t> ROWS_AT_A_TIME)) + blocks_in(job.columns) + 3) * VECTOR_BYTES,
            True, together * job.rows)


cdef void plan_series(SeriesJob* job) noexcept:
    cdef const RuleJob* rule = &job.rule
    cdef bint looped = job.outputs.data != NULL
    cdef double filled = rule.columns / (LANES * (SERIES_VECTORS * ceil_div(blocks_in(rule.columns), SERIES_VECTORS)
                                                  + looped * SUM_VECTORS) + 1.0)
    job.across = (0 < rule.columns <= LONGEST_ACROSS and rule.rows > 0
                  and lanes_filled(ceil_div(rule.rows, rule.groups)) * ACROSS_PERCENT > 100 * filled)
    job.slab_columns = rule.columns if looped else min(rule.columns, <Py_ssize_t> SLAB_COLUMNS)
    cdef Py_ssize_t size = LOOPED_SLAB_BYTES if looped else RECORDED_SLAB_BYTES
    cdef Py_ssize_t lines = SERIES_LINES * max(1, size // (SERIES_LINES * VECTOR_BYTES
                                                           * (slab_length(job, job.slab_columns) + 1)))
    job.slab_rows = min(rule.rows, lines * (LANES if job.across else 1), <Py_ssize_t> SLAB_ROWS)


def learn_series(int form, target, cnp.ndarray pre, post, other, rate, beta, mask, bounds, outputs, status):
    """Take the steps that follow the batch's axes, in place. An item with a bad step in use takes none.

    With `outputs`, those are `target @ pre − post` at each step, and take the place of `post`; BCM then moves `other`.
    """
    cdef SeriesJob job
    cdef const RuleJob* rule = &job.rule
    cdef Batch batch
    read_rule(&job.rule, &batch, form, target, pre, post, other, rate, beta, mask, bounds, status)
    read_operand(&job.outputs, outputs, &batch)
    job.group_step = 0 if bounds is None else cnp.PyArray_STRIDE(pre, batch.ndim + 1)
    cdef Py_ssize_t steps = cnp.PyArray_DIM(pre, batch.ndim)
    job.first_step, job.stop_step = 0, steps
    run(check_series, &job, batch.size, 1,
        1 + steps * (20 + (2 * rule.rows + rule.groups * rule.columns) * REAL_BYTES / 30.0), 0)
    if not rule.rows:
        return
    plan_series(&job)
    cdef double time = (rule.columns + 4.0 * LANES) * 0.7 / LANES  # for a row and a step
    cdef Py_ssize_t most = max(<Py_ssize_t> SERIES_STEPS, <Py_ssize_t> (BETWEEN_SIGNAL_CHECKS / (time * rule.rows)))
    while job.first_step < steps:  # Ctrl-C finds each item after a whole number of steps
        if job.first_step:
            PyErr_CheckSignals()
        job.stop_step = min(job.first_step + most, steps)
        run(apply_series, &job, batch.size * rule.rows, job.slab_rows, time * (job.stop_step - job.first_step + 4),
            series_scratch(&job), True, rule.rows)
        job.first_step = job.stop_step


cdef run_least_squares(SolveJob* solving, cnp.ndarray weights, target, cnp.ndarray pre, cnp.ndarray error, mask,
                       learn):
    # The RLS rule: two solves find the gain, and then the factor and the weights learn.
    # The job has its stack. `learn` is the `learn_rule` of the weights' dtype, which `error` has too. From the first
    # change to the last no Python code runs, so no signal handler can split a step.
    cdef int weights_type = cnp.PyArray_TYPE(weights)
    cdef Py_ssize_t weight_bytes = cnp.PyArray_ITEMSIZE(weights)
    cdef UpdateJob updating
    cdef Batch batch
    cdef Operand errors, use
    read_batch(&batch, weights, cnp.PyArray_NDIM(weights) - 2)
    read_operand(&errors, error, &batch)
    read_operand(&use, mask, &batch)
    cdef Py_ssize_t item, rows = cnp.PyArray_DIM(weights, batch.ndim), dim = cnp.PyArray_DIM(weights, batch.ndim + 1)
    batch.shape[batch.ndim] = dim
    cdef cnp.ndarray z = cnp.PyArray_EMPTY(batch.ndim + 1, batch.shape, real_type(), 0)
    cdef cnp.ndarray gain = cnp.PyArray_EMPTY(batch.ndim + 1, batch.shape, real_type(), 0)
    cdef cnp.ndarray first = cnp.PyArray_ZEROS(batch.ndim, batch.shape, cnp.NPY_INT8, 0)
    cdef cnp.ndarray later = cnp.PyArray_ZEROS(batch.ndim, batch.shape, cnp.NPY_INT8, 0)
    cdef signed char* status = <signed char*> cnp.PyArray_DATA(first)
    cdef signed char* outcome = <signed char*> cnp.PyArray_DATA(later)
    run_solve(solving, pre, z, first, True, False)
    for item in range(batch.size):
        scale_gain(<real*> cnp.PyArray_DATA(z) + item * dim, dim)
    run_solve(solving, z, gain, later, False, True)
    if weights_type != real_type():
        gain = in_other_precision(gain)
    for item in range(batch.size):
        if not in_use(&use, item):
            status[item] = OK
        elif not is_finite_in(weights_type, address(&errors, item), errors.step, rows):
            status[item] = NOT_FINITE
        elif status[item] == OK and (outcome[item] != OK or not is_finite_in(
                weights_type, cnp.PyArray_BYTES(gain) + item * dim * weight_bytes, weight_bytes, dim)):
            status[item] = BAD_FACTOR
        outcome[item] = in_use(&use, item) and status[item] == OK  # from here on, `later` is the mask
    updating.stack = solving.stack
    read_update(&updating, pre, 1.0, 1.0, later, first)
    cdef Plan plan = plan_update(&updating)
    run(plan.task, &updating, batch.size, plan.multiple, plan.nanoseconds, plan.scratch_bytes, True, batch.size)
    for item in range(batch.size):
        outcome[item] &= status[item] == OK
    learn(LINEAR, True, weights, target, gain, error, None, -1.0, 0.0, later, None, first, False)
    return first


def learn_least_squares(factors, weights, target, pre, error, mask, learn):
    """One step, from `weights` to `target`; returns the status. An item's factor and weights change together or not."""
    cdef SolveJob job
    read_stack(&job.stack, factors)
    return run_least_squares(&job, weights, target, pre, error, mask, learn)
