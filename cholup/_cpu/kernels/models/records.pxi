# Access to the elements of records. Across the lanes an element is a `vec`. Otherwise it is one real, which is read
# into every lane, and a set of lanes is all or none. Either way a vector in scratch has a `num` for each entry.

cdef inline Py_ssize_t pitch_of(const Design* d) noexcept nogil:
    # Reals from one element to the next.
    return LANES if d.across else 1


cdef inline real* part(const Design* d, const real* elements, Py_ssize_t first) noexcept nogil:
    return <real*> elements + first * pitch_of(d)


cdef inline Py_ssize_t pivot_at(Py_ssize_t width, Py_ssize_t k) noexcept nogil:
    return k * (width + 1) - triangular(k)


cdef inline vec value_at(const real* elements, Py_ssize_t i, bint across) noexcept nogil:
    return (<vec*> elements)[i] if across else splat(elements[i])


cdef inline void set_at(real* elements, Py_ssize_t i, vec value, unsigned lanes, bint across) noexcept nogil:
    if across:
        replace(<vec*> elements + i, mask_of(lanes), value, (<vec*> elements)[i])
    elif lanes:
        elements[i] = lane(value, 0)


cdef inline num number_at(const real* numbers, Py_ssize_t i, bint across) noexcept nogil:
    return (<num*> numbers)[i] if across else splat_num((<scalar*> numbers)[i])


cdef inline void set_number(real* numbers, Py_ssize_t i, num value, unsigned lanes, bint across) noexcept nogil:
    if across:
        replace_num(<num*> numbers + i, mask_of(lanes), value, (<num*> numbers)[i])
    elif lanes:
        (<scalar*> numbers)[i] = lane_num(value, 0)


cdef inline num entry_at(const Design* d, const real* triangle, Py_ssize_t i, Py_ssize_t k) noexcept nogil:
    return number_at(triangle, pivot_at(d.width, k) + i - k, d.across)


cdef inline Py_ssize_t triangle_size(const Design* d) noexcept nogil:
    # In elements.
    return PARTS * triangular(d.width)


cdef inline num only_num(unsigned lanes, num value) noexcept nogil:
    return zeros_outside(mask_of(lanes), value)


cdef inline vec only(unsigned lanes, vec value) noexcept nogil:
    return choose(mask_of(lanes), value, splat(0))


cdef inline vec larger(vec a, vec b) noexcept nogil:
    return choose(less(a, b), b, a)


cdef inline unsigned zero_lanes(vec value) noexcept nogil:
    return bits_of(equal(value, splat(0)))


cdef inline unsigned zero_nums(num value) noexcept nogil:
    return zero_lanes(rough_size(value) if IS_COMPLEX else real_part(value))


cdef inline unsigned one_lane(const Design* d, int r) noexcept nogil:
    return 1 << r if d.across else ALL_LANES


cdef inline void copy_elements(const Design* d, real* target, const real* source, Py_ssize_t count) noexcept nogil:
    memcpy(target, source, count * pitch_of(d) * REAL_BYTES)


cdef void copy_some(const Design* d, real* target, const real* source, Py_ssize_t count, unsigned lanes) noexcept nogil:
    cdef Py_ssize_t i
    if lanes == ALL_LANES:
        copy_elements(d, target, source, count)
    elif lanes:
        for i in range(count):
            set_at(target, i, value_at(source, i, True), lanes, True)


cdef inline unsigned broken_vectors(const vec* values, Py_ssize_t count) noexcept nogil:
    cdef vec probe = splat(0)
    cdef Py_ssize_t i
    for i in range(count):
        probe = watch(probe, values[i])
    return alarmed(probe)


cdef unsigned broken_lanes(const Design* d, const real* elements, Py_ssize_t count) noexcept nogil:
    cdef vec probe = splat(0)
    cdef Py_ssize_t block
    if d.across:
        return broken_vectors(<vec*> elements, count)
    for block in range(blocks_in(count)):
        probe = watch(probe, load_some(<char*> (elements + block * LANES), first_lanes(count - block * LANES)))
    return ALL_LANES if alarmed(probe) else 0


