# The solves' job, the choice of its loops, and its entry points. A factor may have any number of right-hand sides,
# and one that fails gets NaN.

cdef struct Sides:
    # An array with an entry for each item and right-hand side.
    char* data
    Py_ssize_t step
    Axes by_item
    Axes by_side


cdef struct SolveJob:
    Stack stack
    const Py_ssize_t* chosen  # the stored item that each item of the batch stands for, or NULL for itself
    Sides b
    Sides out
    Sides status
    Py_ssize_t sides
    bint forward
    bint backward
    bint multiplies  # by L if `forward`, or else by Lᴴ, instead of solving
    bint squared  # return |x|² instead of x


include "loops.pxi"


cdef struct SolvePlan:
    # The arguments for `run`, which covers `items` items with every `positions` positions.
    Task task
    Py_ssize_t items
    Py_ssize_t positions
    double nanoseconds
    Py_ssize_t scratch_bytes


cdef enum SolveKernel:
    ACROSS_ITEMS
    ACROSS_SIDES
    WITHIN


cdef SolveKernel solve_kernel(const SolveJob* job) noexcept nogil:
    cdef const Stack* stack = &job.stack
    cdef Py_ssize_t items = stack.batch.size, dim = stack.first.dim, sides = job.sides
    if job.chosen != NULL and stack.interleaved and lanes_filled(sides) >= lanes_filled(items):
        return ACROSS_SIDES  # which reads the factors where they are
    if sides >= LANES and lanes_filled(sides) > SIDES_FILL_PERCENT / 100.0 * lanes_filled(items):
        return ACROSS_SIDES
    if stack.interleaved or (hides_pivots(items, dim, LARGEST_SOLVE_ACROSS)
                             and lanes_filled(items) >= lanes_filled(sides)):
        return ACROSS_ITEMS
    cdef double enough = min(FEW_SIDES_FILL_PERCENT / 100.0, <double> dim / FEW_SIDES_DIM)
    return ACROSS_SIDES if sides > 1 and lanes_filled(sides) >= enough else WITHIN


cdef SolvePlan plan_solve(const SolveJob* job) noexcept nogil:
    cdef Py_ssize_t dim = job.stack.first.dim
    cdef double time = 30 + dim * 10 + triangular(dim) * (job.forward + job.backward) * PARTS * 0.5
    cdef SolveKernel kernel = solve_kernel(job)
    if kernel == ACROSS_ITEMS:
        return SolvePlan(solve_across_items, LANES, job.sides, time,
                         groups_to_solve(&job.stack) * system_bytes(job))
    if kernel == ACROSS_SIDES:
        return SolvePlan(solve_across_sides, 1, ceil_div(job.sides, SIDE_VECTORS * LANES), time * SIDE_VECTORS / 2,
                         dim * SIDE_VECTORS * NUM_BYTES)
    return SolvePlan(solve_within, 1, job.sides, dim * 10 + 2 * time / LANES, (blocks_in(dim) + 1) * NUM_BYTES)


cdef void read_sides(Sides* sides, cnp.ndarray array, const Batch* items, const Batch* repeats) noexcept:
    sides.data = cnp.PyArray_BYTES(array)
    sides.step = cnp.PyArray_STRIDE(array, items.ndim) if cnp.PyArray_NDIM(array) > items.ndim else 0
    read_axes(&sides.by_item, array, 0, items.ndim, items.shape)
    read_axes(&sides.by_side, array, 0, items.ndim, repeats.shape)


cdef int run_solve(SolveJob* job, cnp.ndarray b, cnp.ndarray out, cnp.ndarray status, bint forward,
                   bint backward, bint multiplies=False, cnp.ndarray chosen=None) except -1:
    # The job has its stack.
    cdef Batch items, repeats
    cdef int axis, missing
    read_batch(&repeats, status, cnp.PyArray_NDIM(status))
    if repeats.size == 0:
        return 0
    # Each axis runs either over the factors or over the right-hand sides of one.
    items.ndim, missing = repeats.ndim, repeats.ndim - job.stack.batch.ndim
    for axis in range(items.ndim):
        items.shape[axis] = 1 if axis < missing else job.stack.batch.shape[axis - missing]
        repeats.shape[axis] //= items.shape[axis]
    read_sides(&job.b, b, &items, &repeats)
    read_sides(&job.out, out, &items, &repeats)
    read_sides(&job.status, status, &items, &repeats)
    job.forward, job.backward, job.squared = forward, backward, cnp.PyArray_NDIM(out) == items.ndim
    job.sides, job.multiplies = repeats.size // job.stack.batch.size, multiplies
    job.chosen = <Py_ssize_t*> data_of(chosen)
    cdef SolvePlan plan = plan_solve(job)
    return run(plan.task, job, ceil_div(job.stack.batch.size, plan.items) * plan.positions, 1, plan.nanoseconds,
               plan.scratch_bytes)


def solve(factors, b, out, status, bint forward, bint backward, chosen):
    """Apply L⁻¹ and then L⁻ᴴ, each if asked, to the vectors b.

    `status` has the broadcast shape, and b as many batch axes. If `out` has no more axes, it gets |result|².
    `chosen` is None, or that of a bank's `Packed`.
    """
    cdef SolveJob job
    read_stack(&job.stack, factors)
    run_solve(&job, b, out, status, forward, backward, False, chosen)


def multiply(factors, z, out, status, bint adjoint, chosen):
    """Apply L or Lᴴ to the vectors z, with the shapes of `solve`."""
    cdef SolveJob job
    read_stack(&job.stack, factors)
    run_solve(&job, z, out, status, not adjoint, adjoint, True, chosen)
