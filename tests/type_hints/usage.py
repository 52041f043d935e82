"""What a type checker makes of a user's calls. mypy reads this file in ``make lint``; nothing runs it."""

from typing import Any, assert_type

from numpy.typing import NDArray

import cholup
from cholup import rules

Array = NDArray[Any]
Pair = tuple[Array, Array]


def functions(L: Array, x: Array, flag: bool) -> None:
    assert_type(cholup.update(L, x), Array)
    assert_type(cholup.update(L, x, return_status=True), Pair)
    assert_type(cholup.update(L, x, return_status=flag), Array | Pair)
    assert_type(cholup.downdate(L, x), Array)
    assert_type(cholup.downdate(L, x, return_status=True), Pair)
    assert_type(cholup.downdate(L, x, return_status=flag), Array | Pair)
    assert_type(cholup.update_many(L, x), Array)
    assert_type(cholup.update_many(L, x, return_status=True), Pair)
    assert_type(cholup.update_many(L, x, return_status=flag), Array | Pair)
    assert_type(cholup.solve_vec(L, x), Array)
    assert_type(cholup.solve_vec(L, x, return_status=True), Pair)
    assert_type(cholup.solve_vec(L, x, return_status=flag), Array | Pair)
    assert_type(cholup.whiten(L, x), Array)
    assert_type(cholup.whiten(L, x, return_status=True), Pair)
    assert_type(cholup.whiten(L, x, return_status=flag), Array | Pair)
    assert_type(cholup.inv_quad(L, x), Array)
    assert_type(cholup.inv_quad(L, x, return_status=True), Pair)
    assert_type(cholup.inv_quad(L, x, return_status=flag), Array | Pair)
    assert_type(cholup.insert(L, 0, x), Array)
    assert_type(cholup.insert(L, 0, x, return_status=True), Pair)
    assert_type(cholup.insert(L, 0, x, return_status=flag), Array | Pair)
    assert_type(cholup.update([[3.0]], [4.0], weight=-1, mask=True, out=L, return_status=False), Array)
    cholup.update(L, x, return_status="yes")  # type: ignore[call-overload]
    cholup.update(L, x, wieght=2)  # type: ignore[call-overload]


def banks(bank: cholup.CholeskyBank, x: Array, flag: bool) -> None:
    assert_type(bank.update(x), None)
    assert_type(bank.update(x, return_status=True), Array)
    assert_type(bank.update(x, return_status=flag), Array | None)
    assert_type(bank.downdate(x), None)
    assert_type(bank.downdate(x, return_status=True), Array)
    assert_type(bank.downdate(x, return_status=flag), Array | None)
    assert_type(bank.update_many(x), None)
    assert_type(bank.update_many(x, return_status=True), Array)
    assert_type(bank.update_many(x, return_status=flag), Array | None)
    assert_type(bank.solve_vec(x), Array)
    assert_type(bank.solve_vec(x, return_status=True), Pair)
    assert_type(bank.solve_vec(x, return_status=flag), Array | Pair)
    assert_type(bank.whiten(x), Array)
    assert_type(bank.whiten(x, return_status=True), Pair)
    assert_type(bank.whiten(x, return_status=flag), Array | Pair)
    assert_type(bank.inv_quad(x), Array)
    assert_type(bank.inv_quad(x, return_status=True), Pair)
    assert_type(bank.inv_quad(x, return_status=flag), Array | Pair)
    assert_type(bank.copy(), cholup.CholeskyBank)
    bank.update(x, x)  # type: ignore[call-overload]


def models(gaussian: cholup.StreamingCovariance, line: cholup.RecursiveLeastSquares, x: Array, flag: bool) -> None:
    assert_type(gaussian.update(x), None)
    assert_type(gaussian.update(x, return_status=True), Array)
    assert_type(gaussian.update(x, return_status=flag), Array | None)
    assert_type(gaussian.update_many(x), None)
    assert_type(gaussian.update_many(x, return_status=True), Array)
    assert_type(gaussian.update_many(x, return_status=flag), Array | None)
    assert_type(line.update(x, x), None)
    assert_type(line.update(x, x, return_status=True), Array)
    assert_type(line.update(x, x, return_status=flag), Array | None)
    assert_type(line.update_many(x, x), None)
    assert_type(line.update_many(x, x, return_status=True), Array)
    assert_type(line.update_many(x, x, return_status=flag), Array | None)
    assert_type(gaussian.logpdf(x), Array)
    assert_type(gaussian.logpdf(x, return_status=True), Pair)
    assert_type(gaussian.logpdf(x, return_status=flag), Array | Pair)
    assert_type(gaussian.mahalanobis(x), Array)
    assert_type(gaussian.mahalanobis(x, return_status=True), Pair)
    assert_type(gaussian.mahalanobis(x, return_status=flag), Array | Pair)
    assert_type(line.predict(x), Array)
    assert_type(line.predict(x, return_std=True), Pair)
    assert_type(line.predict(x, return_std=flag), Array | Pair)


def learning(W: Array, x: Array, bank: cholup.CholeskyBank, flag: bool) -> None:
    assert_type(rules.bcm(W, x, x, x), Array)
    assert_type(rules.bcm(W, x, x, x, return_status=True), Pair)
    assert_type(rules.bcm(W, x, x, x, return_status=flag), Array | Pair)
    assert_type(rules.bcm_delta(x, x, x), Array)
    assert_type(rules.bcm_delta(x, x, x, return_status=True), Pair)
    assert_type(rules.bcm_delta(x, x, x, return_status=flag), Array | Pair)
    assert_type(rules.oja(W, x, x), Array)
    assert_type(rules.oja(W, x, x, return_status=True), Pair)
    assert_type(rules.oja(W, x, x, return_status=flag), Array | Pair)
    assert_type(rules.oja_delta(W, x, x), Array)
    assert_type(rules.oja_delta(W, x, x, return_status=True), Pair)
    assert_type(rules.oja_delta(W, x, x, return_status=flag), Array | Pair)
    assert_type(rules.voja(W, x, x, x), Array)
    assert_type(rules.voja(W, x, x, x, return_status=True), Pair)
    assert_type(rules.voja(W, x, x, x, return_status=flag), Array | Pair)
    assert_type(rules.voja_delta(W, x, x, x), Array)
    assert_type(rules.voja_delta(W, x, x, x, return_status=True), Pair)
    assert_type(rules.voja_delta(W, x, x, x, return_status=flag), Array | Pair)
    assert_type(rules.pes(W, x, x), Array)
    assert_type(rules.pes(W, x, x, return_status=True), Pair)
    assert_type(rules.pes(W, x, x, return_status=flag), Array | Pair)
    assert_type(rules.pes_delta(x, x), Array)
    assert_type(rules.pes_delta(x, x, return_status=True), Pair)
    assert_type(rules.pes_delta(x, x, return_status=flag), Array | Pair)
    assert_type(rules.rls(W, x, x, bank), Array)
    assert_type(rules.rls(W, x, x, bank, return_status=True), Pair)
    assert_type(rules.rls(W, x, x, bank, return_status=flag), Array | Pair)
