# The derivatives' job, and its entry points for NumPy arrays and for XLA. Every array is in C order, with all the
# batch's axes. An item that uses no row passes the derivative of its factor through. So does one whose
# cotangent is zero, which then adds exactly nothing to an input that it shares, even if it is singular.

cdef struct GradientJob:
    Extent extent
    bint backwards
    Operand point[5]  # L, X, weight, fade, use
    Operand parts[4]  # the derivatives of the first four: given if forwards, or else found
    Operand result  # the derivative of the new factors


include "transfer.pxi"
include "sweeps.pxi"


cdef inline bint gradients_go_across(Extent n) noexcept nogil:
    return hides_pivots(n.items, n.dim, LARGEST_GRADIENT_ACROSS)


cdef inline vec* carve_vecs(char** free, Py_ssize_t count) noexcept nogil:
    return <vec*> carve(free, count * VECTOR_BYTES)


cdef Py_ssize_t carve_linearisation(const GradientJob* job, Linearisation* s, char* scratch) noexcept nogil:
    # Returns the size of the scratch.
    cdef char* free = scratch
    s.dim, s.rows, s.across = job.extent.dim, job.extent.rows, gradients_go_across(job.extent)
    s.height = s.dim if s.across else blocks_in(s.dim)
    cdef Py_ssize_t staged_rows = s.dim if s.across else max(<Py_ssize_t> LANES, s.rows)
    s.L = carve_triangle(s, &free)
    s.dL = carve_triangle(s, &free)
    s.X = carve_vecs(&free, s.rows * s.height)
    s.dX = carve_vecs(&free, s.rows * s.height)
    s.weights = carve_vecs(&free, s.rows)
    s.dweights = carve_vecs(&free, s.rows)
    if job.backwards:
        s.M = carve_triangle(s, &free)
        s.U = carve_vecs(&free, s.rows * s.height)
    s.spare = carve_vecs(&free, 4 * s.rows + s.height + 2 * s.dim + 1)
    s.used = <unsigned*> carve(&free, s.rows * sizeof(unsigned))
    s.staging = <real*> carve_vecs(&free, (job.result.size != REAL_BYTES) * (staged_rows * max(s.height, 1) + 1))
    return free - scratch


cdef inline void sweep_either_way(Linearisation* s, unsigned active, bint backwards, Py_ssize_t rows,
                                  bint across) noexcept nogil:
    if backwards:
        s.dfade = pull_back(s[0], active, rows, across)
    else:
        push_forward(s[0], active, rows, across)


cdef void sweep_linearisation(Linearisation* s, unsigned active, bint backwards) noexcept nogil:
    if s.rows == 1 and s.across:
        sweep_either_way(s, active, backwards, 1, True)
    elif s.rows == 1:
        sweep_either_way(s, active, backwards, 1, False)
    else:
        sweep_either_way(s, active, backwards, s.rows, s.across)


