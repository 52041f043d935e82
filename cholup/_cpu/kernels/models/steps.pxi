# A model's step: one sample for each item goes into its factors, and into its numbers, which are always float64.
# The batch goes through in blocks, so that what is staged for the rank-1 update stays in the cache.

cdef struct Strided:
    # A scalar or a vector for each item.
    const char* data
    Py_ssize_t stride
    Py_ssize_t step
    Py_ssize_t length


cdef struct Step:
    Strided x
    Strided y
    Strided weight  # of doubles
    double forgetting
    double* count
    double* steps
    double* freshness
    double* mean
    double* trace


cdef struct StepJob:
    Step step
    double shared_weight
    UpdateJob update  # each thread's copy points at its own staged samples
    UpdatePlan plan
    char* ridged  # a second bank of the same layout, or NULL
    SolveJob solve  # for the coefficients, from the last bank; it has no sides if they are not wanted
    SolvePlan solve_plan
    Py_ssize_t block  # items


cdef struct Stage:
    double* shares
    real* weights
    real* squares
    real* rows
    char* scratch  # for the update and the solve


cdef inline Py_ssize_t stage_bytes(const StepJob* job) noexcept nogil:
    cdef Py_ssize_t each = sizeof(double) + (2 + job.update.stack.first.dim) * REAL_BYTES
    return ceil_div(job.block * each, CACHE_LINE) * CACHE_LINE


cdef inline Stage open_stage(const StepJob* job, char* scratch) noexcept nogil:
    cdef real* weights = <real*> (scratch + job.block * sizeof(double))
    return Stage(<double*> scratch, weights, weights + job.block, weights + 2 * job.block, scratch + stage_bytes(job))


cdef inline void point_at(Operand* operand, real* staged, Py_ssize_t first, Py_ssize_t stride,
                          Py_ssize_t step) noexcept nogil:
    # `staged` starts with item `first`.
    operand.data, operand.step = <char*> (<size_t> staged - first * stride), step
    operand.axes.count, operand.axes.stride[0] = 1, stride


cdef inline double weight_of(const Step* s, Py_ssize_t item) noexcept nogil:
    cdef double weight
    memcpy(&weight, s.weight.data + item * s.weight.stride, sizeof(double))
    return weight


