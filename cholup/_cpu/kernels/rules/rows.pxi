# Checks a rule's inputs, finds u and c for a range of rows, and hands them to the outer product.

cdef struct BlockReader:
    # A vector that is read a block at a time. The first `whole` blocks take one plain load each.
    const char* data
    Py_ssize_t step, size, whole


cdef inline BlockReader blocks_of(const char* data, Py_ssize_t step, Py_ssize_t size) noexcept nogil:
    return BlockReader(data, step, size, <size_t> size // LANES if step == REAL_BYTES else 0)


cdef inline vec read_block(BlockReader x, Py_ssize_t block) noexcept nogil:
    return load(x.data + block * VECTOR_BYTES) if block < x.whole else load_block(x.data, x.step, x.size, block)


cdef inline char* vector_at(const Operand* operand, Py_ssize_t item, Py_ssize_t step, Py_ssize_t row) noexcept nogil:
    return address(operand, item) + step * operand.row_step + row * operand.step


cdef bint vector_is_finite(const char* data, Py_ssize_t step, Py_ssize_t size) noexcept nogil:
    cdef BlockReader x = blocks_of(data, step, size)
    cdef vec probes[4]
    cdef Py_ssize_t block
    cdef int j
    for j in range(4):
        probes[j] = splat(0)
    for block in range(x.whole // 4):
        for j in range(4):
            probes[j] = watch(probes[j], load(x.data + (4 * block + j) * VECTOR_BYTES))
    for block in range(x.whole // 4 * 4, blocks_in(x.size)):
        probes[0] = watch(probes[0], read_block(x, block))
    return not alarmed(sum_of_four(probes))


cdef inline bint rates_are_finite(const RuleJob* job, Py_ssize_t item, Py_ssize_t group) noexcept nogil:
    return (isfinite(get(address(&job.rate, item) + group * job.rate.row_step))
            and isfinite(get(address(&job.beta, item) + group * job.beta.row_step)))


cdef bint inputs_are_finite(const RuleJob* job, Py_ssize_t item) noexcept nogil:
    cdef Py_ssize_t group
    for group in range(job.groups):
        if not (rates_are_finite(job, item, group)
                and vector_is_finite(address(&job.pre, item) + group * job.pre.row_step, job.pre.step, job.columns)):
            return False
    return (vector_is_finite(address(&job.post, item), job.post.step, job.rows)
            and (job.other.data == NULL or vector_is_finite(address(&job.other, item), job.other.step, job.rows)))


cdef void check_rule(void* context, Py_ssize_t start, Py_ssize_t stop, char* _scratch) noexcept nogil:
    cdef const RuleJob* job = <RuleJob*> context
    cdef Py_ssize_t item
    for item in range(start, stop):
        if in_use(&job.mask, item) and not inputs_are_finite(job, item):
            job.status[item] = NOT_FINITE


cdef inline void find_row_terms(const RuleJob* job, Py_ssize_t item, Py_ssize_t step, Py_ssize_t group,
                                Py_ssize_t first, Py_ssize_t rows, vec* u, vec* c) noexcept nogil:
    cdef vec rate = splat(get(address(&job.rate, item) + group * job.rate.row_step))
    cdef vec beta = splat(get(address(&job.beta, item) + group * job.beta.row_step))
    cdef Form form = job.form
    cdef BlockReader posts = blocks_of(vector_at(&job.post, item, step, first), job.post.step, rows)
    cdef BlockReader others = posts
    cdef Py_ssize_t block
    cdef vec post, other
    if job.other.data != NULL:
        others = blocks_of(vector_at(&job.other, item, step, first), job.other.step, rows)
    for block in range(blocks_in(rows)):
        post = read_block(posts, block)
        other = read_block(others, block) if reads_other(form) else post
        row_terms(form, rate, beta, post, other, u + block, c + block)


cdef void learn_rows(const RuleJob* job, Py_ssize_t item, Py_ssize_t group, Py_ssize_t first, Py_ssize_t rows,
                     vec* u) noexcept nogil:
    cdef vec* c = u + blocks_in(min(job.rows, <Py_ssize_t> ROWS_AT_A_TIME)) + 1
    cdef vec* v = c + (c - u)
    cdef const Operand* source = &job.source
    cdef const Operand* target = &job.target
    cdef const char* old = address(source, item) + first * source.row_step
    cdef char* new = address(target, item) + first * target.row_step
    cdef bint shrinks = has_shrinking(job.form)
    cdef BlockReader pre = blocks_of(address(&job.pre, item) + group * job.pre.row_step, job.pre.step, job.columns)
    cdef Py_ssize_t block
    cdef WeightLines lines
    find_row_terms(job, item, 0, group, first, rows, u, c)
    for block in range(blocks_in(job.columns)):
        v[block] = read_block(pre, block)
    if job.rows > 1 and (job.columns == 1 or llabs(target.row_step) < llabs(target.step)):
        lines = WeightLines(old, new, source.step, source.row_step, target.step, target.row_step, job.columns, rows,
                            <real*> v, <real*> u, <real*> c, job.total_bytes)
        learn_lines(&lines, SHRINK_ALONG if shrinks else NO_SHRINKING, job.adds)
    else:
        lines = WeightLines(old, new, source.row_step, source.step, target.row_step, target.step, rows, job.columns,
                            <real*> u, <real*> v, <real*> c, job.total_bytes)
        learn_lines(&lines, SHRINK_PER_LINE if shrinks else NO_SHRINKING, job.adds)


cdef void keep_rows(const RuleJob* job, Py_ssize_t item, Py_ssize_t first, Py_ssize_t rows) noexcept nogil:
    # Copies the weights of an item that does not learn, along the target's shorter stride.
    cdef const char* old = address(&job.source, item) + first * job.source.row_step
    cdef char* new = address(&job.target, item) + first * job.target.row_step
    cdef Py_ssize_t n, i, length = job.columns
    cdef Py_ssize_t old_line = job.source.row_step, old_step = job.source.step
    cdef Py_ssize_t new_line = job.target.row_step, new_step = job.target.step
    if llabs(new_line) < llabs(new_step):
        rows, length, old_line, old_step, new_line, new_step = length, rows, old_step, old_line, new_step, new_line
    for n in range(rows):
        if old_step == new_step == REAL_BYTES:
            memcpy(new + n * new_line, old + n * old_line, length * REAL_BYTES)
        else:
            for i in range(length):
                put(new + n * new_line + i * new_step, get(old + n * old_line + i * old_step))


cdef inline Py_ssize_t group_of(const RuleJob* job, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t middle, low = 0, high = job.groups
    while high - low > 1:
        middle = (low + high) // 2
        if job.bounds[middle] <= row:
            low = middle
        else:
            high = middle
    return low


cdef void apply_rule(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    # A position is an item and a row, so one large connection and many small ones both fill the threads.
    cdef const RuleJob* job = <RuleJob*> context
    cdef Py_ssize_t item = start // job.rows, first = start % job.rows, group, rows
    take_suspicion()  # from here on, the flag can only mean that a weight overflowed
    while start < stop:
        group = group_of(job, first)
        rows = min(job.bounds[group + 1] - first, stop - start, <Py_ssize_t> ROWS_AT_A_TIME)
        if in_use(&job.mask, item) and job.status[item] != NOT_FINITE:
            learn_rows(job, item, group, first, rows, <vec*> scratch)
            if take_suspicion():
                job.status[item] = BAD_FACTOR
        elif job.adds and job.source.data != job.target.data:
            keep_rows(job, item, first, rows)
        start, first = start + rows, first + rows
        if first == job.rows:
            item, first = item + 1, 0
