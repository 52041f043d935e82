# Every tuned size and threshold. The comment gives the unit, and what the value is weighed against. The break-even
# points were timed on AMD Zen 4; benchmarks/sweep.py shows a badly placed one as a step. L1 and L2 are the data caches.

# The machine.
cdef enum:
    CACHE_LINE = 64  # bytes
    PAGE_BYTES = 4096  # addresses this far apart compete for a set of L1
    SPARE_WAYS = 2  # lines of such a set that the items leave to x and scratch
    WIDEST = VECTOR_BYTES // 64  # 1 with AVX-512, whose groups outgrow the caches sooner; otherwise 0

# Threads. Times are estimated nanoseconds of work.
cdef enum:
    WORTH_RELEASING_GIL = 5_000  # against releasing it and taking it back
    CHUNK_TIME = 25_000  # the least that a thread takes at a time, against the cost of handing it out
    CHUNKS_PER_THREAD = 16  # in a long call, against threads that finish unevenly
    WORTH_THREADS = 80_000  # for a call, against waking a team
    WORTH_THREADS_WITHIN = 4 * WORTH_THREADS  # for one factor, whose threads meet many times
    BETWEEN_SIGNAL_CHECKS = 40_000_000  # against the wait for Ctrl-C
    MOST_SAVED_TIME = 10_000_000  # that threads may hold to their credit, against noticing busy cores late
    ALONE_PER_LOSS = 20  # times what a team lost, to be worked on one thread before trying a team again
    LONGEST_ALONE = 1_000_000_000  # nanoseconds on the clock, against noticing free cores late

# Lanes or tiles, and a bank's layout. These choose between kernels that round differently.
cdef enum:
    LARGEST_UPDATE_ACROSS = 60  # dim at which a full group breaks even with tiles
    LARGEST_UPDATE_TRANSPOSED = 140 - 40 * WIDEST  # the same, where tiles would have to transpose too
    LARGEST_UPDATE_PAGES_APART = 100  # the same, where the items of a group also compete for cache sets
    CACHED_TRIANGLES = 12 << 20  # bytes up to which that counts for more than the wait for main memory
    LARGEST_MANY_ACROSS = 80  # the same for rank k
    LARGEST_SOLVE_ACROSS = 176 - 48 * WIDEST  # the same for solves
    LARGEST_GRADIENT_ACROSS = 80  # the same for derivatives
    LARGEST_COPY_ACROSS = 24  # the same for copies
    LARGEST_INTERLEAVED = 400  # dim of a bank; rank-1 updates and solves would like more, rank k and `index` less
    LARGEST_INTERLEAVED_FEW = 192  # the same, for a bank of under FEW_GROUPS
    FEW_GROUPS = 4  # groups; fewer leave threads little to share
    LARGE_BANK_BYTES = 1 << 21  # from here on, the memory of idle lanes counts
    ITEMS_PER_IDLE_LANE = 11  # at least, in such a bank, so that idle lanes add under a tenth
    SIDES_FILL_PERCENT = 80  # of the lanes that items would fill, at which right-hand sides take the lanes instead
    FEW_SIDES_FILL_PERCENT = 25  # of the lanes, at which a few right-hand sides beat solving for each in tiles
    FEW_SIDES_DIM = 400  # dim; a small factor needs them to fill only dim / FEW_SIDES_DIM of the lanes

# Prefetching.
cdef enum:
    GROUPS_AHEAD = 4096  # bytes ahead of a group's contiguous rows, against the latency of memory
    LARGE_GROUP_AHEAD = 8192  # bytes ahead within an interleaved group that is too large to fetch whole
    PREFETCHED_BYTES = 100_000  # of a triangle; a larger one fetches its own next rows, not the next factor, into L2
    SHORTEST_SKIP_BYTES = 2 * CACHE_LINE  # between rows or columns, against fetching the gap too
    TINY_FACTOR_BYTES = 2 * CACHE_LINE  # from item to item, against setting up a Prefetcher
    COLUMN_HEAD_LINES = 3  # cache lines at the top of a long column, before the hardware follows it

# Filling a new array.
cdef enum:
    PLACED_RESULT_BYTES = 65_536  # from which a new result is worth a page more, to choose where it starts
    FLAT_FACTOR_REALS = 16_384  # in a factor, up to which a table of its triangle beats copying line by line

