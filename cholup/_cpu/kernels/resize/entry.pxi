# The entry points for inserting and deleting. The result comes as zeros, and each returns the status.

cdef struct ResizeJob:
    Stack source
    Stack target
    Py_ssize_t position
    signed char* status


include "copying.pxi"


cdef inline cnp.ndarray zeros_for(Batch batch, Py_ssize_t length, int type_number):
    # A vector for each item, or with a negative length one number.
    batch.shape[batch.ndim] = length
    return cnp.PyArray_ZEROS(batch.ndim + (length >= 0), batch.shape, type_number, 0)


cdef inline signed char* codes_of(cnp.ndarray status) noexcept:
    return <signed char*> cnp.PyArray_DATA(status)


cdef cnp.ndarray begin_resize(ResizeJob* job, factors, result, Py_ssize_t position):
    read_stack(&job.source, factors)
    read_stack(&job.target, result)
    cdef cnp.ndarray status = zeros_for(job.target.batch, -1, cnp.NPY_INT8)
    job.position, job.status = position, codes_of(status)
    cdef double time = triangular(job.target.first.dim + 8) * SCALAR_BYTES / 16.0
    run(copy_items_around, job, job.target.batch.size, 1, time, 0)
    return status


cdef cnp.ndarray change_the_rest(const ResizeJob* job, Py_ssize_t first, x, double weight):
    # A rank-1 change of the variables from `first` on.
    cdef cnp.ndarray status = zeros_for(job.target.batch, -1, cnp.NPY_INT8)
    cdef UpdateJob change
    change.stack = job.target
    change.stack.first.data = element(&job.target.first, first, first)
    change.stack.first.dim -= first
    run_update(&change, x, weight, 1.0, None, status)
    return status


def delete(factors, result, Py_ssize_t position):
    """The later variables take over what they shared with the deleted one."""
    cdef ResizeJob job
    cdef Py_ssize_t item
    status = begin_resize(&job, factors, result, position)
    added = change_the_rest(&job, position, factors[..., position + 1:, position], 1)
    for item in range(job.target.batch.size):
        job.status[item] = BAD_FACTOR if codes_of(added)[item] else job.status[item]
    return status


cdef int write_border(const Matrix* f, Py_ssize_t p, const char* column, Py_ssize_t step, const scalar* row,
                      scalar* below) noexcept nogil:
    # Fills row and column p, from l and from L₃₁ l in `below`. Returns the status that the column and the pivot give.
    cdef double squares = get(column + p * step)
    cdef vec probe = watch(splat(0), splat(squares))
    cdef Py_ssize_t i
    cdef scalar entry
    for i in range(p):
        probe, squares = watch_num(probe, splat_num(get_scalar(column + i * step))), squares - scalar_square(row[i])
        put_scalar(element(f, p, i), scalar_conjugate(row[i]))
    cdef real pivot = sqrt(squares)
    put(element(f, p, p), pivot)
    for i in range(p + 1, f.dim):
        entry = get_scalar(column + i * step)
        probe, below[i] = watch_num(probe, splat_num(entry)), scalar_over(entry - below[i], pivot)
        put_scalar(element(f, i, p), below[i])
    return NOT_FINITE if alarmed(probe) else OK if pivot > 0 else NOT_POSITIVE_DEFINITE


cdef bint border_has_margin(const ResizeJob* job, Py_ssize_t item, real diagonal) noexcept nogil:
    # Wherever the new variable stands, 1 − |p|² is the share of its diagonal entry that the others leave: the ratio of
    # the determinants, over that entry.
    cdef Matrix old = factor_of(&job.source, item), new = factor_of(&job.target, item)
    cdef Py_ssize_t k, p = job.position
    cdef double share = get(element(&new, p, p)) / sqrt(diagonal)
    for k in range(p, old.dim):
        share *= get(element(&new, k + 1, k + 1)) / scalar_modulus(get_scalar(element(&old, k, k)))
    return share * share > least_margin(new.dim)


def insert(factors, result, Py_ssize_t position, cnp.ndarray column):
    """L₁₁ l = a₁,  pivot² = a₂ − lᴴl,  below = (a₃ − L₃₁ l) / pivot,  and L₃₃ gives up below·belowᴴ."""
    cdef ResizeJob job
    cdef SolveJob solving
    cdef Operand columns
    cdef Matrix f
    cdef int border
    status = begin_resize(&job, factors, result, position)
    cdef Py_ssize_t item, size = job.target.first.dim
    cdef cnp.ndarray row = zeros_for(job.target.batch, size, scalar_type())
    cdef cnp.ndarray below = zeros_for(job.target.batch, size, scalar_type())
    solved = zeros_for(job.target.batch, -1, cnp.NPY_INT8)
    solving.stack = job.target
    solving.stack.first.dim = position
    run_solve(&solving, column, row, solved, True, False)
    if 0 < position < size - 1:
        solving.stack.first.dim = size
        run_solve(&solving, row, below, zeros_for(job.target.batch, -1, cnp.NPY_INT8), True, False, True)
    read_operand(&columns, column, &job.target.batch)
    for item in range(job.target.batch.size):
        f = factor_of(&job.target, item)
        border = write_border(&f, position, address(&columns, item), columns.step,
                              <scalar*> cnp.PyArray_DATA(row) + item * size,
                              <scalar*> cnp.PyArray_DATA(below) + item * size)
        if border == NOT_FINITE or job.status[item] == OK:
            job.status[item] = SINGULAR if border != NOT_FINITE and codes_of(solved)[item] == SINGULAR else border
    if position + 1 < size:
        removed = change_the_rest(&job, position + 1, below[..., position + 1:], -1)
        for item in range(job.target.batch.size):
            if codes_of(removed)[item] and job.status[item] == OK:
                job.status[item] = BAD_FACTOR if codes_of(removed)[item] == BAD_FACTOR else NOT_POSITIVE_DEFINITE
    for item in range(job.target.batch.size):
        if job.status[item] == OK:
            if not border_has_margin(&job, item, get(address(&columns, item) + position * columns.step)):
                job.status[item] = NOT_POSITIVE_DEFINITE
    return status
