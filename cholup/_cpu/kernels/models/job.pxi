# What the models' kernels work on.

# A record's first elements, in the order of cholup._core.summaries.Design.fields, which says what they are.
cdef enum:
    COUNT
    SAMPLES
    STEPS
    ROUNDINGS
    DECAY
    FADE
    FRACTIONAL
    INHERITED
    FREEDOM  # a Gaussian's alone

# In the order of READINGS.
cdef enum:
    READ_FORECAST, READ_FORECAST_STD, READ_MAHALANOBIS, READ_LOGPDF, READ_STATUS
    READ_COUNT, READ_N_SAMPLES, READ_MEAN, READ_MEAN_LOW, READ_DIVISOR, READ_COVARIANCE, READ_SCATTER
    READ_COEF, READ_RANK, READ_FLAW, READ_RSS, READ_NOISE, READ_STDERR, READ_FACTOR
    READING_KINDS

cdef dict READINGS = {name: number for number, name in enumerate(
    "forecast forecast_std mahalanobis logpdf status count n_samples mean mean_low divisor covariance scatter "
    "coef rank flaw rss noise stderr factor".split())}

# Sets of readings, as bits.
cdef enum:
    ON_SAMPLE = (1 << READ_COUNT) - 1
    FROM_RECORD = (1 << READ_COEF) - (1 << READ_COUNT)
    FROM_SOLUTION = (1 << READING_KINDS) - (1 << READ_COEF)
    FROM_BODY = ON_SAMPLE - (1 << READ_FORECAST) + (1 << READ_STDERR) + (1 << READ_FACTOR)


cdef struct Design:
    bint regression, across, reliability, forgets, has_ridge
    bint single  # the samples are float32
    Py_ssize_t dim, targets, width
    # In elements: a record, and where its vectors and triangles start. `ridged` is 0 if there is no such triangle.
    Py_ssize_t size, vectors, triangle, ridged
    Py_ssize_t window, spacing, slots  # all 0 without a window
    double forgetting, fade
    double rcond  # negative for automatic
    const double* ridge
    const double* ridge_roots
    const double* probe  # a vector with no pattern that data are likely to share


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
    real* bases
    double ddof


cdef struct Cohort:
    # The items that share the lanes: a stored group, any that an index names, or a single one in every lane.
    Group group
    real* record  # NULL until it is fetched
    # Where their present samples and results lie in the arguments, and the lanes that have one.
    Py_ssize_t positions[LANES]
    Py_ssize_t row, rows
    unsigned active
    Py_ssize_t firsts[LANES]  # with an index: each lane's run of keys
    Py_ssize_t lengths[LANES]
    Py_ssize_t places[LANES]  # with a window: the next step's, in the lap and in its block
    Py_ssize_t in_block[LANES]
    # Lanes: that have changed, may have overflowed, are to be flushed, have ended a lap, and have their rungs.
    unsigned changed, unchecked, due, ended, laddered


cdef struct Staged:
    vec fade
    real* triangle
    num* x
    unsigned lanes
    Py_ssize_t delay


cdef struct Stage:
    # Rows that wait to be rotated into their triangles.
    Staged rows[2 * STAGED_ROWS]
    num* room
    int count
    int depth  # how many steps they make
    Py_ssize_t ahead  # bytes from an element to what is prefetched with it


cdef struct Room:
    # A cohort's scratch.
    Stage stage
    num* sample
    num* x
    vec* values  # with room for numbers
    double* numbers
    real* record
    real* columns
    real* rungs
    # What has been found for the cohort as it stands; `has` says which.
    int has
    real* total
    vec* head
    vec* body
    num* basis
    real* factor  # in the record, or in `factor_copy`
    real* factor_copy


include "sources.pxi"


cdef struct ModelJob:
    Store* store
    Store* other
    Source x, y, weight, forgetting, mask, status
    Source outputs[READING_KINDS]
    unsigned wanted
    double min_samples
    Py_ssize_t rows, first_row, stop_row
    bint whole  # a bad row rejects all of its item's
    bint solves, needs_body, remembers
    int together, depth  # cohorts, or steps, whose rows are staged together
    bint indexed
    const Py_ssize_t* items
    const Py_ssize_t* other_items
    # Samples sorted by item, each as item << sample_bits | sample, and the start and length of each item's run.
    const cnp.int64_t* keys
    const cnp.int64_t* runs
    int sample_bits
