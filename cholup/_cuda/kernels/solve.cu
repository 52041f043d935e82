// Solves. A position is a right-hand side; `item_of` names its factor if they differ. A failed one gets NaN.

// Whether pivot i is below that share of its row's 1-norm. An infinite row makes a broken factor, not a singular one.
DEVICE bool is_lost(const Factor &f, int i, real share) {
    real rounding = 0;
#pragma unroll 1
    for (int k = 0; k <= i; k++) rounding = fma(fabs(f(i, k)), share, rounding);
    return fabs(f(i, i)) < watch(rounding, rounding);
}

DEVICE Status solve_one(const Factor &f, const Vector &x, const Line &b, bool forward, bool backward, real rounding) {
    real probe = 0, pivots = 0;
    bool singular = false;
    team::sync();
    team::stream(0, f.dim, b, [&](int i, real entry) { probe = watch(probe, x[i] = entry); });
    team::stream(
        0, f.dim, [&](int i) { return f(i, i); },
        [&](int, real pivot) {
            pivots = watch(pivots, pivot);  // an infinite pivot would only give zeros
            singular |= pivot == 0;
        });
    if (rounding != 0)
        for (int i = team::rank(); i < f.dim; i += team::size()) singular |= is_lost(f, i, rounding);
    if (team::any(probe != 0)) return NOT_FINITE;
    if (team::any(singular)) return SINGULAR;
    if (forward) substitute(f, x, false);
    if (backward) substitute(f, x, true);
    for (int i = team::rank(); i < f.dim; i += team::size()) pivots = watch(pivots, x[i]);
    return team::any(pivots != 0) ? BAD_FACTOR : OK;
}

KERNEL solve(STACK(factors), ARRAY(item_of), ARRAY(b), real *out, int forward, int backward, int squared,
             real rounding, signed char *status, i64 count, i64 dim, real *scratch, i64 scratch_size, int stage) {
    READ_STACK(factors); READ_ARRAY(item_of); READ_ARRAY(b);
    const Vector own = team::memory(scratch, scratch_size);
    const bool staged = team::stages(stage);
    for (i64 position = team::number(); position < count; position += team::count()) {
        const Factor stored = factors[item_of.data ? *(const i64 *)item_of.start(position) : position];
        const Factor f = staged ? (own + dim).as_factor(dim) : stored;
        if (staged) transfer(stored, f, true);
        Status outcome = solve_one(f, own, b.line(position), forward, backward, rounding);
        if (squared) {
            const real sum = outcome == OK ? sum_of_squares(own, dim) : 0;
            if (!isfinite(sum)) outcome = BAD_FACTOR;
            if (team::rank() == 0) out[position] = outcome == OK ? sum : not_a_number();
        } else {
            for (int i = team::rank(); i < dim; i += team::size())
                out[position * dim + i] = outcome == OK ? own[i] : not_a_number();
        }
        if (outcome != OK && team::rank() == 0) status[position] = outcome;
    }
}

// L z or its adjoint, with a thread for each entry of the result.
KERNEL multiply(STACK(factors), ARRAY(item_of), ARRAY(z), real *out, int adjoint, i64 count, i64 dim) {
    READ_STACK(factors); READ_ARRAY(item_of); READ_ARRAY(z);
    for (i64 n = thread_number(); n < count * dim; n += thread_count()) {
        const i64 position = n / dim;
        const int i = n % dim;
        const Factor f = factors[item_of.data ? *(const i64 *)item_of.start(position) : position];
        const Line vector = z.line(position);
        real sum = 0;
        for (int k = adjoint ? i : 0; k < (adjoint ? dim : i + 1); k++)
            sum = fma(adjoint ? f(k, i) : f(i, k), vector(k), sum);
        out[n] = sum;
    }
}
