# Many steps of a rule in one call. Rows learn independently, so a slab of them is copied to scratch and stays in the
# cache, or in registers, from the first step to the last.
#
# A slab is `lines` lines of `length` vectors. A line is one row, with its columns in the lanes; or, *across*, it is
# LANES rows, with a vector for each column.

cdef struct Slab:
    vec* weights
    Py_ssize_t item, group, first_row, rows, first_column, columns, lines, length


cdef inline Py_ssize_t slab_length(const SeriesJob* job, Py_ssize_t columns) noexcept nogil:
    return SERIES_VECTORS * ceil_div(columns if job.across else blocks_in(columns), SERIES_VECTORS)


cdef inline const char* pre_at(const SeriesJob* job, Py_ssize_t item, Py_ssize_t step, Py_ssize_t group) noexcept nogil:
    return address(&job.rule.pre, item) + step * job.rule.pre.row_step + group * job.group_step


cdef inline bint step_in_use(const Operand* mask, Py_ssize_t item, Py_ssize_t step) noexcept nogil:
    return mask.data == NULL or vector_at(mask, item, step, 0)[0] != 0


cdef bint step_is_finite(const SeriesJob* job, Py_ssize_t item, Py_ssize_t step) noexcept nogil:
    cdef const RuleJob* rule = &job.rule
    cdef Py_ssize_t group
    for group in range(rule.groups):
        if not (rates_are_finite(rule, item, group)
                and vector_is_finite(pre_at(job, item, step, group), rule.pre.step, rule.columns)):
            return False
    return ((rule.post.data == NULL
             or vector_is_finite(vector_at(&rule.post, item, step, 0), rule.post.step, rule.rows))
            and (rule.other.data == NULL
                 or vector_is_finite(vector_at(&rule.other, item, step, 0), rule.other.step, rule.rows)))


cdef void check_series(void* context, Py_ssize_t start, Py_ssize_t stop, char* _scratch) noexcept nogil:
    cdef const SeriesJob* job = <SeriesJob*> context
    cdef Py_ssize_t item, step
    for item in range(start, stop):
        for step in range(job.first_step, job.stop_step):
            if step_in_use(&job.rule.mask, item, step) and not step_is_finite(job, item, step):
                job.rule.status[item] = NOT_FINITE
                break


cdef void move_slab(const SeriesJob* job, const Slab* p, bint storing) noexcept nogil:
    cdef const Operand* target = &job.rule.target
    cdef char* first = address(target, p.item) + p.first_row * target.row_step + p.first_column * target.step
    cdef Py_ssize_t line, k, step = target.row_step if job.across else target.step
    cdef Py_ssize_t whole = p.columns // LANES if step == REAL_BYTES and not job.across else 0
    cdef unsigned lanes
    cdef char* at
    for line in range(p.lines):
        if whole and storing:
            memcpy(first + line * target.row_step, p.weights + line * p.length, whole * VECTOR_BYTES)
        elif whole:
            memcpy(p.weights + line * p.length, first + line * target.row_step, whole * VECTOR_BYTES)
        for k in range(whole, p.length):
            if job.across:
                at = first + line * LANES * target.row_step + k * target.step
                lanes = first_lanes(p.rows - line * LANES) if k < p.columns else 0
            else:
                at, lanes = first + line * target.row_step + k * LANES * target.step, first_lanes(p.columns - k * LANES)
            if not storing:
                p.weights[line * p.length + k] = load_strided(at, step, lanes) if lanes else splat(0)
            elif lanes:
                store_strided(at, step, p.weights[line * p.length + k], lanes)


cdef inline Py_ssize_t staged_vectors(const SeriesJob* job, Py_ssize_t length) noexcept nogil:
    # Of one step's `pre`.
    return blocks_in(length) if job.across else length


cdef inline const char* stage_pre(const SeriesJob* job, const Slab* p, Py_ssize_t step, Py_ssize_t first_block,
                                  vec* v) noexcept nogil:
    # Returns where the blocks before the first are.
    cdef Py_ssize_t block, gap = job.rule.pre.step
    cdef BlockReader pre = blocks_of(pre_at(job, p.item, step, p.group) + p.first_column * gap, gap, p.columns)
    for block in range(first_block, pre.whole):
        v[block] = load(pre.data + block * VECTOR_BYTES)
    for block in range(pre.whole, staged_vectors(job, p.length)):
        v[block] = read_block(pre, block)
    return pre.data


cdef inline vec for_line(const vec* by_row, Py_ssize_t line, bint across) noexcept nogil:
    return by_row[line] if across else splat((<real*> by_row)[line])


