# Operands of any dtype, read into lanes and written from them, so that none is ever cast whole.

cdef enum:
    STAGED_FLOATS = 64  # of each lane at a time, on the stack


cdef struct Places:
    # Where the lanes' values lie in the operands.
    Py_ssize_t positions[LANES]  # in the batch
    Py_ssize_t row  # along the axis after the batch's
    int used  # lanes from here on repeat an earlier one, and are never written
    unsigned active  # the lanes that have this row
    bint series  # later rows will follow, and are worth prefetching
    bint shifted  # each lane's row lies further on, by its shift
    Py_ssize_t shifts[LANES]


cdef inline double half_float(unsigned bits) noexcept nogil:
    cdef int exponent = bits >> 10 & 31, fraction = bits & 1023
    cdef double size = ldexp(fraction + 1024, exponent - 25) if exponent else ldexp(fraction, -24)
    return NAN if exponent == 31 else -size if bits >> 15 else size


cdef double converted(const Operand* source, const char* at) noexcept nogil:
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


cdef inline Py_ssize_t integer_at(const Operand* source, const char* at) noexcept nogil:
    # Of an index, which has been checked to be in range.
    cdef cnp.int64_t wide
    cdef cnp.int32_t narrow
    if source.size == 8 and not source.swapped:
        return (<cnp.int64_t*> memcpy(&wide, at, 8))[0]
    if source.size == 4 and source.kind == b"i" and not source.swapped:
        return (<cnp.int32_t*> memcpy(&narrow, at, 4))[0]
    return <Py_ssize_t> converted(source, at)


cdef inline bint is_set(const Operand* mask, const char* at) noexcept nogil:
    return at[0] != 0 if mask.size == 1 else converted(mask, at) != 0


