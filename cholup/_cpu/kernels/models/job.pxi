# What the models' kernels work on.

# A record's first elements, in the order of cholup._core.summaries.Design.fields. docs/files.md says what they are.
cdef enum:
    COUNT, SAMPLES, STEPS, ROUNDINGS, DECAY, FADE, FRACTIONAL, INHERITED, PENDING
    OWN  # where a kind's own start

# In the order of READINGS.
cdef enum:
    READ_FORECAST, READ_FORECAST_STD, READ_MAHALANOBIS, READ_LOGPDF, READ_STATUS, READ_DRAW
    READ_COUNT, READ_N_SAMPLES, READ_MEAN, READ_COVARIANCE, READ_SCATTER, READ_FACTOR
    READ_RANK, READ_FLAW, READ_COEF, READ_RSS, READ_NOISE, READ_STDERR
    READING_KINDS

cdef dict READINGS = {name: number for number, name in enumerate(
    "forecast forecast_std mahalanobis logpdf status draw count n_samples mean covariance scatter factor "
    "rank flaw coef rss noise stderr".split())}

# Sets of readings, as bits.
cdef enum:
    OF_A_VECTOR = (1 << READ_COUNT) - 1
    FROM_RECORD = (1 << READ_RANK) - (1 << READ_COUNT)
    FROM_SOLUTION = (1 << READING_KINDS) - (1 << READ_RANK)
    FROM_BODY = OF_A_VECTOR - (1 << READ_FORECAST) + (1 << READ_STDERR)
    COUNTS = (1 << READ_COUNT) + (1 << READ_N_SAMPLES) + (1 << READ_MEAN)  # which need no triangle
    CUBIC = (1 << READ_COVARIANCE) + (1 << READ_STDERR)

# What is known of a cohort, or cached for an item, as bits. A solution's head is all that most queries need.
cdef enum:
    TOTAL = 1  # a window's record
    HEAD = 2
    BODY = 4
    LOG_DETERMINANT = 8


cdef struct Tolerances:
    # cholup._core.tolerances says what they are.
    double walk, drift, single, single_noise, of_coefficient, of_fit, silent_share, least_size, gaussian_margin


cdef struct Design:
    const Kind* kind
    bint across, reliability, forgets, has_ridge
    bint single  # the samples are float32
    Py_ssize_t dim, targets, width, draw_length
    # In elements: a record, a triangle, and where a record's triangles start. `ridged` is 0 if there is only one.
    Py_ssize_t size, triangle_size, triangle, ridged
    Py_ssize_t head_size, body_fields, most_nulls  # of a solution, as its kind lays it out
    Py_ssize_t window, spacing, slots  # all 0 without a window
    Py_ssize_t clock  # where a record's time starts; 0 without a half-life
    double forgetting, halflife, fade, least_ridge_root
    double rcond  # negative for automatic
    const double* ridge
    const double* ridge_roots
    const double* probe  # 2·dim numbers with no pattern that data are likely to share
    Tolerances tolerances


cdef struct Later:
    # The counts of data that join a record, as a record would hold them.
    vec count, samples, roundings, decay, fade, fractional, inherited


cdef struct Kind:
    # What a Gaussian and a regression do differently.
    bint conjugates  # whether its vectors are the conjugates of the rows
    # Stages the sample in `next_row`, or takes in another record's own fields. `before` is the earlier count, faded.
    void (*admit)(const Design* d, Stage* stage, real* record, const Later* later, const vec* before,
                  unsigned lanes) noexcept nogil
    void (*merge)(const Design* d, Stage* stage, real* record, const real* other, const Later* later,
                  const vec* before, unsigned lanes) noexcept nogil
    void (*solve)(const Design* d, const real* record, double ddof, unsigned lanes, Workspace* w) noexcept nogil
    # The readings OF_A_VECTOR, which is in `w.sample`, and the others. Those of the `hidden` lanes are NaN.
    void (*report_on_vector)(const ModelJob* job, Cohort* c, Workspace* w, unsigned hidden) noexcept nogil
    void (*report_state)(const ModelJob* job, Cohort* c, Workspace* w, unsigned hidden) noexcept nogil


cdef struct Store:
    Design design
    real* records
    # The rest have a row for each item. A window's:
    real* samples
    real* weights
    cnp.int64_t* places
    real* suffixes
    # What queries have found, for this `ddof`:
    unsigned char* known
    real* totals
    real* heads
    real* bodies
    real* nulls
    double ddof


cdef struct Cohort:
    # The items that share the lanes: a stored group, any that an index names, or a single one in every lane.
    Group group
    real* record  # NULL until it is fetched
    Places at  # of their present samples and results
    Py_ssize_t rows
    Py_ssize_t runs[LANES]  # with an index: each lane's
    Py_ssize_t places[LANES]  # with a window: the next step's, in the lap and in its block
    Py_ssize_t in_block[LANES]
    # Lanes: that have changed, may have overflowed, are to be flushed, have ended a lap, and have their tails.
    unsigned changed, unchecked, due, ended, with_tails
    unsigned failed, catching_up  # for `keep_in_step`, which puts lanes rows `ahead`
    Py_ssize_t ahead[LANES]


cdef struct Workspace:
    # A cohort's scratch.
    Stage stage
    num* sample
    num* vector  # for any function's own use, like the next two
    num* other_vector
    real* spare_triangle
    vec* inverse_pivots
    num* sides  # for `apply_to_sides`, if the lanes are vectors of one item; otherwise NULL
    real* record
    real* tails
    real* factor_copy
    char* rank_scratch
    # What has been found for the cohort as it stands; `has` says which.
    int has
    real* total
    vec* head
    vec* body  # its fields; the factor and the null vectors belong to it too
    Matrix factor  # in the record, or in `factor_copy`
    real* nulls
    Py_ssize_t null_count  # the most in any lane
    vec log_determinant


cdef struct ModelJob:
    Store* store
    Store* other
    Operand x, y, weight, forgetting, mask, status
    Operand outputs[READING_KINDS]
    unsigned wanted
    double min_samples
    Py_ssize_t first_position  # of this launch
    Py_ssize_t rows, first_row, stop_row
    bint whole  # a bad row rejects all of its item's
    bint solves, needs_body, remembers
    bint keeps_bodies  # even those that lie in a stored group, for `read_vectors`
    int together, depth  # cohorts, or steps, whose rows are staged together
    bint indexed
    const Py_ssize_t* items
    const Py_ssize_t* other_items
    Runs runs
    # If these are not NULL, the one item's rows and their fades go there instead of into its triangles.
    scalar* collected
    real* collected_fades
