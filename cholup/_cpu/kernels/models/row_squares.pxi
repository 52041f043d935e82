# The diagonal of L Lᵀ for a bank's factors, from which a model takes the sizes of its variables.

cdef struct SquaresJob:
    Stack stack
    char* out
    Py_ssize_t stride  # from item to item
    Py_ssize_t step


cdef void squares_lanes(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const SquaresJob* job = <SquaresJob*> context
    cdef Py_ssize_t i, k, dim = job.stack.first.dim
    cdef vec* sums = <vec*> scratch
    cdef const vec* column
    cdef Factor f
    while start < stop:
        f = factor_of(&job.stack, start)
        memset(sums, 0, dim * VECTOR_BYTES)
        for k in range(dim):
            column = <vec*> element(&f, 0, k)
            for i in range(k, dim):
                sums[i] = multiply_add(column[i], column[i], sums[i])
            store_strided(job.out + start * job.stride + k * job.step, job.stride, sums[k], first_lanes(stop - start))
        start += LANES


cdef void squares_columns(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const SquaresJob* job = <SquaresJob*> context
    cdef Py_ssize_t item, i, k, dim = job.stack.first.dim
    cdef real* sums = <real*> scratch
    cdef const real* column
    cdef Factor f
    for item in range(start, stop):
        f = factor_of(&job.stack, item)
        memset(sums, 0, dim * REAL_BYTES)
        for k in range(dim):
            column = <real*> element(&f, 0, k)
            for i in range(k, dim):
                sums[i] += column[i] * column[i]
            put(job.out + item * job.stride + k * job.step, sums[k])


def row_squares(bank, cnp.ndarray out):
    """Put the sums of squares of each factor's first d rows in `out`, shape (n, d)."""
    cdef SquaresJob job
    read_stack(&job.stack, bank)
    job.out, job.stride, job.step = cnp.PyArray_BYTES(out), cnp.PyArray_STRIDE(out, 0), cnp.PyArray_STRIDE(out, 1)
    cdef Py_ssize_t count = job.stack.batch.size, dim = cnp.PyArray_DIM(out, 1)
    cdef double time = 2 + triangular(dim) * 0.5 / LANES
    job.stack.first.dim = dim
    if job.stack.interleaved:
        run(squares_lanes, &job, count, LANES, time, dim * VECTOR_BYTES)
    else:
        run(squares_columns, &job, count, 1, time + dim * 3, dim * REAL_BYTES)
