# The short paths of the learning rules, and of a model's step.

cdef bint recognise_connection(Call* call, weights, out, pre, post, mask) noexcept:
    if not (has_matrices(weights, real_type()) and takes_result(call, weights, out)):
        return False
    read_batch(&call.batch, weights, cnp.PyArray_NDIM(weights) - 2)
    return (fits(pre, real_type(), call, axis_size(weights, -1)) and fits_as_mask(mask, call)
            and fits(post, real_type(), call, axis_size(weights, -2)))


def plain_rule(rule, weights, out, pre, post, other, dict rates, beta, mask):
    """A step of the `Rule`, with no groups. Returns the new weights and the status."""
    cdef Call call
    if not recognise_connection(&call, weights, out, pre, post, mask):
        return None
    cdef Form form = <Form> <int> rule.form
    if reads_other(form) and not fits(other, real_type(), &call, axis_size(weights, -2)):
        other = plain_number(other) if form == VOJA else None  # a scale may be shared
        if other is None:
            return None
    cdef double rate = rule.constant(axis_size(weights, -1))
    for factor in rates.values():
        factor = plain_number(factor)
        if factor is None:
            return None
        rate *= <double> factor
    beta = plain_number(beta)
    if beta is None:
        return None
    out, status = empty_like_matrices(weights) if out is None else out, new_status(&call)
    learn_rule(form, True, weights, out, pre, post, other, rate, beta, mask, None, status, True)
    return out, status


def plain_least_squares(factors, weights, out, pre, error, mask, learner):
    """The same for the RLS rule, with a bank and weights of this dtype."""
    cdef SolveJob job
    cdef Call call, bank
    if not recognise_connection(&call, weights, out, pre, error, mask):
        return None
    read_stack(&job.stack, factors)
    storage, bank.batch = factors.data, job.stack.batch
    takes_result(&bank, storage, storage)
    if not fits(weights, real_type(), &bank, axis_size(weights, -2), job.stack.first.dim):
        return None
    out = empty_like_matrices(weights) if out is None else out
    return out, run_least_squares(&job, weights, out, pre, error, mask, learner)


cdef bint fits_as_samples(object value, const Call* call, Py_ssize_t length, bint is_complex) noexcept:
    return fits_as_floats(value, call, length) or is_complex and (
        fits(value, cnp.NPY_COMPLEX128, call, length) or fits(value, cnp.NPY_COMPLEX64, call, length))


def plain_feed(design, tuple batch, x, y, weight, forgetting, mask, index):
    """The fields of the `Feed` for one step of a model on the host, whatever its dtype."""
    cdef Call call
    cdef int axis
    cdef bint is_complex = (<cnp.dtype> design.dtype).kind == b"c"
    if index is not None:
        if not (is_integer(index) and len(batch) == 1 and 0 <= index < batch[0]):
            return None
        batch, index = (), cnp.PyArray_FROM_O(index)
    call.written = call.written_stop = NULL
    call.batch.ndim = len(batch)
    for axis in range(call.batch.ndim):
        call.batch.shape[axis] = batch[axis]
    if not (fits_as_samples(x, &call, design.dim, is_complex) and fits_as_mask(mask, &call)):
        return None
    if not fits_as_floats(weight, &call):
        weight = plain_number(weight)
    if weight is None or any_negative(weight):
        return None
    if forgetting is not None:
        forgetting = plain_number(forgetting)
        if forgetting is None or not (0 <= <double> forgetting <= 1 and design.forgetting < 1):
            return None
    if design.regression:
        targets = design.targets
        if isinstance(y, complex) or is_numpy_scalar(y, &PyCFloatArrType_Type):
            y = cnp.PyArray_FROM_O(y)
        if not fits_as_samples(y, &call, targets[0] if targets else NO_AXIS, is_complex):
            y = None if batch or targets else plain_number(y)
            if y is None:
                return None
    return batch, x, y, weight, forgetting, mask, index
