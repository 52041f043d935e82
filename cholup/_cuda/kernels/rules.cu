// The learning rules: W[i] += c[i]·W[i] + u[i]·pre, after a small pass that checks the inputs and finds u and c.

// The values of cholup._core.jobs.Form.
enum Form { LINEAR, BCM, OJA, VOJA };

// `pre`, `rate` and `beta` have a row for each group. `group_of` names each row's, and is null for one group.
// Each item gets `span` threads: one for each row, and one for each entry of `pre`.
KERNEL prepare_rule(int form, ARRAY(pre), ARRAY(post), ARRAY(other), SCALARS(rate), SCALARS(beta), ARRAY(mask),
                    const i64 *group_of, real *u, real *c, signed char *status, i64 count, i64 rows, i64 groups,
                    i64 columns, i64 span) {
    READ_ARRAY(pre); READ_ARRAY(post); READ_ARRAY(other); READ_SCALARS(rate); READ_SCALARS(beta); READ_ARRAY(mask);
    for (i64 n = thread_number(); n < count * span; n += thread_count()) {
        const i64 item = n / span, i = n % span;
        const int use = use_of(mask, item);
        if (use == INVALID && i == 0) status[item] = INVALID_ARGUMENT;
        if (use != USE) continue;
        real probe = i < groups * columns ? watch(0, pre.at(item, i / columns, i % columns)) : 0;
        if (i < groups) probe = watch(watch(probe, rate.at(item, i)), beta.at(item, i));
        if (i < rows) {
            const i64 group = group_of ? group_of[i] : 0;
            const real y = post.at(item, 0, i), z = other.data ? other.at(item, 0, i) : 0;
            const real scaled = rate.at(item, group) * y;
            probe = watch(watch(probe, y), z);
            u[item * rows + i] = form == BCM ? scaled * (y - z) : form == VOJA ? scaled * z : scaled;
            if (c) c[item * rows + i] = form == OJA ? -(scaled * beta.at(item, group) * y) : -scaled;
        }
        if (probe != 0) status[item] = NOT_FINITE;
    }
}

// A thread's way through a matrix: where it is in each array, and the bytes, or rows, from one weight to its next.
struct Strand {
    const char *from, *pre;
    char *to;
    const real *u, *c;
    const i64 *group;
    i64 from_gap, to_gap, pre_gap, group_gap, rows;

    // Applies the rule to the next DEPTH weights, all in flight together. Returns whether one overflowed.
    template <int DEPTH> DEVICE bool advance(bool adds) {
        real old[DEPTH], results[DEPTH];
#pragma unroll
        for (int n = 0; n < DEPTH; n++, from += from_gap) old[n] = adds || DECAYS ? *(const real *)from : 0;
#pragma unroll
        for (int n = 0; n < DEPTH; n++, pre += pre_gap, u += rows, c += rows, group += rows) {
            const real w = old[n], b = *(const real *)(GROUPED ? pre + *group * group_gap : pre);
            // 1 + c would round most of a small c away, so the change is formed first.
            results[n] = DECAYS ? (adds ? w : 0) + fma(*c, w, *u * b) : fma(*u, b, w);
        }
        bool overflows = false;
#pragma unroll
        for (int n = 0; n < DEPTH; n++, to += to_gap) {
            *(real *)to = results[n];
            overflows |= !isfinite(results[n]) & isfinite(old[n]);
        }
        return overflows;
    }
};

// A matrix is a stack of lines along its shorter stride: rows, or columns if BY_COLUMNS. Neighbouring threads take
// neighbouring weights of the first `apart` lines, and each goes on to every `apart`-th line.
KERNEL apply_rule(ARRAY(source), ARRAY(target), ARRAY(pre), ARRAY(mask), const i64 *group_of, const real *u,
                  const real *c, int adds, signed char *status, i64 count, i64 rows, i64 columns, i64 apart) {
    READ_ARRAY(source); READ_ARRAY(target); READ_ARRAY(pre); READ_ARRAY(mask);
    constexpr int DEPTH = 8;
    const i64 lines = BY_COLUMNS ? columns : rows, length = BY_COLUMNS ? rows : columns;
    const i64 di = BY_COLUMNS ? 0 : apart, dj = BY_COLUMNS ? apart : 0;
    for (i64 n = thread_number(); n < count * apart * length; n += thread_count()) {
        const i64 place = n / length, along = n - place * length, item = place / apart;
        if (use_of(mask, item) != USE || status[item] == NOT_FINITE) continue;
        i64 line = place - item * apart;
        const i64 i = BY_COLUMNS ? along : line, j = BY_COLUMNS ? line : along;
        Strand strand = {source.start(item) + i * source.row + j * source.step,
                         pre.start(item) + j * pre.step,
                         target.start(item) + i * target.row + j * target.step,
                         u + item * rows + i, c + item * rows + i, group_of + i,
                         di * source.row + dj * source.step, di * target.row + dj * target.step, dj * pre.step,
                         pre.row, di};
        bool overflows = false;
#pragma unroll 1
        for (; line + (DEPTH - 1) * apart < lines; line += DEPTH * apart) overflows |= strand.advance<DEPTH>(adds);
#pragma unroll 1
        for (; line < lines; line += apart) overflows |= strand.advance<1>(adds);
        if (overflows) status[item] = BAD_FACTOR;
    }
}
