# The derivatives' job, and its entry points for NumPy arrays and for XLA. Every array is in C order, with all the
# batch's axes. An item that uses no row passes the derivative of its factor through. So does one whose
# cotangent is zero, which then adds exactly nothing to an input that it shares, even if it is singular.

cdef struct GradientJob:
    Extent extent
    bint single, backwards
    void* point[5]  # L, X, weight, fade, use
    void* parts[4]  # the derivatives of the first four: given if forwards, or else found
    void* result  # the derivative of the new factors


include "transfer.pxi"
include "sweeps.pxi"


cdef inline bint gradients_go_across(Extent n) noexcept nogil:
    return hides_pivots(n.items, n.dim, LARGEST_GRADIENT_ACROSS)


cdef inline vec* next_vectors(vec** free, Py_ssize_t count) noexcept nogil:
    free[0] += count
    return free[0] - count


cdef Py_ssize_t open_sheet(const GradientJob* job, Sheet* s, char* scratch) noexcept nogil:
    # Shares the scratch out, and returns its size.
    cdef vec* free = <vec*> scratch
    s.dim, s.rows, s.single, s.across = job.extent.dim, job.extent.rows, job.single, gradients_go_across(job.extent)
    s.height = s.dim if s.across else blocks_in(s.dim)
    cdef Py_ssize_t staged_rows = max(s.dim if s.across else <Py_ssize_t> LANES, s.rows)
    s.L, s.dL = next_vectors(&free, square_vectors(s)), next_vectors(&free, square_vectors(s))
    s.X, s.dX = next_vectors(&free, s.rows * s.height), next_vectors(&free, s.rows * s.height)
    s.weights, s.dweights = next_vectors(&free, s.rows), next_vectors(&free, s.rows)
    s.M = next_vectors(&free, job.backwards * square_vectors(s))
    s.U = next_vectors(&free, job.backwards * s.rows * s.height)
    s.spare = next_vectors(&free, 4 * s.rows + s.height + 2 * s.dim + 1)
    s.used = <unsigned*> next_vectors(&free, blocks_in(s.rows))
    s.staging = <real*> next_vectors(&free, s.single * (staged_rows * max(s.height, 1) + 1))
    return <char*> free - scratch


cdef inline void sweep_sheet(Sheet* s, unsigned active, bint backwards, Py_ssize_t rows, bint across) noexcept nogil:
    if backwards:
        s.dfade = pull_back(s[0], active, rows, across)
    else:
        push_forward(s[0], active, rows, across)


cdef void differentiate(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef GradientJob* job = <GradientJob*> context
    cdef unsigned active
    cdef Sheet s
    open_sheet(job, &s, scratch)
    while start < stop:
        consecutive_group(&s.group, start, stop if s.across else start + 1)
        start += s.group.used
        active, s.dfade = read_use(&s, <char*> job.point[4]), splat(0)
        read_triangle(&s, s.dL, job.result if job.backwards else job.parts[0])
        if active and job.backwards:
            active = keep_lanes(&s, active & nonzero_lanes(&s, s.dL))
        if active:
            read_triangle(&s, s.L, job.point[0])
            read_samples(&s, s.X, s.weights, &s.fade, job.point + 1)
            if not job.backwards:
                read_samples(&s, s.dX, s.dweights, &s.dfade, job.parts + 1)
            if s.rows == 1 and s.across:
                sweep_sheet(&s, active, job.backwards, 1, True)
            elif s.rows == 1:
                sweep_sheet(&s, active, job.backwards, 1, False)
            else:
                sweep_sheet(&s, active, job.backwards, s.rows, s.across)
        write_triangle(&s, s.dL, job.parts[0] if job.backwards else job.result)
        if job.backwards:
            write_samples(&s, s.dX, s.dweights, &s.dfade, job.parts + 1)


cdef Plan plan_gradients(const GradientJob* job) noexcept nogil:
    cdef Sheet s
    cdef Py_ssize_t size = open_sheet(job, &s, NULL)
    return Plan(differentiate, LANES if s.across else 1, 50 + triangular(s.dim + 4) * (s.rows + 3) * 4.0 / LANES, size,
                True)


cdef int find_data(void** data, cnp.ndarray array, dtype, tuple shape, bint written) except -1:
    cdef object given = array
    if given.dtype != dtype or given.shape != shape:
        raise TypeError(f"a derivative needs {dtype} of shape {shape}, but was given {given.dtype} of {given.shape}")
    if not cnp.PyArray_IS_C_CONTIGUOUS(array) or written and not cnp.PyArray_ISWRITEABLE(array):
        raise ValueError("a derivative needs arrays in C order, and results that can be written")
    data[0] = cnp.PyArray_DATA(array)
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
    job.single, job.backwards = point[1].itemsize == 4, backwards
    dtype = cnp.PyArray_DescrFromType(cnp.NPY_FLOAT32 if job.single else cnp.NPY_FLOAT64)
    for i in range(4):
        find_data(job.point + i, point[i], dtype, shapes[i], False)
        find_data(job.parts + i, parts[i], dtype, shapes[i], backwards)
    find_data(job.point + 4, point[4], cnp.PyArray_DescrFromType(cnp.NPY_BOOL), shapes[2], False)
    find_data(&job.result, result, dtype, shapes[0], not backwards)
    job.extent = Extent(cnp.PyArray_SIZE(point[3]), rows, dim)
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
    cdef int i
    job.extent, job.single, job.backwards = extent_of(inputs[1]), inputs[1].dtype == XLA_FLOAT32, backwards
    job.result = inputs[5].data if backwards else outputs[0].data
    for i in range(5):
        job.point[i] = inputs[i].data
    for i in range(4):
        job.parts[i] = outputs[i].data if backwards else inputs[5 + i].data
    return xla_outcome(call, run_without_python(plan_gradients(&job), &job, job.extent.items))


cdef void* tangent_for_xla(const XlaCall* call) noexcept nogil:
    return derivative_for_xla(call, False)


cdef void* cotangents_for_xla(const XlaCall* call) noexcept nogil:
    return derivative_for_xla(call, True)


def xla_handler(bint backwards):
    """The capsule for `jax.ffi.register_ffi_target`."""
    return PyCapsule_New(<void*> cotangents_for_xla if backwards else <void*> tangent_for_xla, NULL, NULL)
