# The models' entry points: the methods of an engine, which works on one model's arrays.

include "job.pxi"
include "records.pxi"
include "folding.pxi"
include "pooling.pxi"
include "window.pxi"
include "triangles.pxi"
include "rank.pxi"
include "shortest.pxi"
include "solutions.pxi"
include "memory.pxi"
include "readings.pxi"
include "loops.pxi"


cdef inline void* data_of(cnp.ndarray array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef cnp.ndarray new_table(Py_ssize_t rows, Py_ssize_t length, int type_number):
    # Large ones take no memory until they are written.
    cdef cnp.npy_intp shape[2]
    shape[0], shape[1] = rows, length
    return cnp.PyArray_ZEROS(2, shape, type_number, 0)


cdef double step_time(const Design* d) noexcept:
    # Rough nanoseconds an item.
    return (30 + d.width * 15 + triangle_size(d) * (1.0 if d.across else 1.5 / LANES)) / pitch_of(d) * (
        2 if d.ridged or d.window else 1)


cdef double reading_time(const Design* d, unsigned wanted) noexcept:
    return step_time(d) * (1.5 + is_cubic(d, wanted) * d.width / 4.0) if wanted else 0


cdef int cohorts_at_once(const Design* d, Py_ssize_t items) noexcept:
    # They wait for their square roots together. It changes no bit, so it may depend on the thread count.
    cdef Py_ssize_t fitting = STAGED_GROUPS_BYTES // (d.size * pitch_of(d) * REAL_BYTES)
    return 1 if d.window else max(1, min(<Py_ssize_t> STAGED_ROWS, fitting, ceil_div(items, pitch_of(d))))


cdef tuple sort_samples(ModelJob* job, cnp.ndarray index, Py_ssize_t size, bint masked_too):
    # The keys and the runs. The index is in range wherever it is used.
    cdef Py_ssize_t sample, item, first = 0, count = 0, runs = 0, longest = 0
    cdef cnp.ndarray sorted_keys = new_table(1, cnp.PyArray_SIZE(index), cnp.NPY_INT64).reshape(-1), table
    cdef cnp.int64_t* keys = <cnp.int64_t*> data_of(sorted_keys)
    cdef bint ascending = True
    cdef Source items
    cdef Batch batch
    read_batch(&batch, index, cnp.PyArray_NDIM(index))
    read_source(&items, index, &batch)
    job.sample_bits = (<object> batch.size).bit_length()
    for sample in range(batch.size):
        if masked_too or job.mask.operand.data == NULL or converted(&job.mask, address(&job.mask.operand, sample)):
            item = <Py_ssize_t> converted(&items, address(&items.operand, sample))
            keys[count] = <cnp.int64_t> (item + size if item < 0 else item) << job.sample_bits | sample
            ascending &= count == 0 or keys[count - 1] < keys[count]
            count += 1
    if not ascending:
        sorted_keys[:count].sort()
    table = new_table(min(count, size), 2, cnp.NPY_INT64)
    cdef cnp.int64_t* run = <cnp.int64_t*> data_of(table)
    for sample in range(1, count + 1):
        if sample == count or (keys[sample] ^ keys[first]) >> job.sample_bits:
            run[2 * runs], run[2 * runs + 1], longest = first, sample - first, max(longest, sample - first)
            runs, first = runs + 1, sample
    if longest * runs > UNEVEN_RUNS * count:  # a cohort lasts as long as its longest run
        table = table[(-table[:runs, 1]).argsort()]
    job.keys, job.runs, job.rows = keys, <cnp.int64_t*> data_of(table), longest
    return sorted_keys, table, runs


cdef Py_ssize_t rows_between(const ModelJob* job, Py_ssize_t runs) noexcept:
    cdef Py_ssize_t n, total = 0
    for n in range(runs):
        total += max(0, min(<Py_ssize_t> job.runs[2 * n + 1], job.stop_row) - job.first_row)
    return total


cdef class Engine:
    """The kernels for one model's arrays, which come as zeros. `starts` says where each field lies in a record."""

    cdef Store store
    cdef Py_ssize_t size
    cdef list arrays  # all that the store points into
    cdef bint queried  # since the last step

    def __init__(self, design, Py_ssize_t size, cnp.ndarray records, dict starts, dict window, ridge, probe):
        cdef Design* d = &self.store.design
        d.regression, d.across, d.reliability = design.regression, cnp.PyArray_DIM(records, 2) > 1, design.reliability
        d.dim, d.width, d.targets = design.dim, design.width, design.width - design.dim
        d.single, d.forgetting, d.rcond = design.dtype.itemsize == 4 * PARTS, design.forgetting, design.rcond
        d.forgets, d.fade, d.has_ridge = d.forgetting < 1, sqrt(d.forgetting), ridge.any()
        d.size, d.vectors = cnp.PyArray_DIM(records, 1), starts["heard" if d.regression else "mean"]
        d.triangle, d.ridged = starts["triangles"], starts.get("ridged", 0)
        d.window, d.spacing, d.slots = design.window, design.spacing, design.slots
        roots, known = ridge ** 0.5, new_table(size, 1, cnp.NPY_UINT8)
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
        job.store, job.other, job.items, job.other_items, job.keys = &self.store, NULL, NULL, NULL, NULL
        job.wanted = job.first_row = job.whole = job.remembers = job.indexed = 0
        job.rows = job.stop_row = job.together = job.depth = 1
        job.min_samples = 0
        if outputs:
            for name, array in outputs.items():
                reading = READINGS[name]
                read_source(&job.outputs[reading], array, batch)
                job.wanted |= 1 << reading
            if ddof != self.store.ddof:
                memset(self.store.known, 0, self.size)
                self.store.ddof = ddof
        job.solves, job.needs_body = job.wanted & ~FROM_RECORD != 0, job.wanted & FROM_BODY != 0
        return 0

    cdef int launch(self, Task task, ModelJob* job, Py_ssize_t count, double time, bint threaded,
                    bint interruptible) except -1:
        cdef Room room
        cdef int rooms = job.together if has_own_rooms(job) else 1
        return run(task, job, count, pitch_of(&self.store.design) * job.together, time,
                   rooms * open_room(job, &room, NULL), threaded, 1 if interruptible else count)

    def longest_block(self):
        """The most rows that an item takes between two looks for Ctrl-C."""
        cdef const Design* d = &self.store.design
        cdef Py_ssize_t items = pitch_of(d) * (cohorts_at_once(d, self.size) if d.across else 1)
        return 1 + <Py_ssize_t> (BETWEEN_SIGNAL_CHECKS / (step_time(d) * items))

    def advance(self, tuple shape, Py_ssize_t first, Py_ssize_t stop, x, y, weight, forgetting, mask, index,
                cnp.ndarray status, dict outputs, double min_samples, bint whole):
        """Learn rows `first` to `stop` of each item, or with `index` one row for each entry, and fill the outputs.

        The arguments' leading axes broadcast to `shape`, and the next is the row's. If `status` lacks that one, it is
        for all of an item's rows; with `whole`, a bad row rejects them all.
        """
        cdef const Design* d = &self.store.design
        cdef ModelJob job
        cdef Batch batch
        self.begin(&job, &batch, shape, outputs, 1)
        read_source(&job.x, x, &batch)
        read_source(&job.y, y, &batch)
        read_source(&job.weight, weight, &batch)
        read_source(&job.forgetting, forgetting, &batch)
        read_source(&job.mask, mask, &batch)
        read_source(&job.status, status, &batch)
        job.rows, job.whole, job.min_samples, job.indexed = stop, whole, min_samples, index is not None
        cdef Py_ssize_t count = batch.size, rows
        if job.indexed:
            _keys, _runs, count = sort_samples(&job, index, self.size, d.window != 0 or outputs is not None)
            stop = job.rows
        else:
            job.together = cohorts_at_once(d, count // max_threads())
        if not (job.indexed or job.wanted) and cnp.PyArray_NDIM(status) == batch.ndim:
            if stop > 1 and not (d.across and job.together == STAGED_ROWS):  # an item's own rows go side by side
                job.together, job.depth = 1, STAGED_ROWS
            # A model that was queried after its last step will probably be again, and solving costs far less now, with
            # each record in the cache. The bits are the same.
            job.solves = job.remembers = stop == 1 and not whole and self.queried and solves_in_place(d)
        self.queried = False
        cdef double time = step_time(d) + reading_time(d, job.wanted | job.solves)
        cdef double row_time = time * pitch_of(d) * job.together
        cdef Py_ssize_t most = stop if whole else 1 + <Py_ssize_t> (BETWEEN_SIGNAL_CHECKS / row_time)
        while first < stop and count:
            job.first_row, job.stop_row = first, min(first + most, stop)
            rows = rows_between(&job, count) if job.indexed else count * (job.stop_row - first)
            self.launch(advance_task, &job, count, time * rows / count, True, job.rows > 1)
            first = job.stop_row
            if first < stop:
                PyErr_CheckSignals()

    def read(self, tuple shape, cnp.ndarray items, x, dict outputs, double ddof):
        """Fill the outputs for every item, or for `items`. `x` has a vector for each, if any reading needs one."""
        cdef const Design* d = &self.store.design
        cdef ModelJob job
        cdef Batch batch
        self.begin(&job, &batch, shape, outputs, ddof)
        read_source(&job.x, x, &batch)
        if d.window and self.store.totals == NULL:
            self.store.totals = self.table(d.size)
        if job.solves and self.store.heads == NULL:
            self.store.bodies = self.table(body_size(d) + triangle_size(d))
            self.store.bases = self.table(basis_size(d))
            self.store.heads = self.table(head_size(d))
        job.items, job.indexed, job.remembers = <Py_ssize_t*> data_of(items), items is not None, True
        self.queried |= job.solves and items is None
        # Items may repeat, and two threads must not remember the same one.
        self.launch(read_task, &job, batch.size, reading_time(d, job.wanted), items is None, True)

    def merge(self, Engine later, cnp.ndarray status):
        """Take in all that each item of `later` has seen."""
        cdef ModelJob job
        cdef Batch batch
        self.begin(&job, &batch, (self.size,), None, 1)
        read_source(&job.status, status, &batch)
        job.other = &later.store
        self.launch(merge_task, &job, self.size, reading_time(&self.store.design, 1 << READ_COVARIANCE), True, False)

    def chain(self, Engine carry, cnp.ndarray status):
        """Merge the items in turn into the one of `carry`, and leave in each what that held before it."""
        cdef ModelJob job
        cdef Batch batch
        self.begin(&job, &batch, (), None, 1)
        read_source(&job.status, status, &batch)
        job.other = &carry.store
        self.launch(chain_task, &job, self.size, step_time(&self.store.design), False, False)

    def put(self, Py_ssize_t count, cnp.ndarray items, Engine source, cnp.ndarray source_items):
        """Replace `count` items by those of `source`, or by empty ones. None stands for 0, 1, 2 and so on."""
        cdef const Design* d = &self.store.design
        cdef ModelJob job
        job.store, job.other = &self.store, NULL if source is None else &source.store
        job.items, job.other_items = <Py_ssize_t*> data_of(items), <Py_ssize_t*> data_of(source_items)
        run(put_task, &job, count, LANES, 5 + (1 + d.slots) * d.size + d.window * d.width, 0, True, count)
