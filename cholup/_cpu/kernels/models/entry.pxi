# The models' entry points: the methods of an engine, which works on one model's arrays.

include "job.pxi"
include "records.pxi"
include "pooling.pxi"
include "clock.pxi"
include "window.pxi"
include "cache.pxi"
include "readings.pxi"
include "gaussian.pxi"
include "rank.pxi"
include "regression.pxi"
include "loops.pxi"


cdef double step_time(const Design* d) noexcept:
    # Rough nanoseconds an item.
    return (30 + d.width * 15 + d.triangle_size * (1.0 if d.across else 1.5 / LANES)) / pitch_of(d.across) * (
        2 if d.ridged or d.window else 1)


cdef double reading_time(const Design* d, unsigned wanted) noexcept:
    return step_time(d) * (1.5 + (wanted & CUBIC != 0 or not solves_in_place(d)) * d.width / 4.0) if wanted else 0


cdef inline double deficient_time(const ModelJob* job) noexcept:
    # The most that a solve can add, which values decide. An `rcond` can drop directions that are close together, and
    # those take many iterations each.
    cdef const Design* d = &job.store.design
    return job.solves * PARTS * PARTS * <double> d.most_nulls ** 3 * (5 if d.rcond >= 0 else 1)


cdef int cohorts_at_once(const Design* d, Py_ssize_t items) noexcept:
    # They wait for their square roots together. It changes no bit, so it may depend on the thread count.
    cdef Py_ssize_t fitting = STAGED_GROUPS_BYTES // (d.size * pitch_of(d.across) * REAL_BYTES)
    return 1 if d.window else max(1, min(<Py_ssize_t> STAGED_ROWS, fitting, ceil_div(items, pitch_of(d.across))))


cdef Py_ssize_t rows_between(const ModelJob* job) noexcept:
    cdef Py_ssize_t n, total = 0
    for n in range(job.runs.count):
        total += max(0, min(run_length(&job.runs, n), job.stop_row) - job.first_row)
    return total


cdef int launch(Task task, ModelJob* job, Py_ssize_t count, double time, double worst, bint threaded,
                bint interruptible) except -1:
    # `time` is usual for an item, and `worst` is what Ctrl-C may have to wait for.
    cdef Workspace w
    cdef Py_ssize_t multiple = pitch_of(job.store.design.across) * job.together, most = count
    cdef Py_ssize_t scratch_bytes = (job.together if job.wanted else 1) * open_workspace(job, &w, NULL)
    if interruptible and count * worst > LONGEST_UNHEARD:
        most = multiple * max(1, <Py_ssize_t> (LONGEST_UNHEARD / (worst * multiple)))
        most *= max_threads() if threaded and most * time >= WORTH_THREADS else 1  # or one thread would get it all
    job.first_position = 0
    while job.first_position < count:
        if job.first_position:
            PyErr_CheckSignals()
        run(task, job, min(most, count - job.first_position), multiple, time, scratch_bytes, threaded,
            1 if interruptible else count)
        job.first_position += most
    return 0


