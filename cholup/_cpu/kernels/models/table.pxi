# What a rolling regression works on, and how its lanes reach a table's rows.

# A record's last elements before its triangle. They are vectors, and their fading is never pending.
cdef enum:
    TALLY_ROWS  # that are complete; as in statsmodels, a weight of 0 counts
    TALLY_FADING  # Σa
    TALLY_CONCENTRATION  # Σa² / (Σa)²
    TALLY_LOWEST, TALLY_HIGHEST  # of y, where it has weight
    TALLY_KINDS

cdef enum:
    FIT_COEF, FIT_STDERR, FIT_T  # for each coefficient
    FIT_R2, FIT_SIGMA, FIT_RESIDUAL, FIT_FORECAST, FIT_N_SAMPLES
    FIT_KINDS

cdef tuple FIT_NAMES = ("coef", "stderr", "t", "r2", "sigma", "residual", "forecast", "n_samples")


cdef struct TableColumn:
    char* data  # NULL for ones
    Py_ssize_t stride


cdef struct RollJob:
    ModelJob model  # sizes the workspace
    const Design* design
    TableClock clock
    const TableColumn* columns  # of [x y weight]
    const Py_ssize_t* order
    const Py_ssize_t* window_starts
    Py_ssize_t rows, sorted_rows, block
    bint intercept
    double min_samples
    double* outputs[FIT_KINDS]  # NULL unless wanted
    real* tree
    # Of this launch:
    const TablePiece* pieces
    Py_ssize_t deepest  # the most suffixes
    Py_ssize_t widest_node  # in blocks


cdef struct RollLanes:
    TablePiece pieces[LANES]
    unsigned live
    Py_ssize_t row[LANES]  # among the sorted rows, and valid in every lane
    Py_ssize_t moment[LANES]  # the first row of the next one to get a fit
    real* blank
    real* suffixes  # suffix n has n + 1 rows


cdef inline vec* tallies_of(const Design* d, const real* record) noexcept nogil:
    return <vec*> record + d.triangle - TALLY_KINDS


cdef inline void pool_tallies(const Design* d, real* record, const vec* later, vec decay,
                              unsigned lanes) noexcept nogil:
    cdef vec* own = tallies_of(d, record)
    cdef real* elements = <real*> own
    cdef vec before, total, rest, share
    set_at(elements, TALLY_ROWS, own[TALLY_ROWS] + later[TALLY_ROWS], lanes, True)
    set_at(elements, TALLY_LOWEST, smaller(own[TALLY_LOWEST], later[TALLY_LOWEST]), lanes, True)
    set_at(elements, TALLY_HIGHEST, larger(own[TALLY_HIGHEST], later[TALLY_HIGHEST]), lanes, True)
    if d.forgets:
        before = own[TALLY_FADING] * decay
        total = before + later[TALLY_FADING]
        rest, share = before / total, later[TALLY_FADING] / total
        set_at(elements, TALLY_FADING, total, lanes, True)
        set_at(elements, TALLY_CONCENTRATION,
               rest * rest * own[TALLY_CONCENTRATION] + share * share * later[TALLY_CONCENTRATION],
               lanes & ~zero_lanes(later[TALLY_FADING]), True)


cdef inline vec gather_column(const TableColumn* column, const Py_ssize_t* places) noexcept nogil:
    cdef char* rows[LANES]
    if column.data == NULL:
        return splat(1)
    rows_at(rows, column.data, places, column.stride)
    return gather_one(rows, 0)


cdef vec gather_table_rows(const RollJob* job, const Py_ssize_t* rows, num* x) noexcept nogil:
    # [x y] of some sorted rows. Returns their weights.
    cdef Py_ssize_t places[LANES]
    cdef Py_ssize_t j, width = job.design.width
    cdef int r
    for r in range(LANES):
        places[r] = job.order[rows[r]]
    for j in range(width):
        x[j] = as_num(gather_column(job.columns + j, places))
    return gather_column(job.columns + width, places)


cdef inline void prefetch_table_rows(const RollJob* job, const RollLanes* c, Py_ssize_t ahead,
                                     bint outputs) noexcept nogil:
    # A group's rows may lie anywhere in the table, so the processor cannot guess the next.
    cdef Py_ssize_t places[LANES]
    cdef const TableColumn* column
    cdef Py_ssize_t j
    cdef int r, output
    for r in range(LANES):
        places[r] = job.order[max(0, min(c.row[r] + ahead, job.sorted_rows - 1))]
    for j in range(job.design.width + 1):
        column = job.columns + j
        for r in range(LANES if column.data != NULL else 0):
            prefetch_far(column.data + places[r] * column.stride)
    for output in range(FIT_KINDS if outputs else 0):
        for j in range(0 if job.outputs[output] == NULL else job.design.dim if output <= FIT_T else 1):
            for r in range(LANES):
                prefetch_far(job.outputs[output] + j * job.rows + places[r])


cdef inline void scatter_to_table(const RollJob* job, int output, Py_ssize_t j, const Py_ssize_t* rows,
                                  const vec* values, unsigned lanes) noexcept nogil:
    cdef double* column = job.outputs[output] + j * job.rows
    cdef int r
    for r in range(LANES):
        if lanes >> r & 1 and output == FIT_N_SAMPLES:
            (<cnp.int64_t*> column)[job.order[rows[r]]] = <cnp.int64_t> (<real*> values)[r]
        elif lanes >> r & 1:
            column[job.order[rows[r]]] = (<real*> values)[r]
