# The short path of the updates.

include "recogniser.pxi"


cdef int read_triangles(Stack* stack, object factors, object lower) except -1:
    read_stack(stack, factors)
    if lower is False:
        stack.first.down, stack.first.across = stack.first.across, stack.first.down
    return 0


def plain_update(factors, out, x, weight, decay, mask, lower, double sign, bint many):
    """`update`, or `update_many` of two rows or more. Returns the result and the status.

    `factors` is a bank's `Packed`, which is its own `out`, or an array. `sign` multiplies the weight.
    """
    cdef UpdateJob one
    cdef ManyJob block
    cdef Stack given
    cdef Call call
    cdef Stack* target = &block.stack if many else &one.stack
    cdef Stack* old = &given if out is None else target
    if type(factors) is not cnp.ndarray:
        storage = factors.data
        takes_result(&call, storage, storage)
    elif not (has_matrices(factors, scalar_type()) and axis_size(factors, -1) == axis_size(factors, -2)
              and takes_result(&call, factors, out)):
        return None
    # A complex upper factor is not the transpose of the lower one.
    if not (lower is None or lower is True or (lower is False and not IS_COMPLEX)):
        return None
    read_triangles(old, factors, lower)
    call.batch = old.batch
    cdef Py_ssize_t dim = old.first.dim, rows = NO_AXIS
    if many and has_matrices(x, scalar_type()):
        rows = axis_size(x, -2)
    if not ((rows > 1 and fits(x, scalar_type(), &call, rows, dim) if many else fits(x, scalar_type(), &call, dim))
            and fits_as_mask(mask, &call, rows) and not (lower is None and mistakes_in(old))):
        return None
    weight, decay = plain_weights(weight, &call, rows, sign), plain_number(decay)
    if weight is None or decay is None or not 1e-75 < <double> decay < 1e75:
        return None
    cdef const Stack* source = old if out is None else NULL
    if out is None:
        out = empty_like_matrices(factors)
        read_triangles(target, out, lower)
    status, fade = new_status(&call), sqrt(<double> decay)
    if many:
        run_many(&block, x, weight, fade, mask, status, any_negative(weight), source)
    else:
        run_update(&one, x, weight, fade, mask, status, None, source)
    return out, status