# Rank 1.
cdef enum:
    UPDATE_GROUPS = 4 // PARTS  # interleaved groups side by side: the wait for a square root, against registers
    UPDATE_GROUPS_BYTES = 70_000  # of their triangles together, against the caches
    ROUND_BYTES = 200_000  # of a round of tiles, so that it and the next, which is prefetched, fit L2
    # Of a tile; four at most, or two if complex, to fit their rotations in registers.
    TURNED_COLUMNS = (TILE_WIDTH - TILE_WIDTH // 8 * 4 + IS_COMPLEX) // PARTS

# Rank k.
cdef enum:
    FOLDED_ROWS = 8 // PARTS  # samples that one reflection folds in, in lanes, against registers
    PAIR_BYTES = 16_384  # of L1, in which two sets of such samples must fit to share a sweep
    PREFETCHED_GROUP_BYTES = 300_000  # of a group's samples; more are long runs, which the hardware follows
    SWEEP_ROWS = 64  # samples that one sweep folds in, in tiles: passes over the factor, against scratch
    PANEL_WIDTH = SUMS_PER_VECTOR - SUMS_PER_VECTOR // 8 * 4  # columns; four at most, for a short triangular solve
    PANEL_BLOCKS = (3 + SUMS_PER_VECTOR // 8) // PARTS  # blocks of rows that a panel meets at once, as registers allow
    BUFFERED_COLUMNS = 32  # several cache lines of a row, in case the rows compete for a set of L1
    SHARED_COLUMNS = 96  # columns whose reflections go down together, against the times that threads meet
    NEXT_FACTOR_BYTES = 400_000  # of a triangle, up to which L2 holds the next one too

# Solves.
cdef enum:
    SOLVE_GROUPS = 4  # groups side by side, against the wait for a division
    SOLVE_GROUPS_BYTES = 20_000  # of their triangles together, against L1
    SOLVED_COLUMNS = 4 // PARTS  # columns of a group that one sweep of x takes, against registers
    SIDE_VECTORS = 3 - IS_COMPLEX  # vectors of right-hand sides at a time, as registers allow
    SOLVED_ROWS = SUMS_PER_VECTOR - SUMS_PER_VECTOR // 2 * IS_COMPLEX  # entries of each at a time, likewise

# Factoring.
cdef enum:
    LARGEST_FACTORED_ACROSS = 192  # dim of a full group of reals, against LAPACK, and against scratch
    PREFETCHES_PER_LINE = 3  # rows of a panel that take as long as moving a line, to pace the prefetching evenly
    FACTORED_COLUMNS = 4 // PARTS  # of a panel, as registers allow
    FACTORED_ROWS = 2 + 2 * WIDEST * (1 - IS_COMPLEX)  # of it at a time, likewise; it divides FACTORED_COLUMNS

# `update_scan`.
cdef enum:
    WHOLE_HISTORY_BYTES = 1 << 20  # of the factors before every row, up to which keeping them beats a second replay

# Models.
cdef enum:
    STAGED_ROWS = 4  # rows, or groups, rotated side by side, against the wait for a square root
    STAGED_GROUPS_BYTES = 40_000  # of those groups' records together, against L1
    TAIL_BYTES = 8 << 20  # of a window's summaries for each place in a block, against finding each again
    LONGEST_PIECE = 1024  # rows of a table in one lane: longer windows need a second pass, but share the lanes
    TABLE_ROWS_AHEAD = 3  # of a group, that are prefetched
    LARGEST_SOLVED_AHEAD = 64  # dim up to which a step solves for the next query, against a long step
    VECTORS_AT_A_TIME = 512  # of one item's queries that a thread takes, against recalling its solution
    LONGEST_UNHEARD = 200_000_000  # nanoseconds between looks for Ctrl-C, if every item is rank deficient
    CONVOY_GROUPS = 16  # of Kalman filters side by side: sharing their factors, against the caches
    ROWS_AHEAD = 8  # rows of each series, against the latency of memory
    UNEVEN_RUNS = 3  # times the mean, from which a longest run of `index` is worth sorting the runs by length

# Learning rules.
cdef enum:
    ROWS_AT_A_TIME = 2048  # rows whose u and c are found together, against scratch
    ROWS_TOGETHER = 4  # rows, at multiples of which threads cut a matrix
    ROWS_TOGETHER_IN_COLUMNS = 256  # the same where columns are contiguous, against short runs of each
    LONGEST_FLAT_LINE = 3 * LANES  # weights in a line: a repeating pattern, against a line at a time
    FEWEST_FLAT_LINES = 2 * LANES  # lines, against setting that pattern up
    SHORTEST_JOINED_LINE = 5 * LANES  # weights in a line: aligned vectors that span two lines, against unaligned ones
    COPIED_VECTORS = 9000 // VECTOR_BYTES  # vectors in aligned copies of `pre` or u, against L1
    LINES_PER_COPY = 8  # lines that must use such a copy, against making it
    CACHED_WEIGHTS = 12 << 20  # bytes of weights up to which prefetching costs more than it gains
    UNCACHED_WEIGHTS = 32 << 20  # bytes from which no cache helps, and several runs beat one that is prefetched
    WEIGHT_RUNS = 4  # runs of such weights that share each load of `pre` or u
    SHORTEST_RUN_BYTES = 1 << 16  # of each run, or the hardware would not follow them
    WEIGHTS_AHEAD = 8192  # bytes, to cover the latency of main memory at its full rate

# Many steps of a rule. These were timed on Intel Ice Lake.
cdef enum:
    SERIES_LINES = 4  # lines of weights side by side, against registers
    SERIES_VECTORS = 2 + 2 * WIDEST  # vectors of each that stay in registers, likewise
    SERIES_STEPS = 32  # recorded steps that are staged at a time, against L1
    SLAB_COLUMNS = 1024  # of recorded activity at a time, against L2
    SLAB_ROWS = 512  # at a time, against scratch for their u and c
    RECORDED_SLAB_BYTES = 1 << 18  # of weights that share each staged step, against L2
    LOOPED_SLAB_BYTES = 30_000  # of weights that a loop goes over at every step, against L1
    LONGEST_ACROSS = 128  # columns, up to which rows in the lanes fit that
    ACROSS_PERCENT = 90  # of their share of busy lanes that rows in the lanes count for, against transposing them
    SUM_VECTORS = 3  # vectors of weights that take as long as summing a row's lanes
