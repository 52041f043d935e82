# The RLS rule: two solves find the gain, and then the factor and the weights learn.

cdef void scale_gain(real* z, Py_ssize_t dim) noexcept:
    # (A + pre preᵀ)⁻¹ pre = L⁻ᵀ z / (1 + z·z) with z = L⁻¹ pre. A solve after the update would cancel if A is small.
    cdef double size = 1, squares = 0, inverse
    cdef Py_ssize_t i
    for i in range(dim):
        size = max(size, fabs(z[i]))  # keeps z·z in range
    inverse = 1 / size
    for i in range(dim):
        squares += (z[i] * inverse) ** 2
    squares = 1 / (inverse + size * squares)
    for i in range(dim):
        z[i] = z[i] * inverse * squares


cdef run_least_squares(SolveJob* solving, cnp.ndarray weights, cnp.ndarray pre, cnp.ndarray error, mask):
    # The job has its stack.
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
    for item in range(batch.size):
        if not in_use(&use, item):
            status[item] = OK
        elif not vector_is_finite(address(&errors, item), errors.step, rows):
            status[item] = NOT_FINITE
        elif status[item] == OK and outcome[item] != OK:
            status[item] = BAD_FACTOR
        outcome[item] = in_use(&use, item) and status[item] == OK  # from here on, `later` is the mask
    updating.stack = solving.stack
    run_update(&updating, pre, 1.0, 1.0, later, first, None, None)
    for item in range(batch.size):
        outcome[item] &= status[item] == OK
    learn_rule(LINEAR, True, weights, weights, gain, error, None, -1.0, 0.0, later, None, first)
    return first


def learn_least_squares(factors, weights, pre, error, mask):
    """One step in place; returns the status. An item's factor and weights change together or not at all."""
    cdef SolveJob job
    read_stack(&job.stack, factors)
    return run_least_squares(&job, weights, pre, error, mask)


def try_least_squares(factors, weights, pre, error, Py_ssize_t most_bytes):
    """Like `try_update`, for a bank of this dtype that takes less than `most_bytes` with its weights."""
    cdef SolveJob job
    cdef const Batch* batch = &job.stack.batch
    cdef cnp.ndarray storage = factors.data
    read_stack(&job.stack, factors)
    if not (is_plain_input(weights, real_type(), batch, 2, storage) and cnp.PyArray_ISWRITEABLE(weights)
            and cnp.PyArray_DIM(weights, batch.ndim + 1) == job.stack.first.dim
            and cnp.PyArray_NBYTES(storage) + cnp.PyArray_NBYTES(weights) < most_bytes
            and is_plain_vectors(pre, batch, weights, 1) and is_plain_vectors(error, batch, weights, 0)):
        return None
    return run_least_squares(&job, weights, pre, error, None)
