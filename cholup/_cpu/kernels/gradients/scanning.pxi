# The job of `update_scan`, forwards and backwards, and its entry points for NumPy arrays and for XLA.
#
# The backward pass replays the forward one. It keeps the factor at the start of each span of rows, and replays a span
# at a time into scratch, last span first. A failed item uses no row, so its factor's cotangent passes through.

cdef extern from "Python.h":
    int run_signal_handlers "PyErr_CheckSignals" ()  # leaves the exception pending


cdef struct StreamJob:
    GradientJob one  # of a single row; its point has every row, and `result` is the new factors or their cotangent
    Py_ssize_t rows, span
    Operand scores[2]  # white and pivots, or their cotangents
    signed char* status
    bint hears_signals, interrupted


cdef struct Stream:
    # The scratch, and what is known of the items in it.
    Linearisation s
    char* moments  # the start of each span, and then the rest of one span
    Py_ssize_t moment_bytes
    vec* dwhite
    vec* dpivots
    unsigned touched, invalid, not_finite, failed
    double unheard  # nanoseconds


cdef inline Moment carve_moment(const Linearisation* s, char** free) noexcept nogil:
    cdef Moment moment
    moment.L = carve_triangle(s, free)
    moment.white = carve_vecs(free, s.height)
    moment.diagonal = carve_vecs(free, s.height)
    return moment


