# The short path: entry points that take ordinary arguments as the caller gave them.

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
