# Runs a kernel over a range of positions: owns the scratch memory, the threads, the GIL and Ctrl-C.
# A task's result must not depend on where its range was cut.

ctypedef void (*Task)(void* job, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil

cdef int default_threads = omp_get_max_threads()
cdef int default_limit = INT_MAX
cdef int hard_limit = INT_MAX
cdef double seconds_saved = 0  # by threads, lately
cdef double seconds_alone = 0  # of work to do on one thread, unless the time below comes first
cdef double threads_resume_at = 0


def limit_threads(int by_default, int always):
    """Cap the thread count: `by_default` while nobody has asked OpenMP for another count, and `always`."""
    global default_limit, hard_limit
    default_limit, hard_limit = by_default, always


cpdef int max_threads() noexcept nogil:
    """The most threads that a call made now would use."""
    cdef int threads = omp_get_max_threads()
    if threads > 1 and threads == default_threads and default_limit < INT_MAX:
        threads = min(threads, default_limit, usable_cores())
    return min(threads, hard_limit)


def openmp():
    """The OpenMP runtime and the date of its specification, or None in a build without it."""
    return (OPENMP_RUNTIME.decode(), OPENMP_VERSION) if OPENMP_VERSION else None


cdef int threads_for(double nanoseconds) noexcept nogil:
    global seconds_alone
    if nanoseconds < WORTH_THREADS:
        return 1
    seconds_alone -= 1e-9 * nanoseconds  # first, since a call that outlasts the pause can afford to try threads
    if seconds_alone > 0 and omp_get_wtime() < threads_resume_at:
        return 1
    return <int> min(<double> max_threads(), 2 * nanoseconds / WORTH_THREADS)


cdef void note_saving(double seconds) noexcept nogil:
    # When other work holds the cores, waiting for a team costs more than it saves. Once recent savings are spent,
    # stay on one thread until finding out again is a small part of cholup's own work, or for LONGEST_ALONE at most.
    # Racing callers can only blur this estimate.
    global seconds_saved, seconds_alone, threads_resume_at
    seconds_saved = min(seconds_saved + seconds, MOST_SAVED_TIME / 1e9)
    if seconds_saved < 0:
        seconds_alone, threads_resume_at = -ALONE_PER_LOSS * seconds_saved, omp_get_wtime() + LONGEST_ALONE / 1e9
        seconds_saved = 0


cdef struct Work:
    Task task
    void* job
    Py_ssize_t chunk  # positions that a thread takes at a time
    int threads
    char* scratch
    Py_ssize_t scratch_bytes  # for each thread


cdef void run_in_mode(const fenv_t* mode, const Work* work, Py_ssize_t start, Py_ssize_t stop,
                      char* scratch) noexcept nogil:
    # A worker is born with its maker's rounding and flushing of subnormals, and other libraries share the pool. So it
    # borrows the caller's mode, and gets its own back.
    cdef fenv_t own
    fegetenv(&own)
    fesetenv(mode)
    work.task(work.job, start, stop, scratch)
    fesetenv(&own)


cdef void run_on_team(const Work* work, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t chunk, chunks = ceil_div(stop - start, work.chunk)
    cdef int threads = team_that_fits(<int> min(<Py_ssize_t> work.threads, chunks))
    cdef double began, chunk_began, busy = 0
    cdef fenv_t mode
    if threads <= 1:
        work.task(work.job, start, stop, work.scratch)
        return
    fegetenv(&mode)
    began = omp_get_wtime()
    for chunk in prange(chunks, schedule="dynamic", num_threads=threads):
        chunk_began = thread_seconds()
        run_in_mode(&mode, work, start + chunk * work.chunk, min(start + (chunk + 1) * work.chunk, stop),
                    work.scratch + threadid() * work.scratch_bytes)
        busy += thread_seconds() - chunk_began
    note_saving(busy - (omp_get_wtime() - began))


cdef char* begin_work(Work* work, Task task, void* job, Py_ssize_t pieces, double nanoseconds, Py_ssize_t scratch_bytes,
                      bint threaded) noexcept nogil:
    # Sizes the team and gives it scratch. Returns what is to be freed, or NULL if there is no memory.
    cdef Py_ssize_t thread
    work.task, work.job = task, job
    work.threads = <int> min(<Py_ssize_t> threads_for(nanoseconds), pieces) if threaded else 1
    work.scratch_bytes = (scratch_bytes // CACHE_LINE + 2) * CACHE_LINE
    cdef char* memory = <char*> PyMem_RawMalloc(work.threads * work.scratch_bytes)
    if memory == NULL:
        return NULL
    work.scratch = memory + (-<size_t> memory & (CACHE_LINE - 1))
    mark_padding(memory, work.scratch - memory)
    for thread in range(work.threads):  # the last one's padding is shorter by what the alignment took
        mark_padding(work.scratch + thread * work.scratch_bytes + scratch_bytes,
                     work.scratch_bytes - scratch_bytes - (work.scratch - memory))
    return memory


cdef inline Py_ssize_t chunk_for(int threads, Py_ssize_t multiple, double total, double each) noexcept nogil:
    return multiple * (1 + <Py_ssize_t> (max(<double> CHUNK_TIME, total / (CHUNKS_PER_THREAD * threads))
                                         / (each * multiple)))


cdef struct Plan:
    # The arguments of `run` that follow from a job.
    Task task
    Py_ssize_t multiple
    double nanoseconds
    Py_ssize_t scratch_bytes
    bint threaded


cdef bint run_without_python(Plan plan, void* job, Py_ssize_t count) noexcept nogil:
    # For callers that never hold the GIL, and so hear no Ctrl-C. Returns False if there is no memory.
    cdef Work work
    cdef char* memory = begin_work(&work, plan.task, job, max(1, ceil_div(count, plan.multiple)),
                                   count * plan.nanoseconds, plan.scratch_bytes, plan.threaded)
    if memory != NULL and count:
        work.chunk = chunk_for(work.threads, plan.multiple, count * plan.nanoseconds, plan.nanoseconds)
        run_on_team(&work, 0, count)
    PyMem_RawFree(memory)
    return memory != NULL


cdef inline int run_plan(Plan plan, void* job, Py_ssize_t count) except -1:
    return run(plan.task, job, count, plan.multiple, plan.nanoseconds, plan.scratch_bytes, plan.threaded)


cdef int run(Task task, void* job, Py_ssize_t count, Py_ssize_t multiple, double nanoseconds_each,
             Py_ssize_t scratch_bytes, bint threaded=True, Py_ssize_t per_item=1) except -1:
    # Covers positions 0 … count − 1, cut at multiples of `multiple`, and for Ctrl-C at multiples of `per_item`.
    cdef Work work
    cdef Py_ssize_t wave, start = 0
    cdef double total = count * nanoseconds_each
    cdef char* memory
    if count == 0:
        return 0
    memory = begin_work(&work, task, job, ceil_div(count, multiple), total, scratch_bytes, threaded)
    if memory == NULL:
        raise MemoryError(f"cholup needs {work.threads * work.scratch_bytes} bytes of scratch memory")
    try:
        if total < WORTH_RELEASING_GIL:
            task(job, 0, count, work.scratch)
            return 0
        total = min(total, <double> BETWEEN_SIGNAL_CHECKS * work.threads)
        work.chunk = chunk_for(work.threads, multiple, total, nanoseconds_each)
        wave = work.chunk * max(<Py_ssize_t> work.threads, 1 + <Py_ssize_t> (total / (nanoseconds_each * work.chunk)))
        wave = per_item * ceil_div(wave, per_item)
        while start < count:
            if start:
                PyErr_CheckSignals()
            with nogil:
                run_on_team(&work, start, min(start + wave, count))
            start += wave
    finally:
        PyMem_RawFree(memory)
    return 0
