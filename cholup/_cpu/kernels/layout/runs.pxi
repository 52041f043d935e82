# Sorts the samples of a call with `index` by item, so that each item's come in one *run*, in their own order.

cdef struct Runs:
    const cnp.int64_t* keys  # each is item << sample_bits | sample; sorting those beats a stable argsort several times
    const cnp.int64_t* spans  # each run's first key, and its length
    Py_ssize_t count, longest
    int sample_bits


cdef inline void* data_of(cnp.ndarray array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef cnp.ndarray new_table(Py_ssize_t rows, Py_ssize_t length, int type_number):
    # Of zeros. Large ones take no memory until they are written.
    cdef cnp.npy_intp shape[2]
    shape[0], shape[1] = rows, length
    return cnp.PyArray_ZEROS(2, shape, type_number, 0)


cdef tuple sort_into_runs(Runs* runs, cnp.ndarray index, const Operand* mask, Py_ssize_t size):
    # Leaves out what `mask` skips, unless that is NULL. The other entries name one of `size` items. Returns the arrays
    # that `runs` points into.
    cdef Py_ssize_t sample, item, first = 0, count = 0
    cdef cnp.ndarray sorted_keys = new_table(1, cnp.PyArray_SIZE(index), cnp.NPY_INT64).reshape(-1), table
    cdef cnp.int64_t* keys = <cnp.int64_t*> data_of(sorted_keys)
    cdef bint ascending = True
    cdef Operand items
    cdef Batch batch
    read_batch(&batch, index, cnp.PyArray_NDIM(index))
    read_operand(&items, index, &batch)
    runs.sample_bits, runs.count, runs.longest = (<object> batch.size).bit_length(), 0, 0
    for sample in range(batch.size):
        if mask == NULL or mask.data == NULL or converted(mask, address(mask, sample)):
            item = <Py_ssize_t> converted(&items, address(&items, sample))
            keys[count] = <cnp.int64_t> (item + size if item < 0 else item) << runs.sample_bits | sample
            ascending &= count == 0 or keys[count - 1] < keys[count]
            count += 1
    if not ascending:
        sorted_keys[:count].sort()
    table = new_table(min(count, size), 2, cnp.NPY_INT64)
    cdef cnp.int64_t* spans = <cnp.int64_t*> data_of(table)
    for sample in range(1, count + 1):
        if sample == count or (keys[sample] ^ keys[first]) >> runs.sample_bits:
            spans[2 * runs.count], spans[2 * runs.count + 1] = first, sample - first
            runs.count, runs.longest, first = runs.count + 1, max(runs.longest, sample - first), sample
    if runs.longest * runs.count > UNEVEN_RUNS * count:  # runs that share the lanes last as long as their longest
        table = table[(-table[:runs.count, 1]).argsort()]
    runs.keys, runs.spans = keys, <cnp.int64_t*> data_of(table)
    return sorted_keys, table


cdef inline Py_ssize_t run_length(const Runs* runs, Py_ssize_t n) noexcept nogil:
    return runs.spans[2 * n + 1]


cdef inline Py_ssize_t run_item(const Runs* runs, Py_ssize_t n) noexcept nogil:
    return runs.keys[runs.spans[2 * n]] >> runs.sample_bits


cdef inline Py_ssize_t run_sample(const Runs* runs, Py_ssize_t n, Py_ssize_t place) noexcept nogil:
    return runs.keys[runs.spans[2 * n] + place] & ((<cnp.int64_t> 1 << runs.sample_bits) - 1)
