# W ← W + c·W + u vᵀ, or that change alone, in one pass over a matrix of any layout. c has an entry for each row.
#
# A matrix is walked as lines along its shorter stride, so u and v become `per_line` and `along`, in either order.

cdef enum Shrinking:
    NO_SHRINKING
    SHRINK_PER_LINE
    SHRINK_ALONG

cdef struct WeightLines:
    const char* source
    char* target
    Py_ssize_t source_line, source_step, target_line, target_step
    Py_ssize_t count, length
    # Contiguous, padded with zeros to whole vectors, and followed by room for one more. `learn_joined` writes there.
    real* per_line
    real* along
    real* shrink
    Py_ssize_t total_bytes  # of all the call's weights


cdef inline vec learn(vec w, vec a, vec b, vec c, Shrinking shrinking, bint adds) noexcept nogil:
    # 1 + c would round most of a small c away, so the change is formed first.
    if shrinking == NO_SHRINKING:
        return multiply_add(a, b, w) if adds else a * b
    return w + multiply_add(c, w, a * b) if adds else multiply_add(c, w, a * b)


cdef inline vec learn_at(const WeightLines* m, Py_ssize_t at, vec a, vec c, Shrinking shrinking,
                         bint adds) noexcept nogil:
    # `at` bytes into the first line.
    return learn(pinned(load(m.source + at)) if adds or shrinking else a, a, load(<char*> m.along + at),
                 load(<char*> m.shrink + at) if shrinking == SHRINK_ALONG else c, shrinking, adds)


cdef inline void learn_wide(WeightLines m, Shrinking shrinking, bint adds) noexcept nogil:
    # Contiguous lines of a vector or more. The last vector overlaps the one before, so both are read before either is
    # stored; reading it any earlier would break the order of the loads.
    cdef Py_ssize_t n, at, last = (m.length - LANES) * REAL_BYTES
    cdef vec a, c = splat(0), tail
    for n in range(m.count):
        a, at = splat(m.per_line[n]), 0
        if shrinking == SHRINK_PER_LINE:
            c = splat(m.shrink[n])
        while at + VECTOR_BYTES <= last:
            prefetch_far(m.source + at + WEIGHTS_AHEAD)
            store(m.target + at, learn_at(&m, at, a, c, shrinking, adds))
            at += VECTOR_BYTES
        tail = learn_at(&m, last, a, c, shrinking, adds)
        if at < last:
            prefetch_far(m.source + at + WEIGHTS_AHEAD)
            store(m.target + at, learn_at(&m, at, a, c, shrinking, adds))
        prefetch_far(m.source + last + WEIGHTS_AHEAD)
        store(m.target + last, tail)
        m.source, m.target = m.source + m.source_line, m.target + m.target_line


cdef inline void learn_in_runs(const WeightLines* m, int runs, Py_ssize_t i, const vec* a, const vec* c, unsigned lanes,
                               Shrinking shrinking, bint adds) noexcept nogil:
    # One vector of each run. All are loaded first: a load that is whole pages from a store would wait for it.
    cdef Py_ssize_t at = i * REAL_BYTES, gap = m.count * m.target_line
    cdef vec b = load_strided(<char*> m.along + at, REAL_BYTES, lanes)
    cdef vec w[WEIGHT_RUNS]
    cdef int j
    for j in range(runs):
        w[j] = pinned(load_strided(m.source + at + j * gap, REAL_BYTES, lanes)) if adds or shrinking else b
    for j in range(runs):
        store_strided(m.target + at + j * gap, REAL_BYTES,
                      learn(w[j], a[j], b, load(m.shrink + i) if shrinking == SHRINK_ALONG else c[j], shrinking, adds),
                      lanes)


cdef inline void take_line(const WeightLines* m, int runs, Py_ssize_t n, vec* a, vec* c, lanemask lanes,
                           Shrinking shrinking) noexcept nogil:
    cdef int j
    for j in range(runs):
        a[j] = choose(lanes, splat(m.per_line[j * m.count + n]), a[j])
        if shrinking == SHRINK_PER_LINE:
            c[j] = choose(lanes, splat(m.shrink[j * m.count + n]), c[j])


