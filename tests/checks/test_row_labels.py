"""A bank's queries and the learning rules pair rows by position, unless their labels forbid it."""

import numpy as np
import pandas as pd
import pytest

import cholup
from cholup import rules


@pytest.mark.parametrize("query", ["solve_vec", "whiten", "inv_quad", "color"])
def test_an_index_in_another_order_is_refused(query):
    table, items = pd.DataFrame([[1.0], [2.0]], index=["a", "b"]), pd.Series([0, 1], index=["b", "a"])
    call = getattr(cholup.CholeskyBank(1, 2, init=1.0), query)
    with pytest.raises(ValueError, match="another order"):
        call(table, index=items)
    assert call(table, index=items.loc[table.index]).ravel()[0] == 1


@pytest.mark.parametrize(
    "rule, batch, names",
    [
        (rules.bcm, (3,), ["post", "theta", "mask", "learning_rate"]),
        (rules.oja, (3,), ["post", "beta"]),
        (rules.voja, (3,), ["post", "scale", "learning_signal"]),
        (rules.pes, (3,), ["error"]),
        (rules.rls, (3,), ["error", "mask"]),
        (rules.bcm_many, (), ["post", "theta", "mask"]),
        (rules.pes_many, (), ["error"]),
        (rules.oja_scan, (), ["mask"]),
        (rules.pes_scan, (), ["target", "mask"]),
    ],
)
def test_a_rule_refuses_rows_in_another_order(rule, batch, names):
    pre = pd.DataFrame([[1.0], [2.0], [3.0]], index=["a", "b", "c"])
    given = {n: pre[0] - 1 if n in ("mask", "beta") or n.startswith("learning") else pre * len(n) for n in names}

    def learn(weights, pre, arguments):
        factor = {"factor": cholup.CholeskyBank(1, batch, init=1.0)} if rule is rules.rls else {}
        rule(weights, pre, **arguments, **factor, out=weights)

    weights, expected = np.full((2, *batch, 1, 1), 0.5)
    for name in names:
        with pytest.raises(ValueError, match=rf"{name}\.loc\[pre\.index\]"):
            learn(weights, pre, given | {name: given[name].iloc[::-1]})
    assert (weights == 0.5).all()
    learn(weights, pre, given)
    learn(expected, pre.to_numpy(), {name: value.to_numpy() for name, value in given.items()})
    assert weights == pytest.approx(expected, rel=1e-14) and (weights != 0.5).any()
