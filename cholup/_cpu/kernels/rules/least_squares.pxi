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


cdef bint is_finite_in(int type_number, const char* data, Py_ssize_t step, Py_ssize_t size) noexcept:
    cdef Py_ssize_t i
    cdef double wide
    cdef float narrow
    if type_number == real_type():
        return vector_is_finite(data, step, size)
    for i in range(size):
        if not (isfinite((<double*> memcpy(&wide, data + i * step, 8))[0]) if REAL_BYTES == 4
                else isfinite((<float*> memcpy(&narrow, data + i * step, 4))[0])):
            return False
    return True


cdef cnp.ndarray in_other_precision(cnp.ndarray values):
    # NumPy's cast would warn of an overflow, which runs Python code.
    cdef cnp.ndarray other = cnp.PyArray_EMPTY(cnp.PyArray_NDIM(values), cnp.PyArray_DIMS(values),
                                               cnp.NPY_FLOAT64 if REAL_BYTES == 4 else cnp.NPY_FLOAT32, 0)
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(values)):
        if REAL_BYTES == 4:
            (<double*> cnp.PyArray_DATA(other))[i] = (<real*> cnp.PyArray_DATA(values))[i]
        else:
            (<float*> cnp.PyArray_DATA(other))[i] = <float> (<real*> cnp.PyArray_DATA(values))[i]
    return other


cdef run_least_squares(SolveJob* solving, cnp.ndarray weights, target, cnp.ndarray pre, cnp.ndarray error, mask,
                       learn):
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
