/* What the kernels ask of the system: OpenMP if the build has it, clocks, the cache, and the floating-point state. */
#ifndef CHOLUP_PLATFORM_H
#define CHOLUP_PLATFORM_H

#include <fenv.h>
#include <float.h>
#include <time.h>
#ifdef __linux__
#include <unistd.h>
#endif

#ifdef _OPENMP
#include <omp.h>
#define OPENMP_VERSION _OPENMP
#else
#define OPENMP_VERSION 0
#define omp_get_max_threads() 1
#define omp_get_num_procs() 1
#define omp_get_wtime() 0.0
#endif

#if !defined(_OPENMP)
#define OPENMP_RUNTIME ""
#elif defined(KMP_VERSION_MAJOR)
#define OPENMP_RUNTIME "libomp"
#elif defined(__GNUC__)
#define OPENMP_RUNTIME "libgomp"
#else
#define OPENMP_RUNTIME "the compiler's own"
#endif

/* libomp counts the cores once, so it misses a later change of affinity. */
#if defined(KMP_VERSION_MAJOR) && defined(__linux__)
#include <sched.h>
static inline int usable_cores(void) {
    cpu_set_t cores;
    if (omp_get_proc_bind() != omp_proc_bind_false || sched_getaffinity(0, sizeof cores, &cores))
        return omp_get_num_procs();
    return CPU_COUNT(&cores);
}
#else
#define usable_cores() omp_get_num_procs()
#endif

/* OpenMP ends the process if it cannot start a thread. So a team grows beyond the calling thread's last one only if the
 * address space has room for the new stacks, twice over; otherwise it stays as it was. */
#if defined(_OPENMP) && defined(__linux__)
#include <pthread.h>
#include <sys/mman.h>
static int team_that_fits(int threads) {
    static _Thread_local int last = 1;
    if (threads > last) {
        pthread_attr_t defaults;
        size_t stack = 0;
        if (pthread_attr_init(&defaults)) return last;
        pthread_attr_getstacksize(&defaults, &stack);
        pthread_attr_destroy(&defaults);
        size_t bytes = 2 * stack * (threads - last);
        void *room = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (room == MAP_FAILED) return last;
        munmap(room, bytes);
    }
    if (threads > 1) last = threads;
    return threads;
}
#else
#define team_that_fits(threads) (threads)
#endif

/* Tells AddressSanitizer that these bytes of an allocation are padding. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define mark_padding(address, bytes) ASAN_POISON_MEMORY_REGION(address, bytes)
#else
#define mark_padding(address, bytes) ((void)(address), (void)(bytes))
#endif

/* How many lines a set of the first-level data cache holds. Asking can be slow. */
static inline int first_cache_ways(void) {
#ifdef _SC_LEVEL1_DCACHE_ASSOC
    long ways = sysconf(_SC_LEVEL1_DCACHE_ASSOC);
    if (ways >= 8) return (int)ways;
#endif
    return 8;
}

/* Seconds for which this thread has had a core. MinGW declares that clock, but keeps it in winpthread. */
static inline double thread_seconds(void) {
#if defined(CLOCK_THREAD_CPUTIME_ID) && !defined(_WIN32)
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
#else
    return omp_get_wtime();
#endif
}

/* The processor's sticky overflow flag watches every operation for free. It is only ever a reason to look closer,
 * so a stale one is harmless. */
static inline void raise_suspicion(void) {
    volatile double huge = DBL_MAX;
    huge = huge * huge;
}

static inline int take_suspicion(void) {
#if defined(__GNUC__) && defined(__x86_64__)
    unsigned flags; /* the library call would read the x87 unit's flags too */
    __asm__ volatile("stmxcsr %0" : "=m"(flags) : : "memory");
    if (!(flags & 0x08)) return 0; /* its overflow bit, which is not FE_OVERFLOW on every system */
#else
    if (!fetestexcept(FE_OVERFLOW)) return 0;
#endif
    feclearexcept(FE_OVERFLOW);
    return 1;
}

#endif