cdef inline int copy_along(real** copies, vec* room, const WeightLines* m, Py_ssize_t i) noexcept nogil:
    # Lines take turns among a few alignments, and the first is aligned at entry i. If it pays, each turn gets a copy of
    # `along` that is aligned as its lines are. Returns the number of turns, a power of two.
    cdef Py_ssize_t block, skipped, blocks = m.length // LANES + 1
    cdef int turn, turns = 1
    while turns * m.length % LANES:
        turns *= 2
    if turns * blocks > COPIED_VECTORS or turns * LINES_PER_COPY > m.count:
        copies[0] = m.along
        return 1
    for turn in range(turns):
        skipped = (i - turn * m.length) & (LANES - 1)  # entries that the vector before takes
        for block in range((m.length - skipped) // LANES + 1):
            room[block] = load(m.along + skipped + block * LANES)
        copies[turn] = <real*> opaque(<char*> room) - skipped
        room += blocks
    return turns


cdef inline void learn_joined(WeightLines m, int runs, Shrinking shrinking, bint adds) noexcept nogil:
    # Lines of a vector or more with no gaps are one run of aligned vectors, some of which span two lines. There are
    # `runs` such runs of m.count lines, one after another.
    cdef Py_ssize_t n, i = (-<size_t> m.target & (VECTOR_BYTES - 1)) // REAL_BYTES
    cdef vec a[WEIGHT_RUNS]
    cdef vec c[WEIGHT_RUNS]
    cdef vec room[COPIED_VECTORS]
    cdef real* copies[LANES]
    cdef int j, turns
    for j in range(runs):
        a[j] = c[j] = splat(0)
    store(m.along + m.length, load(m.along))  # so that one load gives the end of a line and the start of the next
    if shrinking == SHRINK_ALONG:
        store(m.shrink + m.length, load(m.shrink))
    turns = copy_along(copies, room, &m, i)
    take_line(&m, runs, 0, a, c, mask_of(ALL_LANES), shrinking)
    learn_in_runs(&m, runs, 0, a, c, first_lanes(i), shrinking, adds)
    m.along = copies[0]
    for n in range(1, m.count + 1):
        while i <= m.length - LANES:
            learn_in_runs(&m, runs, i, a, c, ALL_LANES, shrinking, adds)
            i += LANES
        if n == m.count:
            break
        take_line(&m, runs, n, a, c, mask_of(ALL_LANES << (m.length - i)), shrinking)
        learn_in_runs(&m, runs, i, a, c, ALL_LANES, shrinking, adds)
        take_line(&m, runs, n, a, c, mask_of(ALL_LANES), shrinking)
        m.source, m.target, i = m.source + m.target_line, m.target + m.target_line, i + LANES - m.length
        m.along = copies[n & (turns - 1)]
    learn_in_runs(&m, runs, i, a, c, first_lanes(m.length - i), shrinking, adds)


cdef inline void learn_far_apart(WeightLines* m, Shrinking shrinking, bint adds) noexcept nogil:
    # A long `along` drops out of the first-level cache, and fetching it again holds up main memory. So it serves
    # several lines at once: far apart, or the hardware would not follow them, and aligned alike. Leaves the rest in m.
    cdef WeightLines first = m[0]
    first.count = m.count // WEIGHT_RUNS
    while first.count * m.length % LANES:
        first.count -= 1
    if first.count * m.target_line < SHORTEST_RUN_BYTES:
        return
    learn_joined(first, WEIGHT_RUNS, shrinking, adds)
    cdef Py_ssize_t done = WEIGHT_RUNS * first.count
    m.source, m.target, m.per_line = m.source + done * m.target_line, m.target + done * m.target_line, m.per_line + done
    m.shrink, m.count = m.shrink + (done if shrinking == SHRINK_PER_LINE else 0), m.count - done


cdef inline void learn_strided(WeightLines m, Py_ssize_t first, Shrinking shrinking, bint adds) noexcept nogil:
    # Any lines, from line `first` on.
    cdef Py_ssize_t n, block, i
    cdef vec w = splat(0), c = splat(0)
    cdef unsigned lanes
    for n in range(first, m.count):
        for block in range(blocks_in(m.length)):
            i = block * LANES
            lanes = first_lanes(m.length - i)
            if adds or shrinking:
                w = load_strided(m.source + n * m.source_line + i * m.source_step, m.source_step, lanes)
            if shrinking:
                c = splat(m.shrink[n]) if shrinking == SHRINK_PER_LINE else load(m.shrink + i)
            store_strided(m.target + n * m.target_line + i * m.target_step, m.target_step,
                          learn(w, splat(m.per_line[n]), load(m.along + i), c, shrinking, adds), lanes)


cdef inline void learn_flat(WeightLines m, Shrinking shrinking, bint adds) noexcept nogil:
    # Short lines with no gaps: LANES of them fill `length` vectors, in a pattern that repeats.
    cdef real along[LONGEST_FLAT_LINE * LANES]
    cdef real shrink[LONGEST_FLAT_LINE * LANES]
    cdef lane_number line_of[LONGEST_FLAT_LINE * LANES]
    cdef Py_ssize_t n, i, at = 0
    cdef vec a, c = splat(0), w = splat(0), c_here
    for n in range(LANES):
        for i in range(m.length):
            along[at], line_of[at] = m.along[i], n
            if shrinking == SHRINK_ALONG:
                shrink[at] = m.shrink[i]
            at += 1
    at = 0
    for n in range(m.count // LANES):
        a = load(m.per_line + n * LANES)
        if shrinking == SHRINK_PER_LINE:
            c = load(m.shrink + n * LANES)
        for i in range(m.length):
            if adds or shrinking:
                prefetch_far(m.source + at + WEIGHTS_AHEAD)
                w = pinned(load(m.source + at))
            c_here = load(shrink + i * LANES) if shrinking == SHRINK_ALONG else permute(c, line_of + i * LANES)
            store(m.target + at,
                  learn(w, permute(a, line_of + i * LANES), load(along + i * LANES), c_here, shrinking, adds))
            at += VECTOR_BYTES
    learn_strided(m, m.count // LANES * LANES, shrinking, adds)


cdef inline void learn_by_layout(WeightLines m, Shrinking shrinking, bint adds) noexcept nogil:
    cdef bint contiguous = m.length == 1 or m.source_step == m.target_step == REAL_BYTES
    cdef bint gapless = contiguous and m.source_line == m.target_line == m.length * REAL_BYTES
    if gapless and m.length <= LONGEST_FLAT_LINE and m.length % LANES and m.count >= FEWEST_FLAT_LINES:
        learn_flat(m, shrinking, adds)
    elif gapless and m.length >= SHORTEST_JOINED_LINE and m.total_bytes <= CACHED_WEIGHTS:
        learn_joined(m, 1, shrinking, adds)
    elif contiguous and m.length == LANES:
        m.length = LANES  # as a constant, which leaves no loop within a line
        learn_wide(m, shrinking, adds)
    elif contiguous and m.length > LANES:
        if gapless and m.length >= SHORTEST_JOINED_LINE and m.total_bytes >= UNCACHED_WEIGHTS:
            learn_far_apart(&m, shrinking, adds)
        learn_wide(m, shrinking, adds)
    else:
        learn_strided(m, 0, shrinking, adds)


cdef inline void learn_by_shrinking(const WeightLines* m, Shrinking shrinking, bint adds) noexcept nogil:
    if shrinking == NO_SHRINKING:
        learn_by_layout(m[0], NO_SHRINKING, adds)
    elif shrinking == SHRINK_PER_LINE:
        learn_by_layout(m[0], SHRINK_PER_LINE, adds)
    else:
        learn_by_layout(m[0], SHRINK_ALONG, adds)


cdef void learn_lines(const WeightLines* m, Shrinking shrinking, bint adds) noexcept nogil:
    if adds:
        learn_by_shrinking(m, shrinking, True)
    else:
        learn_by_shrinking(m, shrinking, False)
