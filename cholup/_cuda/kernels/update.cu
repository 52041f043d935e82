// Rank-1 and rank-k changes, by Givens rotations and LINPACK's downdate, as on the CPU.

// (l, x) ← (keep·l + take·x, hold·x + give·l)
struct Rotation {
    real keep, take, hold, give;

    DEVICE real turn(real entry, real &x) const {
        const real before = x;
        x = fma(hold, before, give * entry);
        return fma(keep, entry, take * before);
    }
};

// Applies ROWS rotations, each with its own vector, to column k from row `first` down. Returns the watched probe.
template <int ROWS>
DEVICE real turn_column(const Factor &f, const Vector &x, const Rotation *rotations, int k, int first, real probe) {
    team::stream(
        first, f.dim, [&](int i) { return f(i, k); },
        [&](int i, real entry) {
#pragma unroll
            for (int m = 0; m < ROWS; m++) entry = rotations[m].turn(entry, x[m * f.dim + i]);
            f(i, k) = entry;
            probe = watch(probe, entry);
        });
    return probe;
}

// A ← fade²·A + Σ x xᵀ over ROWS vectors, in one sweep.
template <int ROWS> DEVICE Status add(const Factor &f, const Vector &x, real fade) {
    real probe = 0, next = f.dim ? f(0, 0) : 0;
    for (int k = 0; k < f.dim; k++) {
        Rotation rotations[ROWS];
        real pivot = next * fade;
        if (k + 1 < f.dim) next = f(k + 1, k + 1);  // arrives while this column is turned
#pragma unroll
        for (int m = 0; m < ROWS; m++) {
            const real b = x[m * f.dim + k], length = hypot(pivot, b), scale = m ? 1 : fade;
            const real cosine = length == 0 ? 1 : pivot / length, sine = length == 0 ? 0 : b / length;
            rotations[m] = {cosine * scale, sine, cosine, -sine * scale};
            pivot = length;
        }
        probe = turn_column<ROWS>(f, x, rotations, k, k + 1, watch(probe, pivot));
        team::sync();
        if (team::rank() == 0) f(k, k) = pivot;
    }
    return team::any(probe != 0) ? BAD_FACTOR : OK;
}

// The rounding of a downdate's 1 − |p|², at which it has no digit left.
DEVICE real least_margin(int dim) {
    return (real)(sizeof(real) == 4 ? 1.1920928955078125e-7 : 2.220446049250313e-16) * (4 + 2 * sqrt((real)dim));
}

// A ← fade²·A − x xᵀ. With L p = x, rotating (sqrt(1 − |p|²), p) into (1, 0), last entry first, takes (0, L) to
// (x, the new L). Failure is known before anything is written. `margins` is multiplied by 1 − |p|².
DEVICE Status subtract(const Factor &f, const Vector &x, real fade, real &margins) {
    for (int i = team::rank(); i < f.dim; i += team::size()) x[i] /= fade;
    team::sync();
    substitute(f, x, false);
    real squares = 1 - sum_of_squares(x, f.dim), probe = 0;
    if (!(squares > least_margin(f.dim))) return is_finite(f) ? NOT_POSITIVE_DEFINITE : BAD_FACTOR;
    margins *= squares;
    real length = sqrt(squares);
    for (int k = f.dim - 1; k >= 0; k--) {
        const real p = x[k], sign = f(k, k) < 0 ? -1 : 1, shorter = length;
        squares = fma(p, p, squares);
        length = sqrt(squares);
        const real cosine = shorter / length, sine = p / length;
        const Rotation rotation = {cosine * fade * sign, -sine * sign, cosine, sine * fade};
        team::sync();
        if (team::rank() == 0) x[k] = 0;  // from here on x holds the row that is being taken out
        probe = turn_column<1>(f, x, &rotation, k, k, probe);
    }
    return team::any(probe != 0) ? BAD_FACTOR : OK;
}

// x ← sqrt|weight|·(a row of the samples). Returns whether both are finite.
DEVICE bool load_sample(const Vector &x, const Array &samples, i64 position, i64 row, real weight, int dim) {
    const real amplitude = sqrt(fabs(weight));
    real probe = watch(0, weight);
    team::sync();
    const Line sample = samples.line(position, row);
    team::stream(0, dim, sample, [&](int i, real entry) {
        probe = watch(probe, entry);
        x[i] = entry * amplitude;
    });
    return !team::any(probe != 0);
}

DEVICE bool is_valid_fade(real fade) {
    return fade >= (real)(sizeof(real) == 4 ? 1.17549435e-38 : 2.2250738585072014e-308) && isfinite(fade);
}

