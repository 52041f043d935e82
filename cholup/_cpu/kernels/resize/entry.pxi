# The entry points for inserting and deleting. The result comes as zeros, and each returns the status.

cdef struct ResizeJob:
    Stack source
    Stack target
    Py_ssize_t position
    Py_ssize_t count  # of the variables from there on that only one of the two has
    Operand columns  # of the larger matrix, for those that are inserted
    signed char* status


include "copying.pxi"
include "border.pxi"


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
    job.count = llabs(job.target.first.dim - job.source.first.dim)
    cdef double time = triangular(job.target.first.dim + 8) * SCALAR_BYTES / 16.0
    run(copy_items_around, job, job.target.batch.size, 1, time, 0)
    return status


cdef cnp.ndarray change_the_rest(const ResizeJob* job, Py_ssize_t first, larger, double weight):
    # Adds to the variables from `first` on, or takes from them, what they share with the block in the `larger` factors.
    cdef cnp.ndarray status = zeros_for(job.target.batch, -1, cnp.NPY_INT8)
    cdef Py_ssize_t p = job.position, count = job.count
    cdef Stack rest = job.target
    cdef UpdateJob one
    cdef ManyJob many
    if first == rest.first.dim:
        return status
    rest.first = trailing_block(&job.target.first, first)
    if count == 1:  # a rotation is cheaper than a reflection
        one.stack = rest
        run_update(&one, larger[..., p + 1:, p], weight, 1.0, None, status)
    else:
        many.stack = rest
        run_many(&many, larger[..., p + count:, p:p + count].swapaxes(-1, -2), weight, 1.0, None, status, weight < 0)
    return status


def delete(factors, result, Py_ssize_t position):
    """The later variables take over what they shared with the deleted ones, which are as many as `result` lacks."""
    cdef ResizeJob job
    cdef Py_ssize_t item
    status = begin_resize(&job, factors, result, position)
    added = change_the_rest(&job, position, factors, 1)
    for item in range(job.target.batch.size):
        job.status[item] = BAD_FACTOR if codes_of(added)[item] else job.status[item]
    return status


cdef cnp.ndarray solve_for_each_new(const ResizeJob* job, Matrix block, b, out):
    # Applies the inverse of that block of the result to the vectors (..., count, ·), and returns their status.
    cdef cnp.ndarray status = zeros_for(job.target.batch, job.count, cnp.NPY_INT8)
    cdef SolveJob solving
    solving.stack = job.target
    solving.stack.first = block
    solving.stack.batch.shape[job.target.batch.ndim] = 1
    solving.stack.batch.ndim += 1
    run_solve(&solving, b, out, status, True, False)
    return status


cdef int judge_margins(const ResizeJob* job) except -1:
    # Variable j's margin is 1 / (A⁻¹)ⱼⱼ Aⱼⱼ, or 1 / |L⁻¹ eⱼ √Aⱼⱼ|².
    cdef Py_ssize_t item, j, p = job.position, count = job.count, dim = job.target.first.dim
    doubtful = [item for item in range(job.target.batch.size)
                if job.status[item] == OK and not surely_has_margin(job, item)]
    if not doubtful:
        return 0
    cdef cnp.ndarray units = zeros_for(job.target.batch, count * (dim - p), scalar_type())
    cdef cnp.ndarray squares = zeros_for(job.target.batch, count, scalar_type())
    for item in doubtful:
        for j in range(count):
            put(<scalar*> cnp.PyArray_DATA(units) + (item * count + j) * (dim - p) + j,
                new_scale(job, address(&job.columns, item), j))
    shape = (<object> squares).shape + (dim - p,)
    solve_for_each_new(job, trailing_block(&job.target.first, p), units.reshape(shape), squares)
    for item in doubtful:
        for j in range(count):
            if not get(<scalar*> cnp.PyArray_DATA(squares) + item * count + j) * least_margin(dim) < 1:
                job.status[item] = NOT_POSITIVE_DEFINITE
    return 0


def insert(factors, result, Py_ssize_t position, cnp.ndarray columns):
    """L₁₁ L₂₁ᴴ = A₁₂,  L₂₂ L₂₂ᴴ = A₂₂ − L₂₁ L₂₁ᴴ,  L₃₂ L₂₂ᴴ = A₃₂ − L₃₁ L₂₁ᴴ,  and L₃₃ gives up L₃₂ L₃₂ᴴ.

    `columns` (..., k, d + k) has each new column of A along its last axis.
    """
    cdef ResizeJob job
    status = begin_resize(&job, factors, result, position)
    read_operand(&job.columns, columns, &job.target.batch)
    cdef Py_ssize_t item, count = job.count, stop = position + count, dim = job.target.first.dim
    solved = solve_for_each_new(&job, leading_block(job.target.first, position), columns, result[..., position:stop, :])
    for item in range(job.target.batch.size if count else 0):
        if job.status[item] == OK and codes_of(solved)[item * count] == SINGULAR:
            job.status[item] = SINGULAR
    run(fill_borders, &job, job.target.batch.size, 1, (dim - position) * count * (10.0 + stop * PARTS / LANES),
        border_scratch(&job))
    removed = change_the_rest(&job, stop, result, -1)
    for item in range(job.target.batch.size):
        if codes_of(removed)[item] and job.status[item] == OK:
            job.status[item] = BAD_FACTOR if codes_of(removed)[item] == BAD_FACTOR else NOT_POSITIVE_DEFINITE
    judge_margins(&job)
    return status
