# (L, b, use) to (the result, status). b is (..., 1, dim), and L may have size 1 along any of the batch's axes, where
# its vectors share it. A vector that is not in use is its own result.

cdef extern from *:
    """
    /* `xla_refusal` for a solve, which first widens the factors' shared axes. */
    static void *xla_solve_refusal(const XlaCall *call, int squared, int dtype) {
        XlaCall widened = *call;
        XlaBuffer factors, **given = call->inputs.each, *each[3];
        int64_t shape[64];
        if (call->inputs.count != 3 || call->inputs.kinds[0] != XLA_IS_BUFFER || call->inputs.kinds[1] != XLA_IS_BUFFER)
            return xla_refusal(call, "", "", dtype);
        factors = *given[0];
        if (factors.rank != given[1]->rank || factors.rank < 2 || factors.rank > 64
            || given[1]->shape[factors.rank - 2] != 1)
            return xla_refusal(call, "", "", dtype);
        for (int64_t axis = 0; axis < factors.rank; axis++)
            shape[axis] = axis < factors.rank - 2 && factors.shape[axis] == 1 ? given[1]->shape[axis]
                                                                              : factors.shape[axis];
        factors.shape = shape, each[0] = &factors, each[1] = given[1], each[2] = given[2], widened.inputs.each = each;
        return xla_refusal(&widened, "LXu", squared ? "fs" : "Xs", dtype);
    }
    """
    void* xla_solve_refusal(const XlaCall* call, bint squared, int dtype) nogil


cdef void dense_sides(Sides* sides, void* data, const XlaCall* call, Py_ssize_t stride) noexcept nogil:
    # An array in C order, with `stride` bytes for each vector. An axis runs over the factors or over their sides.
    cdef const XlaBuffer* b = call.inputs.each[1]
    cdef Py_ssize_t axis
    cdef Axes* axes
    sides.data, sides.step = <char*> data, REAL_BYTES
    sides.by_item.count = sides.by_item.stride[0] = sides.by_side.count = sides.by_side.stride[0] = 0
    for axis in range(b.rank - 3, -1, -1):
        axes = &sides.by_side if call.inputs.each[0].shape[axis] == 1 else &sides.by_item
        if axes.count and stride == axes.stride[axes.count - 1] * axes.size[axes.count - 1]:
            axes.size[axes.count - 1] *= b.shape[axis]
        elif b.shape[axis] != 1:
            axes.size[axes.count], axes.stride[axes.count] = b.shape[axis], stride
            axes.count += 1
        stride *= b.shape[axis]


cdef void* solve_for_xla(const XlaCall* call, bint forward, bint backward, bint multiplies,
                         bint squared) noexcept nogil:
    if xla_only_asks(call):
        return NULL
    cdef void* refusal = xla_solve_refusal(call, squared, XLA_FLOAT32 if REAL_BYTES == 4 else XLA_FLOAT64)
    if refusal != NULL:
        return refusal
    cdef Extent n = extent_of(call.inputs.each[1])
    cdef Py_ssize_t i, j, factors = extent_of(call.inputs.each[0]).items
    cdef SolveJob job
    if n.items == 0:
        return NULL
    dense_stack(&job.stack, call.inputs.each[0].data, factors, n.dim)
    dense_sides(&job.b, call.inputs.each[1].data, call, n.dim * REAL_BYTES)
    dense_sides(&job.out, call.outputs.each[0].data, call, (1 if squared else n.dim) * REAL_BYTES)
    dense_sides(&job.status, memset(call.outputs.each[1].data, OK, n.items), call, 1)
    job.forward, job.backward, job.multiplies, job.squared = forward, backward, multiplies, squared
    job.chosen, job.sides = NULL, n.items // factors
    cdef SolvePlan plan = plan_solve(&job)
    cdef bint done = run_without_python(Plan(plan.task, 1, plan.nanoseconds, plan.scratch_bytes, True), &job,
                                        ceil_div(factors, plan.items) * plan.positions)
    for i in range(0 if squared else n.items):
        for j in range(0 if (<char*> call.inputs.each[2].data)[i] else n.dim):
            (<real*> job.out.data)[i * n.dim + j] = (<real*> job.b.data)[i * n.dim + j]
    return xla_outcome(call, done)


cdef void* whiten_for_xla(const XlaCall* call) noexcept nogil:
    return solve_for_xla(call, True, False, False, False)


cdef void* whiten_adjoint_for_xla(const XlaCall* call) noexcept nogil:
    return solve_for_xla(call, False, True, False, False)


cdef void* color_for_xla(const XlaCall* call) noexcept nogil:
    return solve_for_xla(call, True, False, True, False)


cdef void* color_adjoint_for_xla(const XlaCall* call) noexcept nogil:
    return solve_for_xla(call, False, True, True, False)


cdef void* solve_vec_for_xla(const XlaCall* call) noexcept nogil:
    return solve_for_xla(call, True, True, False, False)


cdef void* inv_quad_for_xla(const XlaCall* call) noexcept nogil:
    return solve_for_xla(call, True, False, False, True)


def xla_solve_handlers():
    """The capsules for `jax.ffi.register_ffi_target`, by the name of the solve."""
    return {
        "whiten": PyCapsule_New(<void*> whiten_for_xla, NULL, NULL),
        "whiten_adjoint": PyCapsule_New(<void*> whiten_adjoint_for_xla, NULL, NULL),
        "color": PyCapsule_New(<void*> color_for_xla, NULL, NULL),
        "color_adjoint": PyCapsule_New(<void*> color_adjoint_for_xla, NULL, NULL),
        "solve_vec": PyCapsule_New(<void*> solve_vec_for_xla, NULL, NULL),
        "inv_quad": PyCapsule_New(<void*> inv_quad_for_xla, NULL, NULL),
    }
