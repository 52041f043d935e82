# Copies triangles between any two layouts.

cdef struct CopyJob:
    Stack source
    Stack target


cdef void copy_lanes(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const CopyJob* job = <CopyJob*> context
    cdef Group group
    while start < stop:
        consecutive_group(&group, start, stop)
        close_group(&job.target, &group, open_group(&job.source, &group, NULL, <num*> scratch))
        start += LANES


cdef void copy_tiles(void* context, Py_ssize_t start, Py_ssize_t stop, char* _scratch) noexcept nogil:
    cdef const CopyJob* job = <CopyJob*> context
    cdef Matrix source, target
    cdef Py_ssize_t item
    for item in range(start, stop):
        source, target = factor_of(&job.source, item), factor_of(&job.target, item)
        copy_factor(&source, &target)


cdef void renew_items(const Stack* source, const Stack* target, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    # Copies the lower triangles into an array, and clears the upper ones.
    cdef Matrix old, new
    cdef Py_ssize_t item, i, k
    for item in range(start, stop):
        old, new = factor_of(source, item), factor_of(target, item)
        for i in range(new.dim):
            for k in range(i + 1, new.dim):
                put_scalar(element(&new, i, k), 0)
        copy_factor(&old, &new)


cdef void renew_range(void* context, Py_ssize_t start, Py_ssize_t stop, char* _scratch) noexcept nogil:
    renew_items(&(<CopyJob*> context).source, &(<CopyJob*> context).target, start, stop)


cdef int renew(const Stack* source, const Stack* target) except -1:
    cdef CopyJob job = CopyJob(source[0], target[0])
    return run(renew_range, &job, target.batch.size, 1, 5 + triangular(target.first.dim) * SCALAR_BYTES / 8.0, 0)


def copy(source, target):
    """Copy the lower triangles, bit for bit."""
    cdef CopyJob job
    read_stack(&job.source, source)
    read_stack(&job.target, target)
    cdef Py_ssize_t count = job.source.batch.size, dim = job.source.first.dim
    cdef double time = 5 + triangular(dim) * SCALAR_BYTES / 8.0
    if job.source.interleaved or job.target.interleaved or fills_lanes(count, dim, LARGEST_COPY_ACROSS):
        run(copy_lanes, &job, count, LANES, time, group_bytes(dim))
    else:
        run(copy_tiles, &job, count, 1, time, 0)
