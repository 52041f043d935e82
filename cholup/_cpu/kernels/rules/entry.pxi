# The learning rules' job and entry points.

include "forms.pxi"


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


include "outer_product.pxi"
include "rows.pxi"


cdef inline Py_ssize_t rows_together(const Operand* weights) noexcept nogil:
    # Threads that share the columns of one matrix need long runs of each.
    return ROWS_TOGETHER_IN_COLUMNS if 0 < llabs(weights.row_step) < llabs(weights.step) else ROWS_TOGETHER


def learn_rule(int form, bint adds, source, cnp.ndarray target, pre, post, other, rate, beta, mask, cnp.ndarray bounds,
               cnp.ndarray status):
    """Write the new weights, or their change, to `target`. Skipped and failed items are not written."""
    cdef RuleJob job
    cdef Batch batch
    read_batch(&batch, status, cnp.PyArray_NDIM(status))
    read_operand(&job.source, source, &batch)
    read_operand(&job.target, target, &batch)
    read_operand(&job.pre, pre, &batch)
    read_operand(&job.post, post, &batch)
    read_operand(&job.other, other, &batch)
    read_operand(&job.rate, rate, &batch)
    read_operand(&job.beta, beta, &batch)
    read_operand(&job.mask, mask, &batch)
    job.form, job.adds, job.status = <Form> form, adds, <signed char*> cnp.PyArray_DATA(status)
    job.rows, job.columns = cnp.PyArray_DIM(target, batch.ndim), cnp.PyArray_DIM(target, batch.ndim + 1)
    job.total_bytes = cnp.PyArray_NBYTES(target)
    cdef Py_ssize_t one_group[2]
    one_group[0], one_group[1] = 0, job.rows
    job.bounds, job.groups = one_group, 1
    if bounds is not None:
        job.bounds, job.groups = <Py_ssize_t*> cnp.PyArray_DATA(bounds), cnp.PyArray_SIZE(bounds) - 1
    # An item's rows may go to several threads, so all its inputs are checked before any of them starts.
    run(check_rule, &job, batch.size, 1, 20 + (2 * job.rows + job.groups * job.columns) * REAL_BYTES / 30.0, 0)
    if job.columns:
        run(apply_rule, &job, batch.size * job.rows, rows_together(&job.target),
            0.2 + (job.columns + 1) * REAL_BYTES / 25.0 + 50.0 / max(job.rows, 1),
            (2 * blocks_in(min(job.rows, <Py_ssize_t> ROWS_AT_A_TIME)) + blocks_in(job.columns) + 3) * VECTOR_BYTES,
            True, job.rows)


def try_rule(int form, weights, pre, post, other, double rate, double beta):
    """Like `try_update`, for a learning rule with no mask and no groups."""
    cdef Batch batch
    if not (is_plain(weights, real_type()) and cnp.PyArray_NDIM(<cnp.ndarray> weights) >= 2
            and cnp.PyArray_ISWRITEABLE(<cnp.ndarray> weights)):
        return None
    read_batch(&batch, weights, cnp.PyArray_NDIM(<cnp.ndarray> weights) - 2)
    if not (is_plain_vectors(pre, &batch, weights, 1) and is_plain_vectors(post, &batch, weights, 0)
            and (not reads_other(<Form> form) or is_plain_vectors(other, &batch, weights, 0))):
        return None
    status = cnp.PyArray_ZEROS(batch.ndim, batch.shape, cnp.NPY_INT8, 0)
    learn_rule(form, True, weights, weights, pre, post, other, rate, beta, None, None, status)
    return status
