# The C headers, as Cython sees them. `vec` poses as a number, so it takes ordinary arithmetic.

cdef extern from "transpose.h" nogil:
    ctypedef double real
    ctypedef double vec
    ctypedef int lanemask
    ctypedef int lane_number
    enum:
        REAL_BYTES
        VECTOR_BYTES
        LANES
        PIECE
        PANEL
        STRIP
        TIER
        TIERS
    const unsigned ALL_LANES

    real by_dtype "BY_DTYPE" (real float32, real float64)
    bint rarely(bint condition)
    void prefetch(const void* address)
    void prefetch_far(const void* address)

    real get(const void* address)
    void put(void* address, real x)
    vec load(const void* address)
    void store(void* address, vec v)
    void replace(vec* address, lanemask m, vec v, vec old)
    vec pinned(vec v)
    vec load_some(const char* address, unsigned bits)
    void store_some(char* address, vec v, unsigned bits)
    void count_from(Py_ssize_t* positions, Py_ssize_t first)
    void rows_at(char** rows, char* data, const Py_ssize_t* positions, Py_ssize_t stride)
    void rows_from(char** rows, char* first, Py_ssize_t stride)
    char** in_memory(char** rows)
    char* opaque(char* address)
    void gather_pieces(vec* v, char** rows, Py_ssize_t offset, int used, Py_ssize_t count, int growth)
    void scatter_pieces(const vec* v, char** rows, Py_ssize_t offset, int used, Py_ssize_t count, int growth)
    void gather_some(vec* v, char** rows, Py_ssize_t offset, const unsigned* masks)
    void scatter_some(vec* v, char** rows, Py_ssize_t offset, const unsigned* masks)
    unsigned nonzero_bytes(const char* address)

    real lane(vec v, int i)
    real lane_sum(vec v)
    vec splat(real x)
    vec spread(vec v, int i)
    vec permute(vec v, const lane_number* numbers)

    lanemask mask_of(unsigned bits)
    unsigned bits_of(lanemask m)
    lanemask less(vec a, vec b)
    lanemask equal(vec a, vec b)
    vec choose(lanemask m, vec yes, vec no)

    vec multiply_add(vec a, vec b, vec c)  # c + a·b
    vec multiply_subtract(vec a, vec b, vec c)  # c − a·b
    vec magnitude(vec v)
    vec root(vec v)
    vec root_and_inverse(vec q, vec* inverse)
    vec quotient(vec a, vec b, vec inverse)


cdef extern from "platform.h" nogil:
    const int OPENMP_VERSION
    const char* OPENMP_RUNTIME
    int omp_get_max_threads()
    int usable_cores()
    double omp_get_wtime()
    int team_that_fits(int threads)
    void mark_padding(char* address, Py_ssize_t bytes)
    int first_cache_ways()
    double thread_seconds()
    void raise_suspicion()
    bint take_suspicion()


cdef enum:
    CACHE_LINE = 64

# The values of cholup.Status.
cdef enum:
    OK = 0
    NOT_POSITIVE_DEFINITE = 1
    NOT_FINITE = 2
    SINGULAR = 3
    BAD_FACTOR = 5


cdef inline Py_ssize_t ceil_div(Py_ssize_t n, Py_ssize_t unit) noexcept nogil:
    return (n + unit - 1) // unit


cdef inline Py_ssize_t triangular(Py_ssize_t n) noexcept nogil:
    return n * (n + 1) >> 1


cdef inline unsigned first_lanes(Py_ssize_t n) noexcept nogil:
    return (<unsigned> 1 << max(0, min(n, <Py_ssize_t> LANES))) - 1


cdef inline vec lane_of(const vec* v, int i) noexcept nogil:
    # Like `spread`, but straight from memory, which takes no shuffle.
    return splat((<real*> v)[i])


cdef inline vec watch(vec probe, vec value) noexcept nogil:
    # A probe starts at zero and turns NaN in the lanes where it has watched NaN or infinity.
    return multiply_add(value, splat(0), probe)


cdef inline unsigned alarmed(vec probe) noexcept nogil:
    return ~bits_of(equal(probe, probe)) & ALL_LANES


cdef inline vec watch_all(vec probe, const vec* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        probe = watch(probe, values[i])
    return probe


cdef inline unsigned nonfinite_lanes(const vec* values, Py_ssize_t count) noexcept nogil:
    return alarmed(watch_all(splat(0), values, count))
