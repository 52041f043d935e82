# What both kinds use to report values. One that is undefined is NaN.

cdef inline bint wants(const ModelJob* job, int reading) noexcept nogil:
    return job.wanted >> reading & 1


cdef inline void emit(const ModelJob* job, const Cohort* c, int reading, Py_ssize_t first, vec* x, Py_ssize_t count,
                      unsigned hidden) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count if hidden else 0):
        x[i] = choose(mask_of(hidden), splat(NAN), x[i])
    write_values(&job.outputs[reading], &c.at, first, x, count)


cdef inline void emit_numbers(const ModelJob* job, const Cohort* c, int reading, Py_ssize_t first, num* x,
                              Py_ssize_t count, unsigned hidden) noexcept nogil:
    emit(job, c, reading, PARTS * first, <vec*> x, PARTS * count, hidden)


cdef inline void emit_one(const ModelJob* job, const Cohort* c, int reading, vec value, unsigned hidden) noexcept nogil:
    if wants(job, reading):
        emit(job, c, reading, 0, &value, 1, hidden)


cdef void emit_triangle(const ModelJob* job, const Cohort* c, Workspace* w, int reading, vec scale) noexcept nogil:
    # The leading block of `w.factor` as a square, times `scale`.
    cdef Py_ssize_t i, k, dim = job.store.design.dim
    for i in range(dim):
        for k in range(dim):
            w.vector[k] = scaled(entry_at(&w.factor, i, k) if k <= i else zeros(), scale)
        emit_numbers(job, c, reading, i * dim, w.vector, dim, 0)


cdef inline void apply_factor(Workspace* w, const Matrix* f, num* x, bint solves, bint adjoint) noexcept nogil:
    if w.sides != NULL:
        apply_to_sides(f, x, w.sides, solves, adjoint)
    elif solves:
        substitute(f, x, adjoint)
    else:
        multiply_by(f, x, adjoint)


cdef inline unsigned too_early(const ModelJob* job, Cohort* c, Workspace* w) noexcept nogil:
    if not job.min_samples:
        return 0
    return lanes_below(field(&job.store.design, total_of(job, c, w), SAMPLES), splat(job.min_samples))


cdef inline void report_on_vector(const ModelJob* job, Cohort* c, Workspace* w) noexcept nogil:
    cdef unsigned hidden = too_early(job, c, w)
    find_solution(job, c, w, hidden)
    job.store.design.kind.report_on_vector(job, c, w, hidden)


cdef inline void report_state(const ModelJob* job, Cohort* c, Workspace* w) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef const real* record
    if job.wanted & FROM_RECORD:
        record = total_of(job, c, w)
        emit_one(job, c, READ_COUNT, field(d, record, COUNT) * field(d, record, PENDING), 0)
        emit_one(job, c, READ_N_SAMPLES, field(d, record, SAMPLES), 0)
    d.kind.report_state(job, c, w, too_early(job, c, w))
