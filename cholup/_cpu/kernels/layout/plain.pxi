# Recognises ordinary arguments. A small call is all overhead, so the `try_` entry points take these straight to the
# kernel. Nothing is refused here: whatever is not recognised takes the checked path.

include "mistakes.pxi"


cdef inline int real_type() noexcept:
    return cnp.NPY_FLOAT64 if REAL_BYTES == 8 else cnp.NPY_FLOAT32


cdef inline int scalar_type() noexcept:
    if IS_COMPLEX:
        return cnp.NPY_COMPLEX128 if REAL_BYTES == 8 else cnp.NPY_COMPLEX64
    return real_type()


cdef inline bint is_plain(object value, int type_number) noexcept:
    # An ndarray of that type, with no gaps.
    return (type(value) is cnp.ndarray and cnp.PyArray_TYPE(<cnp.ndarray> value) == type_number
            and cnp.PyArray_ISNOTSWAPPED(<cnp.ndarray> value) and cnp.PyArray_ISONESEGMENT(<cnp.ndarray> value))


cdef inline bint is_plain_factors(object value) noexcept:
    cdef int ndim = cnp.PyArray_NDIM(<cnp.ndarray> value) if is_plain(value, scalar_type()) else 0
    return (ndim >= 2 and cnp.PyArray_ISWRITEABLE(<cnp.ndarray> value)
            and cnp.PyArray_DIM(<cnp.ndarray> value, ndim - 1) == cnp.PyArray_DIM(<cnp.ndarray> value, ndim - 2))


cdef bint is_plain_input(object value, int type_number, const Batch* batch, int own_axes, cnp.ndarray target) noexcept:
    # A plain array with the batch's axes and `own_axes` more, clear of the plain array `target`.
    cdef int axis
    if not is_plain(value, type_number) or cnp.PyArray_NDIM(<cnp.ndarray> value) != batch.ndim + own_axes:
        return False
    cdef cnp.ndarray array = <cnp.ndarray> value
    for axis in range(batch.ndim):
        if cnp.PyArray_DIM(array, axis) != batch.shape[axis]:
            return False
    return (cnp.PyArray_BYTES(array) + cnp.PyArray_NBYTES(array) <= cnp.PyArray_BYTES(target)
            or cnp.PyArray_BYTES(target) + cnp.PyArray_NBYTES(target) <= cnp.PyArray_BYTES(array))


cdef bint recognise(Stack* stack, factors, storage, x, int own_axes, decay, lower) except -1:
    # A complex upper factor is not the transpose of the lower one.
    if not (type(decay) is float and 1e-75 < <double> decay < 1e75
            and (lower is None or lower is True or (lower is False and not IS_COMPLEX))
            and (storage is not factors or is_plain_factors(factors))):
        return False
    read_stack(stack, factors)
    if lower is None and mistakes_in(stack):
        return False
    if lower is False:
        stack.first.down, stack.first.across = stack.first.across, stack.first.down
    return (is_plain_input(x, scalar_type(), &stack.batch, own_axes, storage)
            and cnp.PyArray_DIM(<cnp.ndarray> x, stack.batch.ndim + own_axes - 1) == stack.first.dim)


cdef object plain_weights(object value, const Batch* batch, int own_axes, cnp.ndarray target, double sign):
    # A float or a plain array of floats, times `sign`, and in the kernels' precision; or else None.
    if isinstance(value, float):
        return sign * <double> value
    cdef bint wide = is_plain_input(value, cnp.NPY_FLOAT64, batch, own_axes, target)
    if not (wide or is_plain_input(value, cnp.NPY_FLOAT32, batch, own_axes, target)):
        return None
    if sign > 0 and wide == (REAL_BYTES == 8):
        return value
    cdef cnp.ndarray given = <cnp.ndarray> value
    if not cnp.PyArray_ISALIGNED(given):
        return None
    cdef cnp.ndarray weights = cnp.PyArray_EMPTY(cnp.PyArray_NDIM(given), cnp.PyArray_DIMS(given), real_type(),
                                                 not cnp.PyArray_IS_C_CONTIGUOUS(given))
    cdef const void* source = cnp.PyArray_DATA(given)
    cdef real* values = <real*> cnp.PyArray_DATA(weights)
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(given)):
        values[i] = sign * ((<double*> source)[i] if wide else (<float*> source)[i])
    return weights


cdef bint is_plain_vectors(object value, const Batch* batch, cnp.ndarray weights, int axis) noexcept:
    # One vector an item, as long as that axis of its weights.
    return (is_plain_input(value, real_type(), batch, 1, weights)
            and cnp.PyArray_DIM(<cnp.ndarray> value, batch.ndim) == cnp.PyArray_DIM(weights, batch.ndim + axis))
