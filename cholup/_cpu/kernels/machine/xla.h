/* The little of XLA's foreign function interface that a handler needs, declared here so that JAX is no build
 * dependency. XLA only ever appends to these structs, and takes a handler that asks for version 0.1. */
#ifndef CHOLUP_XLA_H
#define CHOLUP_XLA_H

#include <stddef.h>
#include <stdint.h>

#define XLA_HEAD size_t bytes; void *extension

typedef struct { XLA_HEAD; int major, minor; } XlaVersion;
typedef struct { size_t bytes; XlaVersion version; uint32_t traits; } XlaMetadata;
typedef struct { size_t bytes; int kind; void *next; XlaMetadata *metadata; } XlaQuestion;
typedef struct { XLA_HEAD; const char *message; int code; } XlaComplaint;
typedef struct { XLA_HEAD; XlaVersion version; const void *internal; void *(*complain)(XlaComplaint *); } XlaApi;
typedef struct { XLA_HEAD; int dtype; void *data; int64_t rank; int64_t *shape; } XlaBuffer;
typedef struct { XLA_HEAD; int64_t count; int *kinds; XlaBuffer **each; } XlaBuffers;
typedef struct { XLA_HEAD; const XlaApi *api; void *context; int stage; XlaBuffers inputs, outputs; } XlaCall;

enum { XLA_ASKS_METADATA = 1, XLA_RESOURCE_EXHAUSTED = 8, XLA_FLOAT32 = 11 };

/* XLA first calls a handler only to learn its version. Returns whether this was that call. */
static inline int xla_only_asks(const XlaCall *call) {
    const XlaQuestion *question = (const XlaQuestion *)call->extension;
    if (!question || question->kind != XLA_ASKS_METADATA) return 0;
    question->metadata->version = (XlaVersion){sizeof(XlaVersion), NULL, 0, 1};
    question->metadata->traits = 0;
    return 1;
}

/* What a handler returns. */
static inline void *xla_outcome(const XlaCall *call, int had_memory) {
    XlaComplaint complaint = {sizeof complaint, NULL, "cholup has no memory for its scratch", XLA_RESOURCE_EXHAUSTED};
    return had_memory ? NULL : call->api->complain(&complaint);
}

#endif
