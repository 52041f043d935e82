# The rows and columns of inserted variables.

cdef inline scalar new_entry(const ResizeJob* job, const char* columns, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    # Of the larger matrix, in row i of the j-th new column.
    return get_scalar(columns + j * job.columns.row_step + i * job.columns.step)


cdef inline real new_scale(const ResizeJob* job, const char* columns, Py_ssize_t j) noexcept nogil:
    return sqrt(fabs(get(columns + j * job.columns.row_step + (job.position + j) * job.columns.step)))


cdef int judge_columns(const ResizeJob* job, const char* columns, num* scratch) noexcept nogil:
    cdef Py_ssize_t i, j, p = job.position, dim = job.target.first.dim
    cdef Flaws flaws = Flaws(0, 0)
    cdef vec* leeways = <vec*> scratch
    for j in range(job.count):
        load_vector(scratch, columns + j * job.columns.row_step, job.columns.step, dim)
        if nonfinite_lanes(scratch, blocks_in(dim)):
            return NOT_FINITE
    for j in range(job.count):
        leeways[j] = leeway_of(splat_num(new_entry(job, columns, p + j, j)))
        for i in range(j + 1):
            compare_mirrored(&flaws, splat_num(new_entry(job, columns, p + i, j)),
                             splat_num(new_entry(job, columns, p + j, i)), leeways[i] * leeways[j])
    return NOT_SYMMETRIC if flaws.not_symmetric else OK


cdef bint fill_border(const ResizeJob* job, const Matrix* f, const char* columns, num* scratch) noexcept nogil:
    # The new rows come with L₁₁⁻¹ A₁₂, their conjugate, before the position. Each entry of a new column is what the
    # product of two rows leaves of A's, over the pivot. Returns whether the pivots are positive.
    cdef Py_ssize_t i, j, block, p = job.position, count = job.count, blocks = blocks_in(p + count)
    cdef scalar entry
    cdef real squared
    cdef num* row
    for i in range(p, f.dim):
        row = scratch + min(i - p, count) * blocks  # the new rows stay, and the later ones take turns
        for block in range(blocks_in(p)):
            row[block] = load_block(element(f, i, 0), f.across, p, block)
        for block in range(blocks_in(p), blocks):
            row[block] = zeros()
        for j in range(p if IS_COMPLEX and i < p + count else 0):
            entry = scalar_conjugate(entry_in(row, j))
            set_entry(row, j, entry)
            put_scalar(element(f, i, j), entry)
        for j in range(min(i - p + 1, count)):
            entry = lane_num(lane_total(dot_of(scratch + j * blocks, row, blocks_in(p + j))), 0)
            entry = new_entry(job, columns, i, j) - entry
            if i == p + j:
                squared = lane(real_part(splat_num(entry)), 0)
                if not squared > 0:
                    return False
                entry = scalar_from(sqrt(squared), 0)
            else:
                entry = scalar_over(entry, get(element(f, p + j, p + j)))
            set_entry(row, p + j, entry)
            put_scalar(element(f, i, p + j), entry)
    return True


cdef inline Py_ssize_t border_scratch(const ResizeJob* job) noexcept nogil:
    return max(blocks_in(job.target.first.dim), (job.count + 1) * blocks_in(job.position + job.count)) * NUM_BYTES


cdef void fill_borders(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const ResizeJob* job = <ResizeJob*> context
    cdef Py_ssize_t item
    cdef Matrix f
    cdef int given
    for item in range(start, stop):
        f, given = factor_of(&job.target, item), judge_columns(job, address(&job.columns, item), <num*> scratch)
        if given != OK:
            job.status[item] = given
        elif job.status[item] == OK and not fill_border(job, &f, address(&job.columns, item), <num*> scratch):
            job.status[item] = NOT_POSITIVE_DEFINITE


cdef bint surely_has_margin(const ResizeJob* job, Py_ssize_t item) noexcept nogil:
    # A new variable's margin is the share of its diagonal entry that all the others leave. None is below the ratio of
    # the determinants over those entries, which is the margin itself if there is one.
    cdef Matrix old = factor_of(&job.source, item), new = factor_of(&job.target, item)
    cdef Py_ssize_t k, p = job.position, count = job.count
    cdef double share = 1
    for k in range(count):
        share *= get(element(&new, p + k, p + k)) / new_scale(job, address(&job.columns, item), k)
    for k in range(p, old.dim):
        share *= get(element(&new, k + count, k + count)) / scalar_modulus(get_scalar(element(&old, k, k)))
    return share * share > least_margin(new.dim)