cdef inline vec for_place(const vec* by_column, Py_ssize_t k, bint across) noexcept nogil:
    return for_line(by_column, k, not across)


cdef struct Recording:
    # Staged steps, `pitch` vectors apart. Each is `terms` vectors of u, as many of c, and then `pre`.
    vec* first
    vec* stop
    Py_ssize_t pitch, terms
    vec* keep  # with `shrink`, all the steps' effect on the old weights: W ← keep·W + (shrink·W + Σ u vᵀ)
    vec* shrink


cdef void combine_shrinking(Recording steps) noexcept nogil:
    # Each u is multiplied by the product of the later steps' 1 + c. That product is held as 1 + change, which keeps a
    # small c, until it falls under a half and the sum would cancel. Nothing is divided, so 1 + c may be zero.
    cdef Py_ssize_t block
    cdef vec product, change, c, one = splat(1)
    cdef lanemask near_one
    cdef vec* u
    for block in range(steps.terms):
        product, change, near_one, u = one, splat(0), mask_of(ALL_LANES), steps.stop + block
        while u > steps.first + block:
            u -= steps.pitch
            u[0], c = choose(near_one, multiply_add(u[0], change, u[0]), u[0] * product), u[steps.terms]
            product, change = product * (one + c), multiply_add(change, one + c, c)
            near_one &= less(splat(0.5), product)
            change = choose(near_one, change, splat(0))
        steps.keep[block], steps.shrink[block] = choose(near_one, one, splat(0)), choose(near_one, change, product)


cdef inline void replay_lines(vec* weights, Py_ssize_t length, Py_ssize_t line, int height, Py_ssize_t k,
                              Recording steps, bint shrinks, bint across) noexcept nogil:
    cdef vec sums[SERIES_LINES][SERIES_VECTORS]
    cdef vec v[SERIES_VECTORS]
    cdef const vec* step = steps.first
    cdef vec u
    cdef int i, j
    weights += line * length + k
    for i in range(height):
        for j in range(SERIES_VECTORS):
            sums[i][j] = weights[i * length + j]
            if shrinks:
                sums[i][j] = sums[i][j] * for_line(steps.shrink, line + i, across)
    while step < steps.stop:
        for j in range(SERIES_VECTORS):
            v[j] = pinned(for_place(step + 2 * steps.terms, k + j, across))
        for i in range(height):
            u = pinned(for_line(step, line + i, across))
            for j in range(SERIES_VECTORS):
                sums[i][j] = multiply_add(u, v[j], sums[i][j])
        step += steps.pitch
    for i in range(height):
        for j in range(SERIES_VECTORS):
            if shrinks:
                sums[i][j] = multiply_add(for_line(steps.keep, line + i, across), weights[i * length + j], sums[i][j])
            weights[i * length + j] = sums[i][j]


cdef inline void replay(Slab p, Recording steps, bint shrinks, bint across) noexcept nogil:
    cdef Py_ssize_t line, k = 0
    while k < p.length:
        line = 0
        while line + SERIES_LINES <= p.lines:
            replay_lines(p.weights, p.length, line, SERIES_LINES, k, steps, shrinks, across)
            line += SERIES_LINES
        for line in range(line, p.lines):
            replay_lines(p.weights, p.length, line, 1, k, steps, shrinks, across)
        k += SERIES_VECTORS


cdef inline vec* carve_vectors(char** free, Py_ssize_t count) noexcept nogil:
    return <vec*> carve(free, count * VECTOR_BYTES)


cdef inline Recording carve_recording(const SeriesJob* job, const Slab* p, char** free) noexcept nogil:
    cdef Recording steps
    steps.terms = blocks_in(p.rows)
    steps.pitch = 2 * steps.terms + staged_vectors(job, p.length)
    steps.keep = carve_vectors(free, steps.terms)
    steps.shrink = carve_vectors(free, steps.terms)
    steps.first = steps.stop = carve_vectors(free, SERIES_STEPS * steps.pitch)
    return steps


