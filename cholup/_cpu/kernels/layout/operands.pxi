# Addresses of the arguments' elements. Strides are in bytes, and no array is ever copied to make it regular.

cdef enum:
    MAX_AXES = 64


# The values of cholup.Status.
cdef enum:
    OK = 0
    NOT_POSITIVE_DEFINITE = 1
    NOT_FINITE = 2
    SINGULAR = 3
    INVALID_ARGUMENT = 4
    BAD_FACTOR = 5
    NOT_SYMMETRIC = 6
    OUT_OF_ORDER = 8


cdef struct Axes:
    # Maps a flat C-order position to an offset. Innermost first; neighbours that step evenly are merged.
    int count
    Py_ssize_t size[MAX_AXES]
    Py_ssize_t stride[MAX_AXES]


cdef void read_axes(Axes* axes, cnp.ndarray array, int first, int count, const cnp.npy_intp* shape) noexcept:
    # `count` axes of `array` from `first` on, broadcast to `shape`.
    cdef int axis, n = 0
    cdef Py_ssize_t stride
    axes.stride[0] = 0
    for axis in range(count - 1, -1, -1):
        if shape[axis] == 1:
            continue
        stride = 0 if cnp.PyArray_DIM(array, first + axis) == 1 else cnp.PyArray_STRIDE(array, first + axis)
        if n and stride == axes.stride[n - 1] * axes.size[n - 1]:
            axes.size[n - 1] *= shape[axis]
        else:
            axes.size[n], axes.stride[n] = shape[axis], stride
            n += 1
    axes.count = n


cdef Py_ssize_t nested_offset(const Axes* axes, Py_ssize_t position) noexcept nogil:
    cdef Py_ssize_t total = 0
    cdef int axis
    for axis in range(axes.count - 1):
        total += position % axes.size[axis] * axes.stride[axis]
        position //= axes.size[axis]
    return total + position * axes.stride[axes.count - 1]


cdef inline Py_ssize_t offset(const Axes* axes, Py_ssize_t position) noexcept nogil:
    return nested_offset(axes, position) if rarely(axes.count > 1) else position * axes.stride[0]


cdef struct Batch:
    int ndim
    Py_ssize_t size
    cnp.npy_intp shape[MAX_AXES]


cdef void read_batch(Batch* batch, cnp.ndarray array, int ndim) noexcept:
    cdef int axis
    batch.ndim, batch.size = ndim, 1
    for axis in range(ndim):
        batch.shape[axis] = cnp.PyArray_DIM(array, axis)
        batch.size *= batch.shape[axis]


cdef struct Operand:
    # A scalar, vector or matrix for each position of a batch. `data` is NULL for an absent mask.
    char* data
    Py_ssize_t step  # along the last axis
    Py_ssize_t row_step  # along the first axis after the batch
    real constant
    char kind  # as in a dtype, and like `size` of one part
    int size, parts
    bint swapped
    Axes axes


cdef int read_operand(Operand* operand, object value, const Batch* batch) except -1:
    # `value` is None, a float, or an array whose leading axes broadcast to the batch.
    cdef cnp.ndarray array
    cdef int ndim
    operand.step = operand.row_step = operand.axes.count = operand.axes.stride[0] = 0
    operand.kind, operand.size, operand.parts, operand.swapped = b"f", REAL_BYTES, 1, False
    if value is None:
        operand.data = NULL
    elif not cnp.PyArray_Check(value):
        operand.constant = value
        operand.data = <char*> &operand.constant
    else:
        array = <cnp.ndarray> value
        operand.data, ndim = cnp.PyArray_BYTES(array), cnp.PyArray_NDIM(array)
        operand.kind, operand.size = array.descr.kind, cnp.PyArray_ITEMSIZE(array)
        operand.swapped = not cnp.PyArray_ISNOTSWAPPED(array)
        if operand.kind == b"c":
            operand.kind, operand.size, operand.parts = b"f", operand.size // 2, 2
        if ndim:
            read_axes(&operand.axes, array, 0, batch.ndim, batch.shape)
        if ndim > batch.ndim:
            operand.step = cnp.PyArray_STRIDE(array, ndim - 1)
            if cnp.PyArray_DIM(array, batch.ndim) != 1:
                operand.row_step = cnp.PyArray_STRIDE(array, batch.ndim)
    return 0


