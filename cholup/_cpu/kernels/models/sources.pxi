# The caller's arrays, read and written in their own dtypes, so that none is ever cast whole.

cdef struct Source:
    Operand operand
    char kind  # as in a dtype, and like `size` of one part
    int size, parts
    bint swapped


cdef int read_source(Source* source, object value, const Batch* batch) except -1:
    read_operand(&source.operand, value, batch)
    source.kind, source.size, source.parts, source.swapped = b"f", 8, 1, False
    if cnp.PyArray_Check(value):
        source.kind, source.size = (<cnp.ndarray> value).descr.kind, cnp.PyArray_ITEMSIZE(<cnp.ndarray> value)
        source.swapped = not cnp.PyArray_ISNOTSWAPPED(<cnp.ndarray> value)
        if source.kind == b"c":
            source.kind, source.size, source.parts = b"f", source.size // 2, 2
    return 0


cdef inline double half_float(unsigned bits) noexcept nogil:
    cdef int exponent = bits >> 10 & 31, fraction = bits & 1023
    cdef double size = ldexp(fraction + 1024, exponent - 25) if exponent else ldexp(fraction, -24)
    return NAN if exponent == 31 else -size if bits >> 15 else size


cdef double converted(const Source* source, const char* at) noexcept nogil:
    cdef cnp.uint64_t raw
    cdef void* value = &raw
    cdef int i, size = min(source.size, 8)
    for i in range(size):
        (<char*> value)[i] = at[size - 1 - i if source.swapped else i]
    if source.kind == b"f":
        return (<double*> value)[0] if size == 8 else (<float*> value)[0] if size == 4 else half_float(
            (<cnp.uint16_t*> value)[0])
    if source.kind == b"i":
        return ((<cnp.int64_t*> value)[0] if size == 8 else (<cnp.int32_t*> value)[0] if size == 4
                else (<cnp.int16_t*> value)[0] if size == 2 else (<cnp.int8_t*> value)[0])
    return (raw if size == 8 else (<cnp.uint32_t*> value)[0] if size == 4
            else (<cnp.uint16_t*> value)[0] if size == 2 else (<cnp.uint8_t*> value)[0])


cdef inline void locate(char** rows, const Source* source, const Cohort* c) noexcept nogil:
    find_rows(rows, source.operand.data + c.row * source.operand.row_step, &source.operand.axes, c.positions)


cdef inline void prefetch_series(char** rows, const Source* source, const Cohort* c) noexcept nogil:
    # The hardware does not follow so many at once.
    cdef int r
    for r in range(LANES if c.rows > 1 else 0):
        prefetch(rows[r] + ROWS_AHEAD * source.operand.row_step)


cdef void read_values(vec* x, const Source* source, const Cohort* c, Py_ssize_t count, bint numbers,
                      bint single) noexcept nogil:
    # `count` numbers, or else one real. `single` rounds them to float32.
    cdef char* rows[LANES]
    cdef Py_ssize_t i, step = source.operand.step
    cdef bint native = source.kind == b"f" and not source.swapped
    cdef real* values = <real*> x
    cdef float narrow
    cdef int r, n, parts = PARTS if numbers else 1, given = source.parts if IS_COMPLEX else 1
    locate(rows, source, c)
    prefetch_series(rows, source, c)
    if native and source.size == 8 and given == parts:
        if count * parts == 1:
            x[0] = gather_one(rows, 0)
        else:
            gather_line(Line(<char*> x, NUM_BYTES, 0), rows, 0, step, count)
    elif native and source.size == 4 and given == parts:
        for i in range(count):
            for n in range(parts):
                for r in range(LANES):
                    memcpy(&narrow, rows[r] + i * step + 4 * n, 4)
                    values[(i * parts + n) * LANES + r] = narrow
        return
    else:
        for i in range(count * parts):
            for r in range(LANES):
                n = i % parts
                values[i * LANES + r] = converted(source, rows[r] + i // parts * step + n * source.size) if (
                    n < given) else 0
    for i in range(count * parts * LANES if single else 0):
        values[i] = <float> values[i]


cdef inline vec read_scalar(const Source* source, const Cohort* c) noexcept nogil:
    cdef vec value
    if source.operand.data == <char*> &source.operand.constant:
        return splat(source.operand.constant)
    read_values(&value, source, c, 1, False, False)
    return value


cdef inline unsigned lanes_used(const Source* mask, const Cohort* c) noexcept nogil:
    cdef char* rows[LANES]
    cdef unsigned bits = 0
    cdef int r
    if mask.operand.data == NULL:
        return ALL_LANES
    if mask.size > 1:
        return ~zero_lanes(read_scalar(mask, c)) & ALL_LANES
    locate(rows, mask, c)
    for r in range(LANES):
        bits |= <unsigned> (rows[r][0] != 0) << r
    return bits


cdef void write_values(const Design* d, const Source* target, const Cohort* c, Py_ssize_t first, const vec* x,
                       Py_ssize_t count) noexcept nogil:
    # Elements from `first` on, in the lanes that have this row. Targets are native, and contiguous in their own axes.
    cdef char* rows[LANES]
    cdef const real* values = <real*> x
    cdef Py_ssize_t i
    cdef int r
    find_rows(rows, target.operand.data + c.row * target.operand.row_step + first * target.size, &target.operand.axes,
              c.positions)
    prefetch_series(rows, target, c)
    if target.kind == b"f" and target.size == 8:
        scatter_vector(d, x, rows, count, c.active)
        return
    for r in range(c.group.used):
        for i in range(count if c.active >> r & 1 else 0):
            if target.kind == b"f":
                (<float*> rows[r])[i] = <float> values[i * LANES + r]
            elif target.size == 8:
                (<cnp.int64_t*> rows[r])[i] = <cnp.int64_t> values[i * LANES + r]
            else:
                rows[r][i] = <char> values[i * LANES + r]


cdef void mark(const Source* status, const Cohort* c, unsigned lanes, int code) noexcept nogil:
    cdef char* rows[LANES]
    cdef int r
    locate(rows, status, c)
    for r in range(c.group.used):
        if lanes >> r & 1:
            rows[r][0] = code
