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


cdef void renew_range(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const CopyJob* job = <CopyJob*> context
    cdef Renewal renewal
    begin_renewal(&renewal, &job.source, &job.target, start, <num*> scratch)
    renew_before(&renewal, stop)


cdef int renew(const Stack* source, const Stack* target) except -1:
    # A whole `Renewal` at once.
    cdef CopyJob job
    job.source, job.target = source[0], target[0]
    cdef Py_ssize_t dim = target.first.dim
    return run(renew_range, &job, target.batch.size, LANES if dim <= LARGEST_COPY_ACROSS else 1,
               5 + dim * dim * SCALAR_BYTES / 16.0, group_bytes(min(dim, <Py_ssize_t> LARGEST_COPY_ACROSS)))