cdef inline int begin_items(Linearisation* s, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    # Gives the lanes to the next items, and returns their number.
    cdef int r
    s.at.row, s.at.active, s.at.series, s.at.shifted = 0, ALL_LANES, False, False
    s.at.used = <int> min(stop - start, pitch_of(s.across))
    for r in range(LANES):
        s.at.positions[r] = start + min(r, s.at.used - 1)
    return s.at.used


cdef void differentiate(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef GradientJob* job = <GradientJob*> context
    cdef unsigned active
    cdef Linearisation s
    carve_linearisation(job, &s, scratch)
    while start < stop:
        start += begin_items(&s, start, stop)
        active, s.dfade = read_use(&s, &job.point[4]), splat(0)
        move_triangle(&s, &s.dL, &job.result if job.backwards else &job.parts[0], False)
        if active and job.backwards:
            active = keep_lanes(&s, active & nonzero_lanes(&s, &s.dL))
        if active:
            move_triangle(&s, &s.L, &job.point[0], False)
            read_samples(&s, s.X, s.weights, &s.fade, job.point + 1)
            if not job.backwards:
                read_samples(&s, s.dX, s.dweights, &s.dfade, job.parts + 1)
            sweep_linearisation(&s, active, job.backwards)
        move_triangle(&s, &s.dL, &job.parts[0] if job.backwards else &job.result, True)
        if job.backwards:
            write_samples(&s, s.dX, s.dweights, &s.dfade, job.parts + 1)


cdef Plan plan_gradients(const GradientJob* job) noexcept nogil:
    cdef Linearisation s
    cdef Py_ssize_t size = carve_linearisation(job, &s, NULL)
    return Plan(differentiate, LANES if s.across else 1, 50 + triangular(s.dim + 4) * (s.rows + 3) * 4.0 / LANES, size,
                True)


cdef void describe_part(Operand* operand, void* data, Extent n, int part, int entry_bytes) noexcept nogil:
    # Part 0 … 4 of a point. All of an item's numbers make one row, but `use` has a row for each sample.
    cdef Py_ssize_t length = n.dim * n.dim if part == 0 else n.rows * n.dim if part == 1 else n.rows if part == 2 else 1
    dense_operand(operand, data, n.rows if part == 4 else 1, length, 1 if part == 4 else entry_bytes)


cdef void* dense_data(cnp.ndarray array, dtype, tuple shape, bint written) except? NULL:
    cdef object given = array
    if given.dtype != dtype or given.shape != shape:
        raise TypeError(f"a derivative needs {dtype} of shape {shape}, but was given {given.dtype} of {given.shape}")
    if not cnp.PyArray_IS_C_CONTIGUOUS(array) or written and not cnp.PyArray_ISWRITEABLE(array):
        raise ValueError("a derivative needs arrays in C order, and results that can be written")
    return cnp.PyArray_DATA(array)


cdef int read_part(Operand* operand, Extent n, int part, cnp.ndarray array, dtype, tuple shape, bint written) except -1:
    describe_part(operand, dense_data(array, dtype, shape, written), n, part, cnp.PyArray_ITEMSIZE(array))
    return 0


def derivative(tuple point, tuple parts, result, bint backwards):
    """At the point (L, X, weight, fade, use), fill `result` from the tangents of the first four, or the other way."""
    cdef GradientJob job
    cdef int i
    if len(point) != 5 or len(parts) != 4 or point[1].ndim < 2:
        raise ValueError("a derivative needs a point of five arrays, with samples (..., rows, dim), and four parts")
    *leading, rows, dim = point[1].shape
    batch = tuple(leading)
    shapes = (batch + (dim, dim), batch + (rows, dim), batch + (rows,), batch)
    job.extent, job.backwards = Extent(cnp.PyArray_SIZE(point[3]), rows, dim), backwards
    dtype = cnp.PyArray_DescrFromType(cnp.NPY_FLOAT32 if point[1].itemsize == 4 else cnp.NPY_FLOAT64)
    for i in range(4):
        read_part(job.point + i, job.extent, i, point[i], dtype, shapes[i], False)
        read_part(job.parts + i, job.extent, i, parts[i], dtype, shapes[i], backwards)
    read_part(job.point + 4, job.extent, 4, point[4], cnp.PyArray_DescrFromType(cnp.NPY_BOOL), shapes[2], False)
    read_part(&job.result, job.extent, 0, result, dtype, shapes[0], not backwards)
    run_plan(plan_gradients(&job), &job, job.extent.items)


cdef void* derivative_for_xla(const XlaCall* call, bint backwards) noexcept nogil:
    # The inputs are the point, and then the derivatives that are given.
    if xla_only_asks(call):
        return NULL
    cdef void* refusal = xla_refusal(call, "LXwfuL", "LXwf", 0) if backwards else xla_refusal(call, "LXwfuLXwf", "L", 0)
    if refusal != NULL:
        return refusal
    cdef XlaBuffer** inputs = call.inputs.each
    cdef XlaBuffer** outputs = call.outputs.each
    cdef GradientJob job
    cdef int i, size = 4 if inputs[1].dtype == XLA_FLOAT32 else 8
    job.extent, job.backwards = extent_of(inputs[1]), backwards
    describe_part(&job.result, inputs[5].data if backwards else outputs[0].data, job.extent, 0, size)
    for i in range(5):
        describe_part(job.point + i, inputs[i].data, job.extent, i, size)
    for i in range(4):
        describe_part(job.parts + i, outputs[i].data if backwards else inputs[5 + i].data, job.extent, i, size)
    return xla_outcome(call, run_without_python(plan_gradients(&job), &job, job.extent.items))


cdef void* tangent_for_xla(const XlaCall* call) noexcept nogil:
    return derivative_for_xla(call, False)


cdef void* cotangents_for_xla(const XlaCall* call) noexcept nogil:
    return derivative_for_xla(call, True)


def xla_handler(bint backwards):
    """The capsule for `jax.ffi.register_ffi_target`."""
    return PyCapsule_New(<void*> cotangents_for_xla if backwards else <void*> tangent_for_xla, NULL, NULL)
