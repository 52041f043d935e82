/* The little of XLA's foreign function interface that a handler needs, declared here so that JAX is no build
 * dependency. XLA only ever appends to these structs, and takes a handler that asks for version 0.1. */
#ifndef CHOLUP_XLA_H
#define CHOLUP_XLA_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define XLA_HEAD size_t bytes; void *extension

typedef struct { XLA_HEAD; int major, minor; } XlaVersion;
typedef struct { size_t bytes; XlaVersion version; uint32_t traits; } XlaMetadata;
typedef struct { size_t bytes; int kind; void *next; XlaMetadata *metadata; } XlaQuestion;
typedef struct { XLA_HEAD; const char *message; int code; } XlaComplaint;
typedef struct { XLA_HEAD; XlaVersion version; const void *internal; void *(*complain)(XlaComplaint *); } XlaApi;
typedef struct { XLA_HEAD; int dtype; void *data; int64_t rank; int64_t *shape; } XlaBuffer;
typedef struct { XLA_HEAD; int64_t count; int *kinds; XlaBuffer **each; } XlaBuffers;
typedef struct { XLA_HEAD; const XlaApi *api; void *context; int stage; XlaBuffers inputs, outputs; } XlaCall;

enum { XLA_ASKS_METADATA = 1, XLA_IS_BUFFER = 1, XLA_INVALID_ARGUMENT = 3, XLA_RESOURCE_EXHAUSTED = 8 };
enum { XLA_BOOL = 1, XLA_INT8 = 2, XLA_FLOAT32 = 11, XLA_FLOAT64 = 12 };

/* XLA first calls a handler only to learn its version. Returns whether this was that call. */
static inline int xla_only_asks(const XlaCall *call) {
    const XlaQuestion *question = (const XlaQuestion *)call->extension;
    if (!question || question->kind != XLA_ASKS_METADATA) return 0;
    question->metadata->version = (XlaVersion){sizeof(XlaVersion), NULL, 0, 1};
    question->metadata->traits = 0;
    return 1;
}

/* Whether there is a buffer for each letter, which fits the samples (..., rows, dim) and has the right type:
 *     L  dtype (..., dim, dim)     X  dtype (..., rows, dim)     w  dtype (..., rows)     f  dtype (...)
 *     u  bool (..., rows)          s  int8 (...) */
static inline int xla_buffers_fit(const XlaBuffers *buffers, const char *letters, const XlaBuffer *samples, int dtype) {
    int64_t batch = samples->rank - 2;
    if (batch < 0 || buffers->count != (int64_t)strlen(letters)) return 0;
    for (int64_t i = 0; i < buffers->count; i++) {
        const XlaBuffer *buffer = buffers->each[i];
        char letter = letters[i];
        int axes = letter == 'L' || letter == 'X' ? 2 : letter == 'w' || letter == 'u';
        if (buffers->kinds[i] != XLA_IS_BUFFER || buffer->rank != batch + axes) return 0;
        if (buffer->dtype != (letter == 'u' ? XLA_BOOL : letter == 's' ? XLA_INT8 : dtype)) return 0;
        for (int64_t axis = 0; axis < buffer->rank; axis++)
            if (buffer->shape[axis] != samples->shape[axis + (letter == 'L' && axis == batch)]) return 0;
    }
    return 1;
}

/* NULL if the buffers are as the letters say, and otherwise the error for the handler to return. The samples are the
 * second input, and a `dtype` of 0 stands for theirs, if that is float32 or float64. */
static inline void *xla_refusal(const XlaCall *call, const char *inputs, const char *outputs, int dtype) {
    XlaComplaint complaint = {sizeof complaint, NULL, "cholup was given a buffer of the wrong dtype or shape",
                              XLA_INVALID_ARGUMENT};
    if (call->inputs.count < 2 || call->inputs.kinds[1] != XLA_IS_BUFFER) return call->api->complain(&complaint);
    const XlaBuffer *samples = call->inputs.each[1];
    if (!dtype) dtype = samples->dtype == XLA_FLOAT32 ? XLA_FLOAT32 : XLA_FLOAT64;
    if (xla_buffers_fit(&call->inputs, inputs, samples, dtype) && xla_buffers_fit(&call->outputs, outputs, samples, dtype))
        return NULL;
    return call->api->complain(&complaint);
}

/* What a handler returns once it has run. */
static inline void *xla_outcome(const XlaCall *call, int had_memory) {
    XlaComplaint complaint = {sizeof complaint, NULL, "cholup has no memory for its scratch", XLA_RESOURCE_EXHAUSTED};
    return had_memory ? NULL : call->api->complain(&complaint);
}

#endif
