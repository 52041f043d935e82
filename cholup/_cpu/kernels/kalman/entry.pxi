# The entry point. kalman.pyi describes its arguments, which it trusts.

from libc.string cimport memcmp  # no-cython-lint

include "arrays.pxi"
include "job.pxi"
include "system.pxi"
include "correction.pxi"
include "prediction.pxi"
include "filtering.pxi"
include "smoothing.pxi"

cdef tuple KALMAN_OUTPUTS = (
    "forecast", "forecast_covariance", "mahalanobis", "logpdf", "mean", "variance", "covariance"
)


cdef int read_matrix_operand(MatrixOperand* operand, cnp.ndarray array, const Batch* batch) except -1:
    read_operand(&operand.entries, array, batch)
    operand.rows = operand.columns = operand.down = 0
    if array is not None:
        operand.rows, operand.columns = cnp.PyArray_DIM(array, batch.ndim + 1), cnp.PyArray_DIM(array, batch.ndim + 2)
        operand.down = cnp.PyArray_STRIDE(array, batch.ndim + 1)
    return 0


cdef double row_nanoseconds(const KalmanJob* job) noexcept:
    # Roughly, for one group, and one way if it smooths.
    cdef double n = job.n, m = job.m, work = 100 + m * (n + m) * (n + 4) + job.predicts * n * n * (0.6 * n + 10)
    if job.R.entries.row_step or job.steps == 1 and not is_shared(&job.R.entries):
        work += m * m * m / 4
    return work * (3 if job.smooths else 1)


cdef inline double there_and_back(const KalmanJob* job) noexcept:
    # The nanoseconds that smoothing takes for one group.
    return 2 * job.steps * row_nanoseconds(job)


cdef inline bint smooths_in_stretches(const KalmanJob* job) noexcept:
    return job.smooths and there_and_back(job) >= BETWEEN_SIGNAL_CHECKS


cdef int convoy_for(const KalmanJob* job) noexcept:
    # Only series with the same matrices can share their factors. Each thread is left a convoy.
    cdef double most = CONVOY_GROUPS
    if (job.scores or job.steps == 1 or job.mask.data != NULL or smooths_in_stretches(job) or not (
            is_shared(&job.F.entries) and is_shared(&job.H.entries)
            and is_shared(&job.Q.entries) and is_shared(&job.R.entries))):
        return 1
    if job.smooths:  # Ctrl-C waits for the whole convoy, whose tracks may all turn out to go alone
        most = min(most, 4 * BETWEEN_SIGNAL_CHECKS / there_and_back(job))
    return <int> min(ceil_div(job.count, LANES * max_threads()), <Py_ssize_t> most)


cdef int run_in_stretches(Task task, KalmanJob* job, Py_ssize_t count, Py_ssize_t rows, Py_ssize_t scratch) except -1:
    # Ctrl-C is heard between convoys, so no convoy takes many rows at once.
    cdef double each = row_nanoseconds(job)
    cdef Py_ssize_t most = 1 + <Py_ssize_t> (BETWEEN_SIGNAL_CHECKS / (each * job.convoy))
    job.stop = 0
    while job.stop < rows:
        if job.stop:
            PyErr_CheckSignals()
        job.first, job.stop = job.stop, min(job.stop + most, rows)
        run(task, job, count, LANES * job.convoy, each * (job.stop - job.first) / LANES, scratch)
    return 0


cdef int smooth_long_series(KalmanJob* job) except -1:
    # A group for each thread at a time, whose scratch lasts from one stretch to the next.
    cdef Py_ssize_t groups = min(ceil_div(job.count, LANES), <Py_ssize_t> max_threads())
    cdef char* memory = <char*> PyMem_RawMalloc(groups * job.scratch_bytes + CACHE_LINE)
    if memory == NULL:
        raise MemoryError(f"cholup needs {groups * job.scratch_bytes} bytes of scratch memory")
    job.kept = memory + (-<size_t> memory & (CACHE_LINE - 1))
    try:
        while job.base < job.count:
            PyErr_CheckSignals()
            run_in_stretches(smooth_series, job, min(job.count - job.base, groups * LANES), 2 * job.steps, 0)
            job.base += groups * LANES
    finally:
        PyMem_RawFree(memory)
    return 0


def run_filters(str mode, tuple shape, Py_ssize_t steps, cnp.ndarray mean, cnp.ndarray factor, cnp.ndarray items, Y,
                F, H, Q, R, offset, mask, dict outputs, status):
    """Update, predict, scan, smooth or score a batch of filters."""
    cdef KalmanJob job
    cdef Batch batch
    cdef Filter unplaced
    cdef int i
    batch.ndim, batch.size = len(shape), 1
    for i in range(batch.ndim):
        batch.shape[i] = shape[i]
        batch.size *= batch.shape[i]
    if batch.size == 0 or steps == 0:
        return
    job.corrects, job.predicts = mode != "predict", mode in ("predict", "scan", "smooth")
    job.scores, job.smooths = mode == "score", mode == "smooth"
    read_matrix_operand(&job.F, F if job.predicts else None, &batch)
    read_matrix_operand(&job.Q, Q if job.predicts else None, &batch)
    read_matrix_operand(&job.H, H if job.corrects else None, &batch)
    read_matrix_operand(&job.R, R if job.corrects else None, &batch)
    read_operand(&job.Y, Y, &batch)
    read_operand(&job.offset, offset, &batch)
    read_operand(&job.mask, mask, &batch)
    read_operand(&job.status, status, &batch)
    for i in range(OUT_COUNT):
        read_operand(&job.outputs[i], outputs.get(KALMAN_OUTPUTS[i]), &batch)
    job.n, job.m, job.steps, job.count = cnp.PyArray_DIM(mean, 1), job.H.rows, steps, batch.size
    job.items = NULL if items is None else <Py_ssize_t*> cnp.PyArray_DATA(items)
    dense_operand(&job.mean, cnp.PyArray_DATA(mean), 1, job.n, REAL_BYTES)
    dense_stack(&job.factor, cnp.PyArray_DATA(factor), cnp.PyArray_DIM(mean, 0), job.n)
    job.convoy, job.kept, job.base = convoy_for(&job), NULL, 0
    job.scratch_bytes = carve_filter(&job, &unplaced, NULL)
    if not job.smooths:
        run_in_stretches(score_candidates if job.scores else filter_series, &job, job.count, steps, job.scratch_bytes)
    elif smooths_in_stretches(&job):
        smooth_long_series(&job)
    else:
        job.first, job.stop = 0, 2 * steps
        run(smooth_series, &job, job.count, LANES * job.convoy, there_and_back(&job) / LANES, job.scratch_bytes)


globals()["run"] = globals().pop("run_filters")  # in Cython's scope, that name is the scheduler's
