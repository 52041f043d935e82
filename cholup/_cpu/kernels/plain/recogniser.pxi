# Recognises ordinary arguments. A small call is all overhead, so these go straight to the kernel. Nothing is refused
# here: whatever is not recognised takes the checked path, which hands the kernel the same values.

cdef extern from "numpy/arrayscalars.h":
    bint is_numpy_scalar "PyObject_TypeCheck" (object value, void* kind)
    char PyIntegerArrType_Type, PyTimedeltaArrType_Type, PyBoolArrType_Type
    char PyHalfArrType_Type, PyFloatArrType_Type, PyCFloatArrType_Type

cdef enum:
    NO_AXIS = -1


cdef struct Call:
    # What the arguments must fit: the batch, and the bytes that the call writes, which no input may share.
    Batch batch
    const char* written
    const char* written_stop


cdef inline bint is_integer(object value) noexcept:
    return type(value) is int or (is_numpy_scalar(value, &PyIntegerArrType_Type)
                                  and not is_numpy_scalar(value, &PyTimedeltaArrType_Type))


cdef object plain_number(object value):
    # A real scalar of Python's or NumPy's as the float that equals it, or else None.
    if type(value) is float:
        return value
    if is_integer(value):
        return float(value) if -(<long long> 1 << 53) <= int(value) <= <long long> 1 << 53 else None
    if (isinstance(value, float) or type(value) is bool or is_numpy_scalar(value, &PyFloatArrType_Type)
            or is_numpy_scalar(value, &PyHalfArrType_Type) or is_numpy_scalar(value, &PyBoolArrType_Type)):
        return float(value)
    return None


cdef inline int type_of(object value) noexcept:
    # Of an ndarray in the machine's byte order.
    if type(value) is cnp.ndarray and cnp.PyArray_ISNOTSWAPPED(<cnp.ndarray> value):
        return cnp.PyArray_TYPE(<cnp.ndarray> value)
    return cnp.NPY_NOTYPE


cdef inline Py_ssize_t axis_size(object array, int axis) noexcept:
    # The axis counts from the end.
    return cnp.PyArray_DIM(<cnp.ndarray> array, cnp.PyArray_NDIM(<cnp.ndarray> array) + axis)


cdef inline bint has_matrices(object value, int type_number) noexcept:
    return type_of(value) == type_number and cnp.PyArray_NDIM(<cnp.ndarray> value) >= 2


cdef bint takes_result(Call* call, cnp.ndarray matrices, object out) noexcept:
    # Whether the result goes to new memory, or in place to an array with no gaps.
    call.written = call.written_stop = NULL
    if out is None:
        return True
    call.written = cnp.PyArray_BYTES(matrices)
    call.written_stop = call.written + cnp.PyArray_NBYTES(matrices)
    return out is matrices and cnp.PyArray_ISONESEGMENT(matrices) and cnp.PyArray_ISWRITEABLE(matrices)


cdef bint fits(object value, int type_number, const Call* call, Py_ssize_t first=NO_AXIS,
               Py_ssize_t second=NO_AXIS) noexcept:
    # An array of that type with the batch's axes and then those of these lengths, clear of what is written.
    cdef int axis, ndim = call.batch.ndim + (first != NO_AXIS) + (second != NO_AXIS)
    if type_of(value) != type_number or cnp.PyArray_NDIM(<cnp.ndarray> value) != ndim:
        return False
    cdef const char* start = cnp.PyArray_BYTES(<cnp.ndarray> value)
    cdef const char* stop = start + cnp.PyArray_ITEMSIZE(<cnp.ndarray> value)
    cdef Py_ssize_t length, reach
    for axis in range(ndim):
        length = call.batch.shape[axis] if axis < call.batch.ndim else first if axis == call.batch.ndim else second
        if cnp.PyArray_DIM(<cnp.ndarray> value, axis) != length:
            return False
        reach = (length - 1) * cnp.PyArray_STRIDE(<cnp.ndarray> value, axis)
        start, stop = start + min(reach, 0), stop + max(reach, 0)
    return stop <= call.written or call.written_stop <= start


cdef inline bint fits_as_mask(object value, const Call* call, Py_ssize_t rows=NO_AXIS) noexcept:
    return value is None or fits(value, cnp.NPY_BOOL, call, rows)


cdef inline bint fits_as_floats(object value, const Call* call, Py_ssize_t length=NO_AXIS) noexcept:
    return fits(value, cnp.NPY_FLOAT64, call, length) or fits(value, cnp.NPY_FLOAT32, call, length)


cdef Py_ssize_t read_entries(Operand* entries, cnp.ndarray array) except -1:
    # Gives each entry a position, and returns their number.
    cdef Batch every
    read_batch(&every, array, cnp.PyArray_NDIM(array))
    read_operand(entries, array, &every)
    return every.size


cdef inline double float_entry(const Operand* entries, Py_ssize_t position) noexcept:
    cdef double wide
    cdef float narrow
    if entries.size == 8:
        return (<double*> memcpy(&wide, address(entries, position), 8))[0]
    return (<float*> memcpy(&narrow, address(entries, position), 4))[0]


cdef bint any_negative(object weights) except -1:
    # Of a float, or of an array of floats.
    cdef Operand entries
    cdef Py_ssize_t i
    if type(weights) is float:
        return <double> weights < 0
    for i in range(read_entries(&entries, weights)):
        if float_entry(&entries, i) < 0:
            return True
    return False


cdef object plain_weights(object value, const Call* call, Py_ssize_t rows, double sign):
    # A number or an array of floats, times `sign`, and in the kernels' precision; or else None.
    if not fits_as_floats(value, call, rows):
        value = plain_number(value)
        return value if value is None or sign > 0 else -<double> value
    if sign > 0 and type_of(value) == real_type():
        return value
    cdef cnp.ndarray weights = cnp.PyArray_EMPTY(cnp.PyArray_NDIM(value), cnp.PyArray_DIMS(value), real_type(), 0)
    cdef real* values = <real*> cnp.PyArray_DATA(weights)
    cdef Operand entries
    cdef Py_ssize_t i
    for i in range(read_entries(&entries, value)):
        values[i] = sign * float_entry(&entries, i)
    return weights


cdef inline cnp.ndarray new_status(const Call* call):
    return cnp.PyArray_ZEROS(call.batch.ndim, <cnp.npy_intp*> call.batch.shape, cnp.NPY_INT8, 0)
