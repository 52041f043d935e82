# The job of factoring, and its entry points.

cdef struct CholeskyJob:
    Stack source
    Stack target
    Operand mask
    signed char* status
    bint semidefinite
    bint blanks  # an item that is skipped or fails becomes NaN, instead of keeping its bits


include "lanes.pxi"


cdef int read_matrices(CholeskyJob* job, matrices, mask, cnp.ndarray status) except -1:
    read_stack(&job.source, matrices)
    read_operand(&job.mask, mask, &job.source.batch)
    job.status = <signed char*> data_of(status)
    return 0


def factors_in_lanes(Py_ssize_t items, Py_ssize_t dim):
    """Whether a stack of this shape is for `cholesky`, rather than for LAPACK."""
    return items == 0 or dim <= LARGEST_FACTORED_ACROSS * sqrt(lanes_filled(items) / PARTS)


def cholesky(matrices, out, mask, status, bint semidefinite, bint blanks):
    """Write whole lower factors to `out`, which may be `matrices`."""
    cdef CholeskyJob job
    read_matrices(&job, matrices, mask, status)
    read_stack(&job.target, out)
    job.semidefinite, job.blanks = semidefinite, blanks
    cdef Py_ssize_t count = job.source.batch.size, dim = job.source.first.dim
    cdef double arithmetic = dim * PARTS * PARTS * (0.8 if semidefinite else 0.05) / LANES
    cdef char* end = NULL
    carve_square(&job, &end)
    run(factor_groups, &job, count if dim else 0, LANES, 5 + dim * dim * (SCALAR_BYTES / 8.0 + arithmetic),
        <Py_ssize_t> end)


cdef void screen_items(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const CholeskyJob* job = <CholeskyJob*> context
    cdef Py_ssize_t item
    for item in range(start, stop):
        if in_use(&job.mask, item):
            job.status[item] = flaw_of_item(factor_of(&job.source, item), <num*> scratch)


def screen_matrices(matrices, mask, status):
    """Mark the matrices that are not finite, or not symmetric."""
    cdef CholeskyJob job
    read_matrices(&job, matrices, mask, status)
    cdef Py_ssize_t dim = job.source.first.dim
    run(screen_items, &job, job.source.batch.size, 1, 5 + dim * dim * SCALAR_BYTES / 8.0, flaw_bytes(dim))


def factoring_tolerances(Py_ssize_t dim):
    """On a unit diagonal: a definite matrix's least squared pivot, and what a semidefinite one drops and may leave."""
    return least_margin(dim), negligible_pivot(dim), tolerated_remainder(dim)