cdef class Engine:
    """The kernels for one model's arrays, which come as zeros. `starts` says where each field lies in a record."""

    cdef Store store
    cdef Py_ssize_t size
    cdef list arrays  # all that the store points into
    cdef bint queried  # since the last step

    def __init__(self, design, Py_ssize_t size, cnp.ndarray records, dict starts, dict window, dict tolerances):
        cdef Design* d = &self.store.design
        ridge, probe = design.ridges(), design.probe()
        d.across, d.reliability, d.tolerances = cnp.PyArray_DIM(records, 2) > 1, design.reliability, tolerances
        d.dim, d.width, d.targets = design.dim, design.width, design.width - design.dim
        d.single, d.forgetting, d.rcond = design.dtype.itemsize == 4 * PARTS, design.forgetting, design.rcond
        d.halflife, d.clock = design.halflife, starts.get("time", 0)
        d.forgets, d.fade, d.has_ridge = design.forgets, sqrt(d.forgetting), ridge.any()
        d.size, d.triangle_size = cnp.PyArray_DIM(records, 1), PARTS * triangular(d.width)
        d.triangle, d.ridged = starts["triangles"], starts.get("ridged", 0)
        d.window, d.spacing, d.slots = design.window, design.spacing, design.slots
        if design.regression:
            describe_regression(d)
        else:
            describe_gaussian(d)
        roots, known = ridge ** 0.5, new_table(size, 1, cnp.NPY_UINT8)
        d.least_ridge_root = min(roots.tolist(), default=0)
        self.size, self.arrays, self.store.ddof = size, [records, ridge, roots, probe, known, *window.values()], 1
        d.ridge, d.ridge_roots, d.probe = <double*> data_of(ridge), <double*> data_of(roots), <double*> data_of(probe)
        self.store.records, self.store.known = <real*> data_of(records), <unsigned char*> data_of(known)
        self.store.samples = <real*> data_of(window.get("samples"))
        self.store.weights = <real*> data_of(window.get("weights"))
        self.store.suffixes = <real*> data_of(window.get("suffixes"))
        self.store.places = <cnp.int64_t*> data_of(window.get("position"))

    cdef real* table(self, Py_ssize_t length) except NULL:
        self.arrays.append(new_table(self.size, length, cnp.NPY_FLOAT64))
        return <real*> data_of(self.arrays[len(self.arrays) - 1])

    cdef int begin(self, ModelJob* job, Batch* batch, tuple shape, dict outputs, double ddof) except -1:
        cdef int axis, reading
        batch.ndim, batch.size = len(shape), 1
        for axis in range(batch.ndim):
            batch.shape[axis] = shape[axis]
            batch.size *= batch.shape[axis]
        job.store, job.other, job.items, job.runs.keys, job.collected = &self.store, NULL, NULL, NULL, NULL
        job.wanted = job.first_row = job.whole = job.remembers = job.keeps_bodies = job.indexed = 0
        job.rows = job.stop_row = job.together = job.depth = 1
        job.min_samples = 0
        if outputs:
            for name, array in outputs.items():
                reading = READINGS[name]
                read_operand(&job.outputs[reading], array, batch)
                job.wanted |= 1 << reading
            if ddof != self.store.ddof:
                memset(self.store.known, 0, self.size)
                self.store.ddof = ddof
        job.solves, job.needs_body = job.wanted & ~FROM_RECORD != 0, job.wanted & FROM_BODY != 0
        return 0

    def longest_block(self):
        """The most rows that an item takes between two looks for Ctrl-C."""
        cdef const Design* d = &self.store.design
        cdef Py_ssize_t items = pitch_of(d.across) * (cohorts_at_once(d, self.size) if d.across else 1)
        return 1 + <Py_ssize_t> (BETWEEN_SIGNAL_CHECKS / (step_time(d) * items))

    def advance(self, tuple shape, Py_ssize_t first, Py_ssize_t stop, x, y, weight, forgetting, mask, index,
                cnp.ndarray status, dict outputs, double min_samples, bint whole, tuple collected):
        """Learn rows `first` to `stop` of each item, or with `index` one row for each entry, and fill the outputs.

        The arguments' leading axes broadcast to `shape`, and the next is the row's. If `status` lacks that one, it is
        for all of an item's rows; with `whole`, a bad row rejects them all. For one item, `collected` may be arrays
        for the rows and the fades, which the caller then has to add to the triangles. With a half-life, `forgetting`
        holds the rows' times.
        """
        cdef const Design* d = &self.store.design
        cdef ModelJob job
        cdef Batch batch
        self.begin(&job, &batch, shape, outputs, 1)
        read_operand(&job.x, x, &batch)
        read_operand(&job.y, y, &batch)
        read_operand(&job.weight, weight, &batch)
        read_operand(&job.forgetting, forgetting, &batch)
        read_operand(&job.mask, mask, &batch)
        read_operand(&job.status, status, &batch)
        job.rows, job.whole, job.min_samples, job.indexed = stop, whole, min_samples, index is not None
        cdef Py_ssize_t count = batch.size, rows
        if job.indexed:  # a skipped sample counts too if it takes a step in a window, or is reported on
            _kept = sort_into_runs(&job.runs, index, NULL if d.window or outputs is not None else &job.mask, self.size)
            count, stop, job.rows = job.runs.count, job.runs.longest, job.runs.longest
        else:
            job.together = cohorts_at_once(d, count // max_threads())
        if collected is not None:
            job.collected, job.collected_fades = <scalar*> data_of(collected[0]), <real*> data_of(collected[1])
        elif not (job.indexed or job.wanted) and cnp.PyArray_NDIM(status) == batch.ndim:
            if stop > 1 and not (d.across and job.together == STAGED_ROWS):  # an item's own rows go side by side
                job.together, job.depth = 1, STAGED_ROWS
            # A model that was queried after its last step will probably be again, and solving costs far less now, with
            # each record in the cache. The bits are the same.
            job.solves = job.remembers = (stop == 1 and not whole and self.queried and solves_in_place(d)
                                          and d.dim <= LARGEST_SOLVED_AHEAD)
        self.queried = False
        cdef double time = step_time(d) + reading_time(d, job.wanted | job.solves), worst = time + deficient_time(&job)
        cdef Py_ssize_t most = 1 + <Py_ssize_t> (min(BETWEEN_SIGNAL_CHECKS / time, LONGEST_UNHEARD / worst)
                                                 / (pitch_of(d.across) * job.together))
        while first < stop and count:
            job.first_row, job.stop_row = first, stop if whole or job.collected != NULL else min(first + most, stop)
            rows = rows_between(&job) if job.indexed else count * (job.stop_row - first)
            launch(advance_task, &job, count, time * rows / count, worst * rows / count, True, job.rows > 1)
            first = job.stop_row
            if first < stop:
                PyErr_CheckSignals()

    def read(self, tuple shape, cnp.ndarray items, x, Py_ssize_t vectors, dict outputs, double ddof):
        """Fill the outputs for every item, or for `items`, whose axes are `shape`.

        If a reading needs them, `x` has `vectors` for each item. Unless that is one, they lie along the next axis of
        `x` and of the outputs.
        """
        cdef const Design* d = &self.store.design
        cdef ModelJob job
        cdef Workspace w
        cdef Batch batch
        self.begin(&job, &batch, shape, outputs, ddof)
        read_operand(&job.x, x, &batch)
        if d.window and self.store.totals == NULL:
            self.store.totals = self.table(d.size)
        if job.solves and self.store.heads == NULL:
            self.store.bodies, self.store.nulls = self.table(body_size(d)), self.table(PARTS * d.most_nulls * d.dim)
            self.store.heads = self.table(d.head_size)
        job.items, job.indexed, job.remembers = <Py_ssize_t*> data_of(items), items is not None, True
        self.queried |= job.solves and items is None
        cdef bint many = vectors >= max(<Py_ssize_t> LANES, 4)
        job.rows, job.stop_row, job.keeps_bodies = vectors, 0 if many else vectors, many and d.across
        cdef double time = reading_time(d, job.wanted)
        # Items may repeat, and two threads must not remember the same one.
        launch(read_task, &job, batch.size, time, time + deficient_time(&job), items is None, True)
        if not many:
            return
        cdef Store alone = self.store
        alone.design.across, alone.records = False, NULL if d.across else self.store.records
        job.store, job.first_position, job.keeps_bodies = &alone, 0, False
        time = min(vectors, <Py_ssize_t> VECTORS_AT_A_TIME) * (2 + d.width + d.triangle_size * job.needs_body / 8.0)
        run(read_vectors, &job, batch.size * ceil_div(vectors, VECTORS_AT_A_TIME), 1, time,
            open_workspace(&job, &w, NULL) + d.dim * SIDE_VECTORS * NUM_BYTES)

    def merge(self, Engine later, cnp.ndarray status):
        """Take in all that each item of `later` has seen."""
        cdef ModelJob job
        cdef Batch batch
        self.begin(&job, &batch, (self.size,), None, 1)
        read_operand(&job.status, status, &batch)
        job.other = &later.store
        launch(merge_task, &job, self.size, reading_time(&self.store.design, CUBIC), 0, True, True)

    def chain(self, Engine carry, cnp.ndarray status):
        """Merge the items in turn into the one of `carry`, and leave in each what that held before it."""
        cdef ModelJob job
        cdef Batch batch
        self.begin(&job, &batch, (), None, 1)
        read_operand(&job.status, status, &batch)
        job.other = &carry.store
        launch(chain_task, &job, self.size, step_time(&self.store.design), 0, False, False)

    def put(self, Py_ssize_t count, cnp.ndarray items, Engine source, cnp.ndarray source_items):
        """Replace `count` items by those of `source`, or by empty ones. None stands for 0, 1, 2 and so on."""
        cdef const Design* d = &self.store.design
        cdef ModelJob job
        job.store, job.other = &self.store, NULL if source is None else &source.store
        job.items, job.other_items = <Py_ssize_t*> data_of(items), <Py_ssize_t*> data_of(source_items)
        run(put_task, &job, count, LANES, 5 + (1 + d.slots) * d.size + d.window * d.width, 0, True, count)
