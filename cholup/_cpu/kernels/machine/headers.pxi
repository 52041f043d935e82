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


# A `num` takes no operator, whatever Cython thinks: C refuses one in a complex build. A `scalar` takes them, but Cython
# makes it real if it is divided by a real, or if such a mixture is a branch of a conditional expression.
cdef extern from "machine/numbers.h" nogil:
    ctypedef double scalar
    ctypedef double num
    enum:
        IS_COMPLEX
        PARTS  # reals in a scalar
        SCALAR_BYTES
        NUM_BYTES

    scalar get_scalar(const void* address)
    void put_scalar(void* address, scalar x)
    scalar scalar_from(real re, real im)
    scalar scalar_conjugate(scalar x)
    scalar scalar_over(scalar x, real divisor)
    real scalar_square(scalar x)
    real scalar_modulus(scalar x)
    scalar entry_in(const num* x, Py_ssize_t i)  # counting through the lanes of x[0], then of x[1], …
    void set_entry(num* x, Py_ssize_t i, scalar value)

    # As for a `vec`. Memory holds adjacent scalars, but at the address that `replace_num` takes.
    num load_num(const void* address)
    void store_num(void* address, num a)
    num load_some_nums(const char* address, unsigned bits)
    void store_some_nums(char* address, num a, unsigned bits)
    void load_transposed_nums(num* a, char** rows, Py_ssize_t offset, int used, Py_ssize_t count, int growth)
    void store_transposed_nums(const num* a, char** rows, Py_ssize_t offset, int used, Py_ssize_t count, int growth)
    num load_apart(const char* first, Py_ssize_t step, unsigned bits)
    void store_apart(char* first, Py_ssize_t step, num a, unsigned bits)
    num gather_num(char** rows, Py_ssize_t at)
    void scatter_num(num a, char** rows, Py_ssize_t at, int used)
    void replace_num(num* address, lanemask m, num a, num old)
    num pinned_num(num a)
    scalar lane_num(num a, int i)
    num splat_num(scalar x)
    num spread_num(num a, int i)
    num permute_num(num a, const lane_number* numbers)
    num choose_num(lanemask m, num yes, num no)
    num quotient_num(num a, vec b, vec inverse)
    vec watch_num(vec probe, num a)

    num as_num(vec v)
    vec real_part(num a)
    num conjugate(num a)
    num plus(num a, num b)
    num minus(num a, num b)
    num negated(num a)
    num times(num a, num b)
    num over(num a, num b)
    num scaled(num a, vec s)
    num divided(num a, vec s)
    num add_scaled(vec s, num a, num c)  # c + s·a
    num add_product(num a, num b, num c)  # c + a·b
    num subtract_product(num a, num b, num c)  # c − a·b
    vec square(num a)  # |a|²
    vec add_square(num a, vec c)
    vec subtract_square(num a, vec c)
    vec rough_size(num a)  # the sum of the parts' magnitudes
    num unphased(num a, vec s)  # of size s, and such that its product with a is real and not negative
    num lane_total(num a)  # in every lane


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
    ctypedef struct fenv_t:
        pass
    int fegetenv(fenv_t* state)
    int fesetenv(const fenv_t* state)
    void raise_suspicion()
    bint take_suspicion()


cdef extern from "machine/xla.h" nogil:
    ctypedef struct XlaBuffer:
        int dtype
        void* data
        cnp.int64_t rank
        cnp.int64_t* shape
    ctypedef struct XlaBuffers:
        XlaBuffer** each
    ctypedef struct XlaCall:
        XlaBuffers inputs
        XlaBuffers outputs
    enum:
        XLA_FLOAT32
        XLA_FLOAT64
    bint xla_only_asks(const XlaCall* call)
    void* xla_refusal(const XlaCall* call, const char* inputs, const char* outputs, int dtype)
    void* xla_outcome(const XlaCall* call, bint had_memory)