cdef inline void widen_floats(real* target, const char* source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef float narrow
    for i in range(count):
        target[i] = (<float*> memcpy(&narrow, source + 4 * i, 4))[0]


cdef inline void narrow_floats(char* target, const real* source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        (<float*> target)[i] = <float> source[i]


cdef inline real* as_reals(const Operand* operand, Py_ssize_t position, real* staging) noexcept nogil:
    # Where to work on the contiguous floats from a position on: in place, or else in `staging`.
    return <real*> address(operand, position) if operand.size == REAL_BYTES else staging


cdef inline void stage_reals(const Operand* source, Py_ssize_t position, real* reals, Py_ssize_t first,
                             Py_ssize_t count) noexcept nogil:
    # Makes a range of what `as_reals` gave ready to be read.
    if source.size != REAL_BYTES:
        widen_floats(reals + first, address(source, position) + 4 * first, count)


cdef inline void commit_reals(const Operand* target, Py_ssize_t position, const real* reals, Py_ssize_t first,
                              Py_ssize_t count) noexcept nogil:
    # Follows writing to such a range.
    if target.size != REAL_BYTES:
        narrow_floats(address(target, position) + 4 * first, reals + first, count)


cdef void gather_floats(vec* x, char** rows, Py_ssize_t count) noexcept nogil:
    # Contiguous float32 is widened row by row, so that whole vectors are converted and then transposed.
    cdef real wide[LANES][STAGED_FLOATS]
    cdef char* staged[LANES]
    cdef Py_ssize_t size, first = 0
    cdef int r
    rows_from(staged, <char*> &wide[0][0], STAGED_FLOATS * REAL_BYTES)
    while first < count:
        size = min(count - first, <Py_ssize_t> STAGED_FLOATS)
        for r in range(LANES):
            widen_floats(&wide[r][0], rows[r] + 4 * first, size)
        gather_vector(x + first, staged, size)
        first += size


cdef void scatter_floats(const vec* x, char** rows, Py_ssize_t count, unsigned lanes) noexcept nogil:
    cdef real wide[LANES][STAGED_FLOATS]
    cdef char* staged[LANES]
    cdef Py_ssize_t size, first = 0
    cdef int r
    rows_from(staged, <char*> &wide[0][0], STAGED_FLOATS * REAL_BYTES)
    while first < count:
        size = min(count - first, <Py_ssize_t> STAGED_FLOATS)
        scatter_vector(x + first, staged, size, lanes)
        for r in range(LANES):
            if lanes >> r & 1:
                narrow_floats(rows[r] + 4 * first, &wide[r][0], size)
        first += size


cdef inline void locate(char** rows, const Operand* operand, const Places* at, Py_ssize_t skipped) noexcept nogil:
    cdef int r
    find_rows(rows, operand.data + at.row * operand.row_step + skipped, &operand.axes, at.positions)
    for r in range(LANES if at.shifted else 0):
        rows[r] += at.shifts[r] * operand.row_step
    for r in range(LANES if at.series else 0):  # the hardware does not follow so many at once
        prefetch(rows[r] + ROWS_AHEAD * operand.row_step)


cdef void read_values(vec* x, const Operand* source, const Places* at, Py_ssize_t count, bint numbers,
                      bint single) noexcept nogil:
    # `count` numbers along the last axis, or else one real. `single` rounds them to float32.
    cdef char* rows[LANES]
    cdef Py_ssize_t i, step = source.step
    cdef int r, n, parts = PARTS if numbers else 1, given = source.parts if IS_COMPLEX else 1
    cdef bint native = source.kind == b"f" and not source.swapped and given == parts
    cdef real* values = <real*> x
    cdef float narrow
    locate(rows, source, at, 0)
    if native and source.size == REAL_BYTES:
        if count * parts == 1:
            x[0] = gather_one(rows, 0)
        else:
            if not at.series and source.axes.stride[0] == count * SCALAR_BYTES:
                prefetch_after_group(rows[0], count * SCALAR_BYTES)
            gather_line(Line(<char*> x, NUM_BYTES, 0), rows, 0, step, count)
    elif native and source.size == 4 and step == 4 * parts and count * parts >= LANES:
        gather_floats(x, rows, count * parts)
        return
    elif native and source.size == 4:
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


cdef inline vec read_scalar(const Operand* source, const Places* at) noexcept nogil:
    cdef vec value
    if source.data == <char*> &source.constant:
        return splat(source.constant)
    read_values(&value, source, at, 1, False, False)
    return value


cdef inline unsigned lanes_used(const Operand* mask, const Places* at) noexcept nogil:
    cdef char* rows[LANES]
    cdef unsigned bits = 0
    cdef int r
    if mask.data == NULL:
        return ALL_LANES
    if mask.size > 1:
        return ~zero_lanes(read_scalar(mask, at)) & ALL_LANES
    locate(rows, mask, at, 0)
    for r in range(LANES):
        bits |= <unsigned> (rows[r][0] != 0) << r
    return bits


cdef void write_values(const Operand* target, const Places* at, Py_ssize_t first, const vec* x,
                       Py_ssize_t count) noexcept nogil:
    # Elements from `first` on, in the active lanes. Targets are native, and contiguous in their own axes.
    cdef char* rows[LANES]
    cdef const real* values = <real*> x
    cdef Py_ssize_t i
    cdef int r
    locate(rows, target, at, first * target.size)
    if target.kind == b"f" and target.size == REAL_BYTES:
        scatter_vector(x, rows, count, at.active & first_lanes(at.used))
        return
    if target.kind == b"f" and count >= LANES:
        scatter_floats(x, rows, count, at.active & first_lanes(at.used))
        return
    for r in range(at.used):
        for i in range(count if at.active >> r & 1 else 0):
            if target.kind == b"f":
                (<float*> rows[r])[i] = <float> values[i * LANES + r]
            elif target.size == 8:
                (<cnp.int64_t*> rows[r])[i] = <cnp.int64_t> values[i * LANES + r]
            else:
                rows[r][i] = <char> values[i * LANES + r]


cdef void mark(const Operand* status, const Places* at, unsigned lanes, int code) noexcept nogil:
    cdef char* rows[LANES]
    cdef int r
    locate(rows, status, at, 0)
    for r in range(at.used):
        if lanes >> r & 1:
            rows[r][0] = code