cdef inline void copy_strided(real* target, Py_ssize_t target_step, const real* source, Py_ssize_t source_step,
                              Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        target[i * target_step] = source[i * source_step]


cdef inline real* stored_record(const Store* store, Py_ssize_t item) noexcept nogil:
    # Its first element; the others follow at the store's pitch.
    if store.design.across:
        return store.records + <size_t> item // LANES * store.design.size * LANES + (item & (LANES - 1))
    return store.records + item * store.design.size


cdef inline void rows_of(char** rows, const real* table, Py_ssize_t length, const Group* group) noexcept nogil:
    # In a table with a row of `length` elements for each item.
    rows_at(rows, <char*> table, group.item, length * REAL_BYTES)


cdef void gather_vector(vec* x, char** rows, Py_ssize_t count) noexcept nogil:
    # Any two elements can travel as a complex number.
    gather_line(Line(<char*> x, NUM_BYTES, 0), rows, 0, SCALAR_BYTES, count // PARTS)
    if count % PARTS:
        x[count - 1] = gather_one(rows, (count - 1) * REAL_BYTES)


cdef void scatter_vector(const Design* d, const vec* x, char** rows, Py_ssize_t count, unsigned lanes) noexcept nogil:
    cdef int r
    if d.across and lanes == ALL_LANES and count % PARTS == 0:
        scatter_line(Line(<char*> x, NUM_BYTES, 0), rows, 0, SCALAR_BYTES, count // PARTS, LANES)
        return
    for r in range(pitch_of(d)):
        if lanes >> r & 1:
            copy_strided(<real*> rows[r], 1, <real*> x + r, LANES, count)


cdef inline void gather_elements(const Design* d, real* elements, char** rows, Py_ssize_t count) noexcept nogil:
    if d.across:
        gather_vector(<vec*> elements, rows, count)
    else:
        copy_elements(d, elements, <real*> rows[0], count)


cdef inline void scatter_elements(const Design* d, const real* elements, char** rows, Py_ssize_t count,
                                  unsigned lanes) noexcept nogil:
    if d.across:
        scatter_vector(d, <vec*> elements, rows, count, lanes)
    elif lanes:
        copy_elements(d, <real*> rows[0], elements, count)


cdef void fetch_records(const Design* d, real* record, const Store* store, const Group* group) noexcept nogil:
    # Any items of a store with either layout. Spare lanes get zeros.
    cdef int r
    if group.used < pitch_of(d):
        memset(record, 0, d.size * VECTOR_BYTES)
    for r in range(group.used):
        copy_strided(record + r, pitch_of(d), stored_record(store, group.item[r]), pitch_of(&store.design), d.size)


cdef void return_records(const Design* d, const real* record, const Store* store, const Group* group) noexcept nogil:
    cdef int r
    for r in range(group.used):
        copy_strided(stored_record(store, group.item[r]), pitch_of(&store.design), record + r, pitch_of(d), d.size)


cdef void blank_record(const Design* d, real* record, Py_ssize_t step) noexcept nogil:
    # One item's, with `step` reals between its elements.
    cdef Py_ssize_t i
    for i in range(d.size):
        record[i * step] = 0
    record[DECAY * step] = record[FADE * step] = 1
    for i in range(d.dim if d.ridged else 0):
        record[(d.ridged + PARTS * pivot_at(d.width, i)) * step] = d.ridge_roots[i]


cdef inline void pack(num* packed, const num* x, Py_ssize_t count, bint adjacent) noexcept nogil:
    # From a `num` for each entry to blocks, or to adjacent scalars, padded with zeros. It can work in place.
    cdef Py_ssize_t i
    cdef scalar value
    for i in range(blocks_in(count) * LANES):
        value = entry_in(x + i, 0) if i < count else 0
        if adjacent:
            (<scalar*> packed)[i] = value
        else:
            set_entry(packed, i, value)


cdef inline void unpack(num* x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count - 1, -1, -1):
        x[i] = lane_of(x, i)