cdef inline char* address(const Operand* operand, Py_ssize_t position) noexcept nogil:
    return operand.data + offset(&operand.axes, position)


cdef inline bint is_shared(const Operand* operand) noexcept nogil:
    # Whether every position has the same address.
    return operand.axes.count <= 1 and operand.axes.stride[0] == 0


cdef inline bint in_use(const Operand* mask, Py_ssize_t position) noexcept nogil:
    return mask.data == NULL or address(mask, position)[0] != 0


cdef struct Stack:
    Matrix first
    bint interleaved
    real rounding  # a solve takes a pivot below this share of its row's 1-norm as zero
    Batch batch
    Axes axes  # from item to item, or from group to group if interleaved


cdef int read_stack(Stack* stack, object factors) except -1:
    # `factors` is an array (..., d, d), lower triangular, or a bank's `Packed` triangles.
    cdef cnp.ndarray array
    cdef int axis, ndim
    if cnp.PyArray_Check(factors):
        array = <cnp.ndarray> factors
        ndim = cnp.PyArray_NDIM(array) - 2
        read_batch(&stack.batch, array, ndim)
        read_axes(&stack.axes, array, 0, ndim, stack.batch.shape)
        stack.first.dim, stack.first.shrink = cnp.PyArray_DIM(array, ndim), 0
        stack.first.down, stack.first.across = cnp.PyArray_STRIDE(array, ndim), cnp.PyArray_STRIDE(array, ndim + 1)
        stack.interleaved, stack.rounding = False, 0
    else:
        array, shape = factors.data, factors.batch
        stack.batch.ndim, stack.batch.size = len(shape), 1
        for axis in range(stack.batch.ndim):
            stack.batch.shape[axis] = shape[axis]
            stack.batch.size *= stack.batch.shape[axis]
        stack.first.dim = factors.dim
        stack.first.down = stack.first.shrink = cnp.PyArray_DIM(array, 2) * SCALAR_BYTES
        stack.first.across = stack.first.dim * stack.first.down
        stack.axes.count, stack.axes.stride[0] = 1, cnp.PyArray_STRIDE(array, 0)
        stack.interleaved, stack.rounding = cnp.PyArray_DIM(array, 2) > 1, factors.rounding
    stack.first.data, stack.first.ahead = cnp.PyArray_BYTES(array), 0
    return 0


cdef inline void dense_stack(Stack* stack, void* data, Py_ssize_t count, Py_ssize_t dim) noexcept nogil:
    # An array (count, dim, dim) in C order.
    stack.first = Matrix(<char*> data, dim, dim * SCALAR_BYTES, SCALAR_BYTES, 0, 0)
    stack.interleaved, stack.batch.ndim, stack.batch.size, stack.batch.shape[0] = False, 1, count, count
    stack.axes.count, stack.axes.stride[0], stack.rounding = 1, dim * dim * SCALAR_BYTES, 0


cdef inline void dense_operand(Operand* operand, void* data, Py_ssize_t rows, Py_ssize_t length,
                               Py_ssize_t entry_bytes) noexcept nogil:
    # An array (count, rows, length) in C order, of floats or of bools.
    operand.kind, operand.size, operand.parts = b"f" if entry_bytes > 1 else b"b", entry_bytes, 1
    operand.swapped = False
    operand.data, operand.step, operand.row_step = <char*> data, entry_bytes, length * entry_bytes
    operand.axes.count, operand.axes.stride[0] = 1, rows * length * entry_bytes


cdef inline Matrix factor_of(const Stack* stack, Py_ssize_t item) noexcept nogil:
    cdef Matrix f = stack.first
    if stack.interleaved:
        f.data += item // LANES * stack.axes.stride[0] + item % LANES * REAL_BYTES
    else:
        f.data += offset(&stack.axes, item)
    return f


cdef struct Extent:
    # Of samples (..., rows, dim).
    Py_ssize_t items, rows, dim


cdef inline Extent extent_of(const XlaBuffer* samples) noexcept nogil:
    cdef Extent extent = Extent(1, samples.shape[samples.rank - 2], samples.shape[samples.rank - 1])
    cdef Py_ssize_t axis
    for axis in range(samples.rank - 2):
        extent.items *= samples.shape[axis]
    return extent
