# Prefetching what comes next, a little with each step of the present work. Factors are worked on side by side, but
# memory delivers far more when it is read in order, so a stream takes one item after another.

cdef struct Patch:
    # Equal runs of memory in an item, in bytes from its first element.
    Py_ssize_t start, length, runs, stride


cdef struct Stream:
    Py_ssize_t pace  # pairs of cache lines a step
    const char* at
    const char* stop  # of the run that holds `at`
    Py_ssize_t runs_left
    Patch patch
    char** corners  # the first elements of the items that are left
    int count


cdef inline Patch patch_of(const Factor* f, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    # Covers those rows of the triangle, or those columns if they are contiguous; or nothing if neither are.
    cdef Access access = access_of(f)
    cdef Py_ssize_t stride = f.down if access == BY_ROWS else f.across
    cdef char* start = element(f, first, 0 if access == BY_ROWS else first)
    cdef Py_ssize_t length = (stop if access == BY_ROWS else f.dim - first) * REAL_BYTES
    if access == CAREFULLY or first >= stop:
        return Patch(0, 0, 0, 0)
    if f.shrink or 0 <= stride - length < SHORTEST_SKIP_BYTES:  # too little to skip
        length = element(f, stop - 1 if access == BY_ROWS else f.dim - 1, stop - 1) + REAL_BYTES - start
        return Patch(start - f.data, length, 1, 0)
    return Patch(start - f.data, length, stop - first, stride)


cdef inline const char* next_run(Stream* stream) noexcept nogil:
    # Returns its first cache line, or NULL.
    if stream.runs_left:
        stream.stop += stream.patch.stride
    elif stream.count:
        stream.stop = stream.corners[0] + stream.patch.start + stream.patch.length
        stream.corners, stream.count, stream.runs_left = stream.corners + 1, stream.count - 1, stream.patch.runs
    else:
        stream.pace = 0
        return NULL
    stream.runs_left -= 1
    return <char*> (<size_t> (stream.stop - stream.patch.length) & ~<size_t> (CACHE_LINE - 1))


cdef inline void begin_stream(Stream* stream, Patch patch, char** corners, int count, Py_ssize_t steps) noexcept nogil:
    if patch.runs == 0:
        count = 0
    elif count and patch.runs == 1 and corners[count - 1] - corners[0] == (count - 1) * patch.length:
        patch.length, count = count * patch.length, 1
    stream.patch, stream.corners, stream.count, stream.runs_left = patch, corners, count, 0
    stream.pace = ceil_div(count * patch.runs * (patch.length + 2 * CACHE_LINE), steps * 2 * CACHE_LINE)
    stream.stop = NULL
    stream.at = next_run(stream)


cdef inline void fetch(Stream* stream, Py_ssize_t steps) noexcept nogil:
    cdef const char* at = stream.at
    cdef Py_ssize_t _
    for _ in range(steps * stream.pace):
        prefetch_far(at)
        prefetch_far(at + CACHE_LINE)
        at += 2 * CACHE_LINE
        if rarely(at >= stream.stop):
            at = next_run(stream)
            if at == NULL:
                break
    stream.at = at
