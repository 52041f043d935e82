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


cdef cnp.ndarray sort_by_item(Runs* runs, cnp.ndarray index, const Operand* mask, Py_ssize_t size):
    # Finds the keys alone, and returns their array. Leaves out what `mask` skips, unless that is NULL. The other
    # entries name one of `size` items.
    cdef Py_ssize_t sample, item, count = 0
    cdef cnp.npy_intp length = cnp.PyArray_SIZE(index)
    cdef cnp.ndarray sorted_keys = cnp.PyArray_EMPTY(1, &length, cnp.NPY_INT64, 0)
    cdef cnp.int64_t* keys = <cnp.int64_t*> data_of(sorted_keys)
    cdef bint ascending = True
    cdef Operand items
    cdef Batch batch
    read_batch(&batch, index, cnp.PyArray_NDIM(index))
    read_operand(&items, index, &batch)
    cdef int bits = (<object> batch.size).bit_length()
    if <cnp.int64_t> size >> (63 - bits):
        raise OverflowError(f"index has {batch.size} entries, too many for a batch of {size}: pass them in parts")
    for sample in range(batch.size):
        if mask == NULL or mask.data == NULL or is_set(mask, address(mask, sample)):
            item = integer_at(&items, address(&items, sample))
            keys[count] = <cnp.int64_t> (item + size if item < 0 else item) << bits | sample
            ascending &= count == 0 or keys[count - 1] < keys[count]
            count += 1
    sorted_keys = sorted_keys[:count]
    if not ascending:
        sorted_keys.sort()
    runs.keys, runs.sample_bits = keys, bits
    return sorted_keys


cdef inline Py_ssize_t sorted_item(const Runs* runs, Py_ssize_t position) noexcept nogil:
    return runs.keys[position] >> runs.sample_bits


cdef inline Py_ssize_t sorted_sample(const Runs* runs, Py_ssize_t position) noexcept nogil:
    return runs.keys[position] & ((<cnp.int64_t> 1 << runs.sample_bits) - 1)


cdef tuple sort_into_runs(Runs* runs, cnp.ndarray index, const Operand* mask, Py_ssize_t size):
    # The same, with the spans. Returns the arrays that `runs` points into.
    cdef cnp.ndarray sorted_keys = sort_by_item(runs, index, mask, size)
    cdef Py_ssize_t sample, first = 0, count = cnp.PyArray_SIZE(sorted_keys)
    cdef cnp.ndarray table = new_table(min(count, size), 2, cnp.NPY_INT64)
    cdef const cnp.int64_t* keys = runs.keys
    runs.count = runs.longest = 0
    cdef cnp.int64_t* spans = <cnp.int64_t*> data_of(table)
    for sample in range(1, count + 1):
        if sample == count or (keys[sample] ^ keys[first]) >> runs.sample_bits:
            spans[2 * runs.count], spans[2 * runs.count + 1] = first, sample - first
            runs.count, runs.longest, first = runs.count + 1, max(runs.longest, sample - first), sample
    if runs.longest * runs.count > UNEVEN_RUNS * count:  # runs that share the lanes last as long as their longest
        table = table[(-table[:runs.count, 1]).argsort()]
    runs.spans = <cnp.int64_t*> data_of(table)
    return sorted_keys, table


cdef inline Py_ssize_t run_length(const Runs* runs, Py_ssize_t n) noexcept nogil:
    return runs.spans[2 * n + 1]


cdef inline Py_ssize_t run_item(const Runs* runs, Py_ssize_t n) noexcept nogil:
    return sorted_item(runs, runs.spans[2 * n])


cdef inline Py_ssize_t run_sample(const Runs* runs, Py_ssize_t n, Py_ssize_t place) noexcept nogil:
    return sorted_sample(runs, runs.spans[2 * n] + place)
