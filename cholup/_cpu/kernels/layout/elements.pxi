# State that lies either *across* the lanes, where an element is a `vec` with a lane for each item, or item by item.
# Then an element is one real, which is read into every lane, and a set of lanes is all or none. A *number* takes two
# elements if it is complex. Either way a vector in scratch has a `num` for each entry.

cdef inline Py_ssize_t pitch_of(bint across) noexcept nogil:
    # Reals from one element to the next.
    return LANES if across else 1


cdef inline real* elements_from(const real* elements, Py_ssize_t first, bint across) noexcept nogil:
    return <real*> elements + first * pitch_of(across)


cdef inline vec value_at(const real* elements, Py_ssize_t i, bint across) noexcept nogil:
    return (<vec*> elements)[i] if across else splat(elements[i])


cdef inline void set_at(real* elements, Py_ssize_t i, vec value, unsigned lanes, bint across) noexcept nogil:
    if across:
        replace(<vec*> elements + i, mask_of(lanes), value, (<vec*> elements)[i])
    elif lanes:
        elements[i] = lane(value, 0)


cdef inline num number_at(const void* numbers, Py_ssize_t i, bint across) noexcept nogil:
    return (<num*> numbers)[i] if across else splat_num((<scalar*> numbers)[i])


cdef inline void set_number(void* numbers, Py_ssize_t i, num value, unsigned lanes, bint across) noexcept nogil:
    if across:
        replace_num(<num*> numbers + i, mask_of(lanes), value, (<num*> numbers)[i])
    elif lanes:
        (<scalar*> numbers)[i] = lane_num(value, 0)


cdef void copy_elements(real* target, const real* source, Py_ssize_t count, unsigned lanes, bint across) noexcept nogil:
    cdef Py_ssize_t i
    if lanes == ALL_LANES:
        memcpy(target, source, count * pitch_of(across) * REAL_BYTES)
    elif lanes:
        for i in range(count):
            set_at(target, i, value_at(source, i, True), lanes, True)


cdef inline void scale_elements(real* elements, Py_ssize_t count, vec scale, unsigned lanes,
                                bint across) noexcept nogil:
    cdef real alone = lane(scale, 0)
    cdef Py_ssize_t i
    for i in range(count if across else 0):
        set_at(elements, i, value_at(elements, i, True) * scale, lanes, True)
    for i in range(count if lanes and not across else 0):
        elements[i] *= alone


cdef unsigned broken_lanes(const real* elements, Py_ssize_t count, bint across) noexcept nogil:
    # Those that hold NaN or infinity.
    cdef vec probe = splat(0)
    cdef Py_ssize_t i
    for i in range(count if across else blocks_in(count)):
        probe = watch(probe, (<vec*> elements)[i] if across
                      else load_some(<char*> (elements + i * LANES), first_lanes(count - i * LANES)))
    return alarmed(probe) if across or not alarmed(probe) else ALL_LANES


cdef inline void copy_strided(real* target, Py_ssize_t target_step, const real* source, Py_ssize_t source_step,
                              Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        target[i * target_step] = source[i * source_step]


cdef inline void rows_of(char** rows, const real* table, Py_ssize_t length, const Group* group) noexcept nogil:
    # In a table with a row of `length` elements for each item.
    rows_at(rows, <char*> table, group.item, length * REAL_BYTES)


cdef void gather_vector(vec* x, char** rows, Py_ssize_t count) noexcept nogil:
    # Any two elements can travel as a complex number.
    gather_line(Line(<char*> x, NUM_BYTES, 0), rows, 0, SCALAR_BYTES, count // PARTS)
    if count % PARTS:
        x[count - 1] = gather_one(rows, (count - 1) * REAL_BYTES)


cdef void scatter_vector(const vec* x, char** rows, Py_ssize_t count, unsigned lanes) noexcept nogil:
    cdef int r
    if lanes == ALL_LANES and count % PARTS == 0:
        scatter_line(Line(<char*> x, NUM_BYTES, 0), rows, 0, SCALAR_BYTES, count // PARTS, LANES)
        return
    for r in range(LANES):
        if lanes >> r & 1:
            copy_strided(<real*> rows[r], 1, <real*> x + r, LANES, count)


cdef inline void gather_elements(real* elements, char** rows, Py_ssize_t count, bint across) noexcept nogil:
    if across:
        gather_vector(<vec*> elements, rows, count)
    else:
        memcpy(elements, rows[0], count * REAL_BYTES)


cdef inline void scatter_elements(const real* elements, char** rows, Py_ssize_t count, unsigned lanes,
                                  bint across) noexcept nogil:
    if across:
        scatter_vector(<vec*> elements, rows, count, lanes)
    elif lanes:
        memcpy(rows[0], elements, count * REAL_BYTES)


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
    # From blocks, in place.
    cdef Py_ssize_t i
    for i in range(count - 1, -1, -1):
        x[i] = lane_of(x, i)