// With an index, `items` is sorted, with −1 for what is out of range, and `order` names each entry's sample. The team
// that draws an item's first entry takes them all, so repeats accumulate in order and no two teams meet.
KERNEL update(STACK(factors), ARRAY(x), SCALARS(weight), SCALARS(fade), ARRAY(mask), const i64 *order, const i64 *items,
              signed char *status, i64 count, i64 dim, real *scratch, i64 scratch_size, int stage) {
    READ_STACK(factors); READ_ARRAY(x); READ_SCALARS(weight); READ_SCALARS(fade); READ_ARRAY(mask);
    const Vector own = team::memory(scratch, scratch_size);
    const bool staged = team::stages(stage);
    for (i64 first = team::number(); first < count; first += team::count()) {
        const i64 item = items ? items[first] : first;
        if (items && item >= 0 && first > 0 && items[first - 1] == item) continue;
        const Factor stored = factors[item < 0 ? 0 : item], f = staged ? (own + dim).as_factor(dim) : stored;
        bool loaded = false;
        i64 position = first;
        do {
            const i64 sample = order ? order[position] : position;
            const int use = use_of(mask, sample);
            const real w = weight.at(sample), g = fade.at(sample);
            Status outcome = OK;
            if (use == INVALID || !is_valid_fade(g) || (use && item < 0)) {
                outcome = INVALID_ARGUMENT;
            } else if (use && !load_sample(own, x, sample, 0, w, dim)) {
                outcome = NOT_FINITE;
            } else if (use) {
                if (staged && !loaded) transfer(stored, f, true);
                loaded = staged;
                real margins = 1;
                outcome = w < 0 ? subtract(f, own, g, margins) : add<1>(f, own, g);
            }
            if (outcome != OK && team::rank() == 0) status[sample] = outcome;
        } while (items && item >= 0 && ++position < count && items[position] == item);
        if (loaded) transfer(stored, f, false);
    }
}

constexpr int SWEEP_ROWS = 4;  // the launcher allots as many vectors

struct Rows {
    Array X;
    Scalars weight;
    Array mask;
    i64 count;
};

// Looks at all of an item's rows before any is applied.
DEVICE Status survey(const Rows &rows, i64 item, int dim, bool &used, bool &removes) {
    real probe = 0;
    for (i64 r = 0; r < rows.count; r++) {
        const int use = use_of(rows.mask, item, r);
        if (use == INVALID) return INVALID_ARGUMENT;
        if (use == SKIP) continue;
        const real weight = rows.weight.at(item, r);
        used = true;
        removes |= weight < 0;
        probe = watch(probe, weight);
        team::stream(0, dim, rows.X.line(item, r), [&](int, real entry) { probe = watch(probe, entry); });
    }
    return team::any(probe != 0) ? NOT_FINITE : OK;
}

// All that adds goes first, so every step on the way to a positive definite result is one too.
DEVICE Status fold(const Factor &f, const Vector &x, const Rows &rows, i64 item, real fade) {
    Status outcome = OK;
    for (i64 r = 0; r < rows.count && outcome == OK;) {
        int loaded = 0;
        for (; r < rows.count && loaded < SWEEP_ROWS; r++)
            if (use_of(rows.mask, item, r) && !(rows.weight.at(item, r) < 0))
                load_sample(x + f.dim * loaded++, rows.X, item, r, rows.weight.at(item, r), f.dim);
        if (!loaded) break;
        for (int i = loaded * f.dim + team::rank(); i < SWEEP_ROWS * f.dim; i += team::size()) x[i] = 0;
        team::sync();
        outcome = add<SWEEP_ROWS>(f, x, fade);
        fade = 1;
    }
    real margins = 1, trace = 1;
    for (i64 r = 0; r < rows.count && outcome == OK; r++) {
        if (use_of(rows.mask, item, r) && rows.weight.at(item, r) < 0) {
            load_sample(x, rows.X, item, r, rows.weight.at(item, r), f.dim);
            outcome = subtract(f, x, fade, margins);
            fade = 1;
        }
    }
    if (outcome != OK || margins > least_margin(f.dim)) return outcome;
    // The rows together may have left no margin. Σ |L⁻¹ x|² is then about its reciprocal.
    for (i64 r = 0; r < rows.count; r++) {
        if (use_of(rows.mask, item, r) && rows.weight.at(item, r) < 0) {
            load_sample(x, rows.X, item, r, rows.weight.at(item, r), f.dim);
            substitute(f, x, false);
            trace += sum_of_squares(x, f.dim);
        }
    }
    return trace * least_margin(f.dim) < 1 ? OK : NOT_POSITIVE_DEFINITE;
}

// An item that removes weight is always worked on as a copy: in the team's own memory if `staged`, else in `spare`.
KERNEL update_many(STACK(factors), ARRAY(X), SCALARS(weight), SCALARS(fade), ARRAY(mask), i64 row_count, real *spare,
                   signed char *status, i64 count, i64 dim, real *scratch, i64 scratch_size, int stage) {
    READ_STACK(factors); READ_ARRAY(X); READ_SCALARS(weight); READ_SCALARS(fade); READ_ARRAY(mask);
    const Rows rows = {X, weight, mask, row_count};
    const bool staged = team::stages(stage);
    const Vector own = team::memory(scratch, scratch_size);
    const Vector room = staged ? own + SWEEP_ROWS * dim : team::share(spare, team::number(), dim * (dim + 1) / 2);
    for (i64 item = team::number(); item < count; item += team::count()) {
        bool used = false, removes = false;
        const real g = fade.at(item);
        Status outcome = is_valid_fade(g) ? survey(rows, item, factors.dim, used, removes) : INVALID_ARGUMENT;
        if (outcome == OK && used) {
            const bool copied = staged || removes;
            const Factor stored = factors[item], f = copied ? room.as_factor(factors.dim) : stored;
            if (copied) transfer(stored, f, true);
            outcome = fold(f, own, rows, item, g);
            if (copied && outcome == OK) transfer(stored, f, false);
        }
        if (outcome != OK && team::rank() == 0) status[item] = outcome;
    }
}
