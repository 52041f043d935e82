"""What each learning rule is: the kernel's form for it, the names of its vectors, and the constant in its rate."""

from typing import NamedTuple

from .._core.jobs import Form


class Rule(NamedTuple):
    form: Form
    post: str = "post"  # the vector with an entry for each row
    other: str | None = None  # a second such vector
    shrinks: bool = False  # the change depends on the weights
    descends: bool = False  # the change is against the error, and shared among the inputs

    def constant(self, n_pre: int) -> float:
        return -1 / max(n_pre, 1) if self.descends else 1.0


BCM = Rule(Form.BCM, other="theta")
OJA = Rule(Form.OJA, shrinks=True)
VOJA = Rule(Form.VOJA, other="scale", shrinks=True)
PES = Rule(Form.LINEAR, "error", descends=True)