cdef void learn_recorded(const SeriesJob* job, const Slab* p, char* scratch) noexcept nogil:
    cdef const RuleJob* rule = &job.rule
    cdef Recording steps = carve_recording(job, p, &scratch)
    cdef Py_ssize_t step = job.first_step, terms = steps.terms, pitch = steps.pitch
    cdef bint shrinks = has_shrinking(rule.form)
    take_suspicion()  # from here on, the flag can only mean that a weight overflowed
    while step < job.stop_step:
        steps.stop = steps.first
        while step < job.stop_step and steps.stop < steps.first + SERIES_STEPS * pitch:
            if step_in_use(&rule.mask, p.item, step):
                find_row_terms(rule, p.item, step, p.group, p.first_row, p.rows, steps.stop, steps.stop + terms)
                stage_pre(job, p, step, 0, steps.stop + 2 * terms)
                steps.stop += pitch
            step += 1
        if steps.stop == steps.first:
            break
        if shrinks:
            combine_shrinking(steps)
        if job.across and shrinks:
            replay(p[0], steps, True, True)
        elif job.across:
            replay(p[0], steps, False, True)
        elif shrinks:
            replay(p[0], steps, True, False)
        else:
            replay(p[0], steps, False, False)
    if take_suspicion():
        rule.status[p.item] = BAD_FACTOR


cdef struct Loop:
    # The vectors of one step of linear neurons.
    vec* u
    vec* c
    vec* pre
    vec* next_pre
    vec* outputs
    vec* theta
    # The first `unstaged` vectors of the two `pre` are read where they lie, if a copy would serve too few lines.
    Py_ssize_t unstaged
    const char* given
    const char* next_given


cdef inline void respond_place(vec* weights, Py_ssize_t length, int height, const vec* u, const vec* c, vec v,
                               vec next_v, vec* sums, bint learns, Shrinking shrinking) noexcept nogil:
    cdef vec w
    cdef int i
    for i in range(height):
        w = pinned(weights[i * length])
        if learns:
            w = weights[i * length] = learn(w, u[i], v, c[i], shrinking, True)
        sums[i] = multiply_add(w, next_v, sums[i])


cdef inline void respond_lines(vec* weights, Py_ssize_t length, Py_ssize_t line, int height, Loop loop, bint learns,
                               Shrinking shrinking, bint across) noexcept nogil:
    # One pass learns from this step, and finds the outputs for the next.
    cdef vec u[SERIES_LINES]
    cdef vec c[SERIES_LINES]
    cdef vec sums[SERIES_LINES]
    cdef Py_ssize_t k, unstaged = 0 if across else loop.unstaged
    cdef int i
    weights += line * length
    for i in range(height):
        sums[i], u[i], c[i] = splat(0), for_line(loop.u, line + i, across), for_line(loop.c, line + i, across)
    for k in range(unstaged):
        respond_place(weights + k, length, height, u, c, load(loop.given + k * VECTOR_BYTES),
                      pinned(load(loop.next_given + k * VECTOR_BYTES)), sums, learns, shrinking)
    for k in range(unstaged, length):
        respond_place(weights + k, length, height, u, c, for_place(loop.pre, k, across),
                      pinned(for_place(loop.next_pre, k, across)), sums, learns, shrinking)
    for i in range(height):
        if across:
            loop.outputs[line + i] = sums[i]
        else:
            (<real*> loop.outputs)[line + i] = lane_sum(sums[i])


cdef inline void respond_all(Slab p, Loop loop, bint learns, Shrinking shrinking, bint across) noexcept nogil:
    cdef Py_ssize_t line = 0
    while line + SERIES_LINES <= p.lines:
        respond_lines(p.weights, p.length, line, SERIES_LINES, loop, learns, shrinking, across)
        line += SERIES_LINES
    for line in range(line, p.lines):
        respond_lines(p.weights, p.length, line, 1, loop, learns, shrinking, across)


cdef inline void respond_in(const Slab* p, const Loop* loop, bint learns, bint shrinks, bint across) noexcept nogil:
    if not learns:
        respond_all(p[0], loop[0], False, NO_SHRINKING, across)
    elif shrinks:
        respond_all(p[0], loop[0], True, SHRINK_PER_LINE, across)
    else:
        respond_all(p[0], loop[0], True, NO_SHRINKING, across)


cdef void respond(const SeriesJob* job, const Slab* p, const Loop* loop, bint learns) noexcept nogil:
    if job.across:
        respond_in(p, loop, learns, has_shrinking(job.rule.form), True)
    else:
        respond_in(p, loop, learns, has_shrinking(job.rule.form), False)


cdef inline Loop carve_loop(const SeriesJob* job, const Slab* p, char** free) noexcept nogil:
    cdef Py_ssize_t terms = blocks_in(p.rows), staged = staged_vectors(job, p.length)
    cdef Loop loop
    loop.u = carve_vectors(free, terms)
    loop.c = carve_vectors(free, terms)
    loop.outputs = carve_vectors(free, terms)
    loop.theta = carve_vectors(free, terms)
    loop.pre = carve_vectors(free, staged)
    loop.next_pre = carve_vectors(free, staged)
    loop.unstaged, loop.given, loop.next_given = 0, NULL, NULL
    return loop