cdef inline void count_samples(const Step* s, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t item
    for item in range(start, stop):
        s.count[item] = s.count[item] * s.forgetting + weight_of(s, item)
        s.steps[item] += 1


# Adds some staged samples to their items' numbers. The stage starts with item `first`.
ctypedef void (*Tally)(const Step* s, const Stage* stage, Py_ssize_t first, Py_ssize_t start,
                       Py_ssize_t stop) noexcept nogil


cdef inline void tally_taken(Tally tally, const Step* s, const Stage* stage, const UpdateJob* update, Py_ssize_t start,
                             Py_ssize_t stop) noexcept nogil:
    cdef signed char failed = 0
    cdef Py_ssize_t item
    for item in range(start, stop):
        failed |= update.status[item]
    if not failed and update.mask.data == NULL:  # whole loops, which the compiler vectorises
        tally(s, stage, start, start, stop)
        return
    for item in range(start, stop):
        if update.status[item] == OK and in_use(&update.mask, item):
            tally(s, stage, start, item, item + 1)


cdef inline void subtract(real* gap, const char* x, Py_ssize_t step, const double* mean,
                          Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(length):
        gap[i] = get(x + i * step) - mean[i]


cdef inline void centre(const Step* s, const Stage* stage, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    # The scatter gains (x − mean)(x − mean)ᵀ, weighted by the old count times the sample's share of the new one.
    cdef Py_ssize_t item, dim = s.x.length
    cdef double weight, before, share
    for item in range(start, stop):
        weight, before = weight_of(s, item), s.count[item] * s.forgetting
        share = weight / (before + weight + (before + weight == 0))
        stage.shares[item - start], stage.weights[item - start] = share, before * share
    if s.x.step == REAL_BYTES and s.x.stride == dim * REAL_BYTES:
        subtract(stage.rows, s.x.data + start * s.x.stride, REAL_BYTES, s.mean + start * dim, (stop - start) * dim)
        return
    for item in range(start, stop):
        subtract(stage.rows + (item - start) * dim, s.x.data + item * s.x.stride, s.x.step, s.mean + item * dim, dim)


cdef inline void move_mean(double* mean, const char* x, Py_ssize_t step, Py_ssize_t dim, double share) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(dim):
        mean[i] += (get(x + i * step) - mean[i]) * share


cdef inline void tally_moments(const Step* s, const Stage* stage, Py_ssize_t first, Py_ssize_t start,
                               Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t item, dim = s.x.length
    cdef double freshness
    count_samples(s, start, stop)
    for item in range(start, stop):
        freshness = s.freshness[item] * s.forgetting
        s.freshness[item] = freshness + stage.shares[item - first] * (1 - freshness)
    for item in range(start, stop):
        if s.x.step == REAL_BYTES:
            move_mean(s.mean + item * dim, s.x.data + item * s.x.stride, REAL_BYTES, dim, stage.shares[item - first])
        else:
            move_mean(s.mean + item * dim, s.x.data + item * s.x.stride, s.x.step, dim, stage.shares[item - first])


cdef void moments_task(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const StepJob* job = <StepJob*> context
    cdef Step s = job.step  # a copy that no store can alias
    cdef UpdateJob update = job.update
    cdef Stage stage = open_stage(job, scratch)
    cdef Py_ssize_t end
    while start < stop:
        end = min(start + job.block, stop)
        centre(&s, &stage, start, end)
        point_at(&update.x, stage.rows, start, s.x.length * REAL_BYTES, REAL_BYTES)
        point_at(&update.weight, stage.weights, start, REAL_BYTES, 0)
        job.plan.task(&update, start, end, stage.scratch)
        tally_taken(tally_moments, &s, &stage, &update, start, end)
        start = end


cdef inline void transpose_into(Line line, const Strided* vectors, const Group* group) noexcept nogil:
    cdef char* rows[LANES]
    rows_at(rows, <char*> vectors.data, group.item, vectors.stride)
    gather_line(line, rows, 0, vectors.step, vectors.length)


cdef inline void join(const Step* s, const Stage* stage, Py_ssize_t pitch, Py_ssize_t start,
                      Py_ssize_t stop) noexcept nogil:
    # Stages the rows [x y] transposed, with `pitch` bytes between their entries, ready for both banks.
    cdef Py_ssize_t i, item, first = start
    cdef vec entry, squares
    cdef Group group
    cdef char* row
    for item in range(start, stop):
        stage.weights[item - start] = weight_of(s, item)
    while first < stop:
        consecutive_group(&group, first, stop)
        row, squares = <char*> (stage.rows + first - start), splat(0)
        if s.x.stride == s.x.length * REAL_BYTES:
            prefetch_after_group(s.x.data + first * s.x.stride, s.x.stride)
        transpose_into(Line(row, pitch, 0), &s.x, &group)
        transpose_into(Line(row + s.x.length * pitch, pitch, 0), &s.y, &group)
        for i in range(s.x.length + s.y.length):
            entry = load(row + i * pitch)
            squares = multiply_add(entry, entry, squares)
        store(stage.squares + first - start, squares)
        first += LANES


cdef inline void tally_products(const Step* s, const Stage* stage, Py_ssize_t first, Py_ssize_t start,
                                Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t item
    count_samples(s, start, stop)
    for item in range(start, stop):
        s.trace[item] = s.trace[item] * s.forgetting + weight_of(s, item) * stage.squares[item - first]


cdef void products_task(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const StepJob* job = <StepJob*> context
    cdef Step s = job.step
    cdef UpdateJob update = job.update
    cdef Stage stage = open_stage(job, scratch)
    cdef Py_ssize_t end, pitch = job.block * REAL_BYTES
    while start < stop:
        end = min(start + job.block, stop)
        join(&s, &stage, pitch, start, end)
        point_at(&update.x, stage.rows, start, REAL_BYTES, pitch)
        point_at(&update.weight, stage.weights, start, REAL_BYTES, 0)
        update.stack.first.data = job.update.stack.first.data
        job.plan.task(&update, start, end, stage.scratch)
        if job.ridged != NULL:
            update.stack.first.data = job.ridged
            job.plan.task(&update, start, end, stage.scratch)
        if job.solve.sides:
            job.solve_plan.task(<void*> &job.solve, positions_before(&job.solve_plan, start),
                                positions_before(&job.solve_plan, end), stage.scratch)
        tally_taken(tally_products, &s, &stage, &update, start, end)
        start = end


cdef inline double* doubles(cnp.ndarray array) noexcept:
    return <double*> cnp.PyArray_DATA(array)


cdef Strided read_vectors(cnp.ndarray array) noexcept:
    if array is None:
        return Strided(NULL, 0, REAL_BYTES, 0)
    return Strided(cnp.PyArray_BYTES(array), cnp.PyArray_STRIDE(array, 0), cnp.PyArray_STRIDE(array, 1),
                   cnp.PyArray_DIM(array, 1))


cdef run_step(Task task, StepJob* job, factors, x, weight, double forgetting, mask, count, steps):
    read_stack(&job.update.stack, factors)
    status = cnp.PyArray_ZEROS(1, job.update.stack.batch.shape, cnp.NPY_INT8, 0)
    read_update(&job.update, None, None, sqrt(forgetting), mask, status, None, None)
    job.step.x, job.step.forgetting = read_vectors(x), forgetting
    job.step.count, job.step.steps = doubles(count), doubles(steps)
    if cnp.PyArray_Check(weight):
        job.step.weight = Strided(cnp.PyArray_BYTES(weight), cnp.PyArray_STRIDE(weight, 0), 0, 1)
    else:
        job.shared_weight, job.step.weight = weight, Strided(<char*> &job.shared_weight, 0, 0, 1)
    job.plan = plan_update(&job.update)
    cdef Py_ssize_t size = job.update.count, row_bytes = (job.update.stack.first.dim + 1) * REAL_BYTES
    cdef Py_ssize_t multiple = job.plan.multiple, unit = ceil_div(multiple, LANES) * LANES
    cdef Py_ssize_t scratch_bytes = job.plan.scratch_bytes
    cdef double time = job.plan.nanoseconds * (1.2 if job.ridged == NULL else 2.2)
    # An odd number of units keeps the transposed rows' entries out of each other's way in the cache.
    job.block = min(unit * (STAGED_BYTES // (unit * row_bytes) | 1), ceil_div(size, LANES) * LANES)
    if job.solve.sides:
        job.solve_plan = plan_solve(&job.solve)
        multiple = unit if job.solve_plan.items > 1 else multiple
        time += job.solve_plan.nanoseconds * job.solve_plan.positions / job.solve_plan.items
        scratch_bytes = max(scratch_bytes, job.solve_plan.scratch_bytes)
        # The solve finds its factors in the cache, so it prefetches for the next block's first update.
        job.solve.ahead = (job.update.stack.first.data - job.solve.stack.first.data
                           + job.block // LANES * job.update.stack.axes.stride[0])
    run(task, job, size, multiple, time, stage_bytes(job) + scratch_bytes, True, size)  # Ctrl-C waits for the end
    return status


def step_moments(factors, x, weight, forgetting, mask, count, steps, freshness, mean):
    """Add x to a covariance's bank and to its contiguous numbers, and return the status. The batch has one axis."""
    cdef StepJob job
    job.ridged, job.solve.sides = NULL, 0
    job.step.freshness, job.step.mean = doubles(freshness), doubles(mean)
    return run_step(moments_task, &job, factors, x, weight, forgetting, mask, count, steps)


def step_products(factors, ridged, x, y, weight, forgetting, mask, coef, count, steps, trace):
    """The same for a regression's [x y]. `ridged` is None if it has one bank, and y if x holds the targets too.

    Unless `coef` is None, it gets what `regress` would then give for the last bank.
    """
    cdef StepJob job
    job.ridged = NULL if ridged is None else cnp.PyArray_BYTES(ridged.data)
    job.step.y, job.step.trace = read_vectors(y), doubles(trace)
    job.solve.sides = 0
    if coef is not None and cnp.PyArray_SIZE(coef):
        read_regression(&job.solve, factors if ridged is None else ridged, coef)
    return run_step(products_task, &job, factors, x, weight, forgetting, mask, count, steps)
