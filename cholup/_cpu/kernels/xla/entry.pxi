include "solves.pxi"


# (L, X, weight, fade, use) to (the new factors, status), each with all the batch's axes and in C order.

cdef bint update_buffers(const XlaCall* call, Extent n) noexcept nogil:
    cdef UpdateJob one
    cdef ManyJob many
    cdef Stack old
    cdef bint removes = False
    cdef Py_ssize_t i
    dense_stack(&many.stack, call.outputs.each[0].data, n.items, n.dim)
    dense_stack(&old, call.inputs.each[0].data, n.items, n.dim)
    dense_operand(&many.X, call.inputs.each[1].data, n.rows, n.dim, REAL_BYTES)
    dense_operand(&many.weight, call.inputs.each[2].data, n.rows, 1, REAL_BYTES)
    dense_operand(&many.fade, call.inputs.each[3].data, 1, 1, REAL_BYTES)
    dense_operand(&many.mask, call.inputs.each[4].data, n.rows, 1, 1)
    many.status, many.rows = <signed char*> memset(call.outputs.each[1].data, OK, n.items), n.rows
    if n.rows == 1:
        one.stack, one.x, one.weight, one.fade, one.mask = many.stack, many.X, many.weight, many.fade, many.mask
        one.source, one.status, one.runs.keys, one.count = &old, many.status, NULL, n.items
        return run_without_python(plan_update(&one), &one, n.items)
    for i in range(n.items * n.rows):
        removes |= (<real*> many.weight.data)[i] < 0
    return run_without_python(plan_many(&many, removes, &old), &many, n.items)


cdef void* update_for_xla(const XlaCall* call) noexcept nogil:
    if xla_only_asks(call):
        return NULL
    cdef void* refusal = xla_refusal(call, "LXwfu", "Ls", XLA_FLOAT32 if REAL_BYTES == 4 else XLA_FLOAT64)
    if refusal != NULL:
        return refusal
    return xla_outcome(call, update_buffers(call, extent_of(call.inputs.each[1])))


cdef void* update_or_nan_for_xla(const XlaCall* call) noexcept nogil:
    cdef void* error = update_for_xla(call)
    if error != NULL or xla_only_asks(call):
        return error
    cdef Extent n = extent_of(call.inputs.each[1])
    cdef Py_ssize_t item, i, size = n.dim * n.dim
    for item in range(n.items):
        for i in range(size if (<signed char*> call.outputs.each[1].data)[item] else 0):
            (<real*> call.outputs.each[0].data)[item * size + i] = NAN
    return NULL


def xla_handler(bint nan_if_failed):
    """The capsule for `jax.ffi.register_ffi_target`."""
    return PyCapsule_New(<void*> update_or_nan_for_xla if nan_if_failed else <void*> update_for_xla, NULL, NULL)
