# The C headers, as Cython sees them. `vec` poses as a number, so it takes ordinary arithmetic.

cdef extern from "machine/transpose.h" nogil:
    ctypedef double real
    ctypedef double vec
    ctypedef int lanemask
    ctypedef int lane_number
    enum:
        REAL_BYTES
        VECTOR_BYTES
        LANES
        TILE_WIDTH
        SUMS_PER_VECTOR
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
    void load_transposed(vec* v, char** rows, Py_ssize_t offset, int used, Py_ssize_t count, int growth)
    void store_transposed(const vec* v, char** rows, Py_ssize_t offset, int used, Py_ssize_t count, int growth)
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


cdef extern from "machine/platform.h" nogil:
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
