# The algebra of the learning rules. Each is W ← W + c·W + u vᵀ, where v is `pre`, and u and c have an entry a row.

# The values of the Python enum of the same name.
cdef enum Form:
    LINEAR
    BCM
    OJA
    VOJA


cdef inline bint reads_other(Form form) noexcept nogil:
    return form == BCM or form == VOJA


cdef inline bint has_shrinking(Form form) noexcept nogil:
    # Otherwise c is zero, and is neither written nor read.
    return form == OJA or form == VOJA


cdef inline void row_terms(Form form, vec rate, vec beta, vec post, vec other, vec* u, vec* c) noexcept nogil:
    if form == LINEAR:
        u[0] = rate * post
    elif form == BCM:
        u[0] = rate * post * (post - other)
    elif form == OJA:
        u[0], c[0] = rate * post, -(rate * post * beta * post)
    else:
        u[0], c[0] = rate * post * other, -(rate * post)
