"""Write results as Markdown."""

from collections.abc import Iterable, Sequence

from .cases import Task
from .contenders import CONTENDERS
from .measure import Outcome, Results

TITLES: dict[Task, str] = {
    "batch": "Rank-1 updates of a batch, in float32",
    "single": "Rank-k updates of one factor, in float64",
    "cholesky": "Factoring a batch into a new array, in float64",
    "solve_mat": "Solving for k right-hand sides with each factor, in float64",
    "rules": "Learning rules on batch × n_post × n_pre weights, in float32",
    "scan": "A result for every row of batch × rows × d series, in float64",
    "table": "Rolling regressions on a shuffled table of batch × rows × d series, from table to table",
    "kalman": "Kalman filters' means for batch × rows series, with n states and m observed values, in float64",
}
LEGEND = (
    "Times are in µs a call. *Lead* is the fastest peer's time over cholup's, and is bold where cholup loses. "
    "*Over floor* is cholup's time over the memory floor's. Both have a figure for each cholup column."
)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f}" if seconds >= 99.95e-6 else f"{seconds * 1e6:#.3g}"


def cell(outcome: Outcome) -> str:
    return microseconds(outcome.seconds) if outcome.seconds else outcome.status


def task_section(task: Task, results: Results) -> str:
    contenders, rows, losses = CONTENDERS[task], [], []
    for case, outcomes in results.items():
        ours, peers, floors = (
            {c.name: seconds for c in contenders if c.role == role and (seconds := outcomes[c.name].seconds)}
            for role in ("cholup", "peer", "floor")
        )
        leads = []
        if peers:
            rival = min(peers, key=peers.__getitem__)
            for name, seconds in ours.items():
                lead = peers[rival] / seconds
                leads.append(f"{lead:.2f}" if lead >= 1 else f"**{lead:.2f}**")
                if lead < 1:
                    losses.append(f"- {case}: {name} takes {1 / lead:.2f}× as long as {rival}.")
        over = [f"{seconds / floor:.2f}" for floor in floors.values() for seconds in ours.values()]
        rows.append([str(case), *map(cell, outcomes.values()), " / ".join(leads), " / ".join(over)])
    header = ["Case", *(contender.name for contender in contenders), "Lead", "Over floor"]
    if not any(contender.role == "floor" for contender in contenders):
        header, rows = header[:-1], [row[:-1] for row in rows]
    verdict = "Losses:\n\n" + "\n".join(losses) if losses else "No peer that ran was faster than cholup."
    return f"### {TITLES[task]}\n\n{table(header, rows)}\n\n{verdict}"


def absences(results: dict[Task, Results]) -> str:
    """List what has no time, and why."""
    reasons: dict[tuple[str, str, str], list[str]] = {}
    for task_results in results.values():
        for case, outcomes in task_results.items():
            for name, outcome in outcomes.items():
                if outcome.status != "ok":
                    reasons.setdefault((name, outcome.status, outcome.note), []).append(str(case))
    lines = [
        f"- {name}, {where[0] if len(where) == 1 else f'{len(where)} cases'}: {status} ({note})."
        for (name, status, note), where in reasons.items()
    ]
    return "### Not timed\n\n" + ("\n".join(lines) or "Every contender ran every case, and passed its check.")


def comparison(results: dict[Task, Results]) -> str:
    return "\n\n".join([LEGEND, *(task_section(*item) for item in results.items()), absences(results)])