cdef Py_ssize_t carve_stream(const StreamJob* job, Stream* stream, char* scratch) noexcept nogil:
    # Returns the size of the scratch.
    cdef char* free = scratch + carve_linearisation(&job.one, &stream.s, scratch)
    stream.dwhite = carve_vecs(&free, stream.s.height)
    stream.dpivots = carve_vecs(&free, stream.s.height)
    stream.moments = free
    carve_moment(&stream.s, &free)
    stream.moment_bytes = free - stream.moments
    return free - scratch + job.one.backwards * (job.rows // job.span + job.span - 1) * stream.moment_bytes


cdef inline Moment moment_before(const StreamJob* job, const Stream* stream, Py_ssize_t row, bint kept) noexcept nogil:
    # Within a span that is not `kept`, the rows share one.
    cdef Py_ssize_t span = row // job.span, within = row % job.span
    cdef Py_ssize_t slot = job.rows // job.span + (within if kept else 1) if within else span
    cdef char* free = stream.moments + slot * stream.moment_bytes
    return carve_moment(&stream.s, &free)


cdef inline double row_time(Py_ssize_t dim, bint across) noexcept nogil:
    # Rough nanoseconds for one pass of a group, or of a single item.
    return 50 + 15 * dim + triangular(dim) / <double> (1 if across else LANES)


cdef bint is_interrupted(StreamJob* job, Stream* stream) noexcept nogil:
    # One item's rows can outlast the scheduler's looks for Ctrl-C, so the calling thread looks between rows too.
    stream.unheard += row_time(stream.s.dim, stream.s.across)
    if rarely(stream.unheard > BETWEEN_SIGNAL_CHECKS):
        stream.unheard = 0
        if job.hears_signals and not job.interrupted and threadid() == 0:
            with gil:
                job.interrupted = run_signal_handlers() != 0
    return job.interrupted


cdef unsigned read_stream_row(const StreamJob* job, Stream* stream, Py_ssize_t row) noexcept nogil:
    # Returns the lanes that take it. The others get a row that would change nothing.
    cdef Linearisation* s = &stream.s
    cdef const Operand* point = &job.one.point[0]
    cdef vec weight, fade
    cdef bint single = point[1].size == 4
    s.at.row = row
    cdef unsigned active = lanes_used(point + 4, &s.at) & ~stream.failed, valid, finite
    if not active:
        weight, fade = splat(0), splat(1)
        memset(s.X, 0, s.height * VECTOR_BYTES)
    else:
        weight, fade = read_scalar(point + 2, &s.at), read_scalar(point + 3, &s.at)
        read_one_vector(s, s.X, point + 1, active)
        valid = lanes_below(fade, splat(INFINITY)) & ~lanes_below(fade, splat(FLT_MIN if single else DBL_MIN))
        valid &= ~lanes_below(weight, splat(0))
        finite = ~in_any_lane(s, alarmed(watch_all(watch(splat(0), weight), s.X, s.height)))
        stream.touched |= active
        stream.invalid |= active & ~valid
        stream.not_finite |= active & ~finite
        stream.failed |= stream.invalid | stream.not_finite
        active &= ~stream.failed
    s.weights[0], s.fade = only(active, weight), choose(mask_of(active), fade, splat(1))
    return active


cdef void note_bad_factors(const StreamJob* job, Stream* stream, const Matrix* final) noexcept nogil:
    cdef unsigned good = ALL_LANES
    cdef vec limit = splat(FLT_MAX if job.one.result.size == 4 else INFINITY)
    cdef Py_ssize_t i, j
    for j in range(stream.s.dim):
        for i in range(j if stream.s.across else j // LANES, stream.s.height):
            good &= lanes_below(magnitude(column_of(final, j)[i]), limit)
    stream.failed |= stream.touched & in_any_lane(&stream.s, ~good & ALL_LANES)


cdef void undo_failures(const StreamJob* job, Stream* stream, const Moment* now) noexcept nogil:
    cdef Linearisation* s = &stream.s
    cdef Py_ssize_t i, j
    cdef int r
    move_triangle(s, &s.L, &job.one.point[0], False)
    for j in range(s.dim):
        for i in range(j if s.across else j // LANES, s.height):
            column_of(&now.L, j)[i] = choose(mask_of(stream.failed), column_of(&s.L, j)[i], column_of(&now.L, j)[i])
    for i in range(s.height):
        now.white[i] = splat(NAN)
    s.at.active = stream.failed
    for i in range(job.rows):
        s.at.row = i
        write_one_vector(s, now.white, &job.scores[0])
        write_one_vector(s, now.white, &job.scores[1])
    s.at.active = ALL_LANES
    for r in range(s.at.used):
        if stream.failed >> r & 1:
            job.status[s.at.positions[r]] = (INVALID_ARGUMENT if stream.invalid >> r & 1
                                             else NOT_FINITE if stream.not_finite >> r & 1 else BAD_FACTOR)


cdef void stream_forwards(StreamJob* job, Stream* stream) noexcept nogil:
    cdef Linearisation* s = &stream.s
    cdef Moment now = moment_before(job, stream, 0, True)
    cdef Py_ssize_t row, i
    cdef unsigned active
    move_triangle(s, &now.L, &job.one.point[0], False)
    for row in range(job.rows):
        if is_interrupted(job, stream):
            return
        active = read_stream_row(job, stream, row)
        if active:
            advance_row(s, &now, &now.L, active, True)
        for i in range(s.height):
            now.white[i] = only(active, now.white[i])
            now.diagonal[i] = choose(mask_of(active), magnitude(now.diagonal[i]), splat(1))
        write_one_vector(s, now.white, &job.scores[0])
        write_one_vector(s, now.diagonal, &job.scores[1])
    note_bad_factors(job, stream, &now.L)
    memset(job.status + s.at.positions[0], OK, s.at.used)
    if stream.failed:
        undo_failures(job, stream, &now)
    move_triangle(s, &now.L, &job.one.result, True)


cdef void replay_span(StreamJob* job, Stream* stream, Py_ssize_t first, bint kept) noexcept nogil:
    # The factor after a kept span goes to M, since the start of the next has been used up.
    cdef Moment now, after = moment_before(job, stream, first, kept)
    cdef Py_ssize_t row, stop = min(first + job.span, job.rows)
    for row in range(first, stop):
        if is_interrupted(job, stream):
            return
        now, after = after, moment_before(job, stream, row + 1, kept)
        advance_row(&stream.s, &now, &stream.s.M if kept and row + 1 == stop else &after.L,
                    read_stream_row(job, stream, row), kept)


cdef void stream_backwards(StreamJob* job, Stream* stream) noexcept nogil:
    cdef Linearisation* s = &stream.s
    cdef Moment now = moment_before(job, stream, 0, True)
    cdef Py_ssize_t span, row, spans = ceil_div(job.rows, job.span)
    cdef unsigned active, solving, moving  # the last are the lanes whose factor has a cotangent
    move_triangle(s, &now.L, &job.one.point[0], False)
    move_triangle(s, &s.dL, &job.one.result, False)
    moving = nonzero_lanes(s, &s.dL)
    for span in range(spans - 1):
        replay_span(job, stream, span * job.span, False)
    for span in range(spans - 1, -1, -1):
        replay_span(job, stream, span * job.span, True)
        if span == spans - 1:
            note_bad_factors(job, stream, &s.M)
        for row in range(min((span + 1) * job.span, job.rows) - 1, span * job.span - 1, -1):
            if is_interrupted(job, stream):
                return
            now, active = moment_before(job, stream, row, True), read_stream_row(job, stream, row)
            if active:
                read_one_vector(s, stream.dwhite, &job.scores[0], active)
                read_one_vector(s, stream.dpivots, &job.scores[1], active)
                solving = lanes_with_entries(s, stream.dwhite)
                retreat_row(s, &now, stream.dwhite, stream.dpivots, active & moving, solving)
                moving |= solving | lanes_with_entries(s, stream.dpivots)
            else:
                memset(s.dX, 0, s.height * VECTOR_BYTES)
                s.dweights[0] = s.dfade = splat(0)
            write_one_vector(s, s.dX, &job.one.parts[1])
            write_values(&job.one.parts[2], &s.at, 0, s.dweights, 1)
            write_values(&job.one.parts[3], &s.at, 0, &s.dfade, 1)
    move_triangle(s, &s.dL, &job.one.parts[0], True)


cdef void run_streams(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef StreamJob* job = <StreamJob*> context
    cdef Stream stream
    carve_stream(job, &stream, scratch)
    stream.unheard = 0
    while start < stop and not job.interrupted:
        start += begin_items(&stream.s, start, stop)
        stream.s.at.series = stream.s.across
        stream.touched = stream.invalid = stream.not_finite = stream.failed = 0
        if job.one.backwards:
            stream_backwards(job, &stream)
        else:
            stream_forwards(job, &stream)
    take_suspicion()  # the final factors have been looked at instead


cdef Plan plan_streams(StreamJob* job, Extent n, int entry_bytes, void** inputs, void** outputs,
                       bint backwards) noexcept nogil:
    # Fills the job in. The arrays are in the order of `scan` or `scan_cotangents`.
    cdef void** results = inputs + 5 if backwards else outputs
    cdef Stream stream
    cdef int i
    job.one.extent, job.one.backwards, job.rows = Extent(n.items, 1, n.dim), backwards, n.rows
    job.status, job.hears_signals, job.interrupted = <signed char*> outputs[3], False, False
    describe_part(&job.one.point[0], inputs[0], n, 0, entry_bytes)
    describe_part(&job.one.parts[0], outputs[0], n, 0, entry_bytes)
    describe_part(&job.one.result, results[0], n, 0, entry_bytes)
    describe_part(&job.one.point[4], inputs[4], n, 4, entry_bytes)
    for i in range(1, 4):
        dense_operand(&job.one.point[i], inputs[i], n.rows, n.dim if i == 1 else 1, entry_bytes)
        dense_operand(&job.one.parts[i], outputs[i], n.rows, n.dim if i == 1 else 1, entry_bytes)
    for i in range(2):
        dense_operand(&job.scores[i], results[i + 1], n.rows, n.dim, entry_bytes)
    job.span = 1
    carve_stream(job, &stream, NULL)
    # The root of the number of rows takes the least scratch. One span for them all saves a replay.
    job.span = <Py_ssize_t> sqrt(<double> n.rows) + 1
    if n.rows * stream.moment_bytes <= WHOLE_HISTORY_BYTES:
        job.span = n.rows + 1
    cdef Py_ssize_t together = pitch_of(stream.s.across)
    cdef double nanoseconds = (n.rows * (5 if backwards else 1) + 4) * row_time(n.dim, stream.s.across) / together
    return Plan(run_streams, together, nanoseconds, carve_stream(job, &stream, NULL), True)


cdef int stream_arrays(tuple inputs, tuple outputs, bint backwards) except -1:
    cdef StreamJob job
    cdef void* data[12]
    cdef int i
    if len(inputs) != (8 if backwards else 5) or len(outputs) != 4 or inputs[1].ndim < 2:
        raise ValueError(f"a scan needs {8 if backwards else 5} inputs, with samples (..., rows, dim), and 4 outputs")
    *leading, rows, dim = inputs[1].shape
    batch = tuple(leading)
    dtype = cnp.PyArray_DescrFromType(cnp.NPY_FLOAT32 if inputs[1].itemsize == 4 else cnp.NPY_FLOAT64)
    factors, samples, numbers = (dtype, batch + (dim, dim)), (dtype, batch + (rows, dim)), (dtype, batch + (rows,))
    use = cnp.PyArray_DescrFromType(cnp.NPY_UINT8 if inputs[4].dtype.kind == "u" else cnp.NPY_BOOL), numbers[1]
    wanted = [factors, samples, numbers, numbers, use, factors, samples, samples]
    wanted += wanted[:4] if backwards else [(cnp.PyArray_DescrFromType(cnp.NPY_INT8), batch)]
    for i, array in enumerate(inputs + outputs):
        data[i] = dense_data(array, wanted[i][0], wanted[i][1], i >= len(inputs))
    cdef Extent n = Extent(1, rows, dim)
    for size in batch:
        n.items *= size
    cdef Plan plan = plan_streams(&job, n, inputs[1].itemsize, data, data + len(inputs), backwards)
    job.hears_signals = True
    run_plan(plan, &job, n.items)
    return -1 if job.interrupted else 0


def scan(tuple inputs, tuple outputs):
    """From (L, X, weight, fade, use), fill (the new L, white, pivots, status)."""
    stream_arrays(inputs, outputs, False)


def scan_cotangents(tuple inputs, tuple outputs):
    """From `scan`'s inputs and the cotangents of its first three outputs, fill those of its first four inputs."""
    stream_arrays(inputs, outputs, True)


cdef void* stream_for_xla(const XlaCall* call, bint backwards) noexcept nogil:
    if xla_only_asks(call):
        return NULL
    cdef void* refusal = (xla_refusal(call, "LXwwuLXX", "LXww", 0) if backwards
                          else xla_refusal(call, "LXwwu", "LXXs", 0))
    if refusal != NULL:
        return refusal
    cdef StreamJob job
    cdef void* data[12]
    cdef int i, size = 4 if call.inputs.each[1].dtype == XLA_FLOAT32 else 8
    cdef Extent n = extent_of(call.inputs.each[1])
    for i in range(8 if backwards else 5):
        data[i] = call.inputs.each[i].data
    for i in range(4):
        data[8 + i] = call.outputs.each[i].data
    return xla_outcome(call, run_without_python(plan_streams(&job, n, size, data, data + 8, backwards), &job, n.items))


cdef void* scan_for_xla(const XlaCall* call) noexcept nogil:
    return stream_for_xla(call, False)


cdef void* scan_cotangents_for_xla(const XlaCall* call) noexcept nogil:
    return stream_for_xla(call, True)


def xla_scan_handler(bint backwards):
    """The capsule for `jax.ffi.register_ffi_target`."""
    return PyCapsule_New(<void*> scan_cotangents_for_xla if backwards else <void*> scan_for_xla, NULL, NULL)
