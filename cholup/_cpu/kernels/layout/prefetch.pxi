# Prefetching what comes next, a little at a time during the present work. Factors are worked on side by side, but
# memory delivers far more when it is read in order, so a Prefetcher takes one item after another.

cdef struct Patch:
    # Equal runs of memory in an item, in bytes from its first element.
    Py_ssize_t start, length, runs, stride


cdef struct Prefetcher:
    Py_ssize_t pace  # pairs of cache lines for each call of `prefetch_next`
    const char* at
    const char* stop  # of the run that holds `at`
    Py_ssize_t runs_left
    Patch patch
    char** origins  # the first elements of the items that are left
    int count


cdef inline Patch patch_of(const Matrix* f, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    # Covers those rows of the triangle, or those columns if they are contiguous; or nothing if neither are.
    cdef Access access = access_of(f)
    cdef Py_ssize_t stride = f.down if access == BY_ROWS else f.across
    cdef char* start = element(f, first, 0 if access == BY_ROWS else first)
    cdef Py_ssize_t length = (stop if access == BY_ROWS else f.dim - first) * SCALAR_BYTES
    if access == CAREFULLY or first >= stop:
        return Patch(0, 0, 0, 0)
    if f.shrink or 0 <= stride - length < SHORTEST_SKIP_BYTES:  # too little to skip
        length = element(f, stop - 1 if access == BY_ROWS else f.dim - 1, stop - 1) + SCALAR_BYTES - start
        return Patch(start - f.data, length, 1, 0)
    return Patch(start - f.data, length, stop - first, stride)


cdef inline const char* next_run(Prefetcher* prefetcher) noexcept nogil:
    # Returns its first cache line, or NULL.
    if prefetcher.runs_left:
        prefetcher.stop += prefetcher.patch.stride
    elif prefetcher.count:
        prefetcher.stop = prefetcher.origins[0] + prefetcher.patch.start + prefetcher.patch.length
        prefetcher.origins, prefetcher.count = prefetcher.origins + 1, prefetcher.count - 1
        prefetcher.runs_left = prefetcher.patch.runs
    else:
        prefetcher.pace = 0
        return NULL
    prefetcher.runs_left -= 1
    return <char*> (<size_t> (prefetcher.stop - prefetcher.patch.length) & ~<size_t> (CACHE_LINE - 1))


cdef inline void begin_prefetch(Prefetcher* prefetcher, Patch patch, char** origins, int count,
                                Py_ssize_t calls) noexcept nogil:
    if patch.runs == 0:
        count = 0
    elif count and patch.runs == 1 and origins[count - 1] - origins[0] == (count - 1) * patch.length:
        patch.length, count = count * patch.length, 1
    prefetcher.patch, prefetcher.origins, prefetcher.count, prefetcher.runs_left = patch, origins, count, 0
    prefetcher.pace = ceil_div(count * patch.runs * (patch.length + 2 * CACHE_LINE), calls * 2 * CACHE_LINE)
    prefetcher.stop = NULL
    prefetcher.at = next_run(prefetcher)


cdef inline void prefetch_next(Prefetcher* prefetcher, Py_ssize_t calls) noexcept nogil:
    cdef const char* at = prefetcher.at
    cdef Py_ssize_t _
    for _ in range(calls * prefetcher.pace):
        prefetch_far(at)
        prefetch_far(at + CACHE_LINE)
        at += 2 * CACHE_LINE
        if rarely(at >= prefetcher.stop):
            at = next_run(prefetcher)
            if at == NULL:
                break
    prefetcher.at = at