cdef void learn_in_loop(const SeriesJob* job, const Slab* p, char* scratch) noexcept nogil:
    # `post` is the target, if there is one. `other` is BCM's threshold, which follows post² at the rate `beta`.
    cdef const RuleJob* rule = &job.rule
    cdef Py_ssize_t step, block, terms = blocks_in(p.rows)
    cdef Loop loop = carve_loop(job, p, &scratch)
    cdef vec* theta = loop.theta
    cdef vec rate = splat(get(address(&rule.rate, p.item))), beta = splat(get(address(&rule.beta, p.item)))
    cdef vec post, probe = splat(0)
    cdef bint used, ever = False
    memset(loop.u, 0, scratch - <char*> loop.u)
    if rule.form == BCM:
        load_vector(theta, vector_at(&rule.other, p.item, 0, p.first_row), rule.other.step, p.rows)
    if rule.pre.step == REAL_BYTES and p.lines <= LINES_PER_COPY and not job.across:
        loop.unstaged = p.columns // LANES
    loop.given = loop.next_given = stage_pre(job, p, job.first_step, loop.unstaged, loop.next_pre)
    respond(job, p, &loop, False)
    for step in range(job.first_step, job.stop_step):
        used = step_in_use(&rule.mask, p.item, step)
        for block in range(terms):
            post = choose(mask_of(first_lanes(p.rows - block * LANES)), loop.outputs[block], splat(0))
            if rule.post.data != NULL:
                post = post - load_block(vector_at(&rule.post, p.item, step, p.first_row), rule.post.step, p.rows,
                                         block)
            store_some(vector_at(&job.outputs, p.item, step, p.first_row) + block * VECTOR_BYTES, post,
                       first_lanes(p.rows - block * LANES))
            if used:
                row_terms(rule.form, rate, beta, post, theta[block], loop.u + block, loop.c + block)
                probe = watch(probe, post)
                if rule.form == BCM:
                    theta[block] = multiply_add(beta, post * post - theta[block], theta[block])
        loop.pre, loop.next_pre, loop.given, ever = loop.next_pre, loop.pre, loop.next_given, ever or used
        loop.next_given = stage_pre(job, p, min(step + 1, job.stop_step - 1), loop.unstaged, loop.next_pre)
        respond(job, p, &loop, used)
    if ever and alarmed(watch_all(watch_all(probe, theta, terms), p.weights, p.lines * p.length)):
        rule.status[p.item] = BAD_FACTOR
    for block in range(terms if rule.form == BCM else 0):
        store_strided(vector_at(&rule.other, p.item, 0, p.first_row + block * LANES), rule.other.step, theta[block],
                      first_lanes(p.rows - block * LANES))


cdef inline Py_ssize_t series_scratch(const SeriesJob* job) noexcept nogil:
    cdef char* end = NULL
    cdef Slab p
    p.rows, p.length = job.slab_rows, slab_length(job, job.slab_columns)
    carve_vectors(&end, (blocks_in(p.rows) if job.across else p.rows) * p.length)
    if job.outputs.data != NULL:
        carve_loop(job, &p, &end)
    else:
        carve_recording(job, &p, &end)
    return <Py_ssize_t> end


cdef void apply_series(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    # A position is an item and a row.
    cdef const SeriesJob* job = <SeriesJob*> context
    cdef const RuleJob* rule = &job.rule
    cdef Slab p
    cdef char* free
    while start < stop:
        p.item, p.first_row, p.first_column = start // rule.rows, start % rule.rows, 0
        p.group = group_of(rule, p.first_row)
        p.rows = min(rule.bounds[p.group + 1] - p.first_row, stop - start, job.slab_rows)
        p.lines, start = blocks_in(p.rows) if job.across else p.rows, start + p.rows
        while rule.status[p.item] != NOT_FINITE:
            p.columns = min(rule.columns - p.first_column, job.slab_columns)
            p.length, free = slab_length(job, p.columns), scratch
            p.weights = carve_vectors(&free, p.lines * p.length)
            move_slab(job, &p, False)
            if job.outputs.data != NULL:
                learn_in_loop(job, &p, free)
            else:
                learn_recorded(job, &p, free)
            move_slab(job, &p, True)
            p.first_column += p.columns
            if p.first_column == rule.columns:
                break
