"""Complex numbers stay on the CPU."""

import numpy as np
import pytest

import cholup

KINDS = [cholup.CholeskyBank, cholup.StreamingCovariance, cholup.RecursiveLeastSquares]


@pytest.mark.parametrize("kind", KINDS)
def test_a_complex_holder_cannot_be_on_a_device(backend, tmp_path, kind):
    with pytest.raises(TypeError, match="complex"):
        kind(2, dtype=np.complex64, device="cuda")
    kind(2, dtype=np.complex64).save(tmp_path / "file")
    with pytest.raises(TypeError, match="complex"):
        cholup.load(tmp_path / "file", device="cuda")


def test_complex_device_arrays(backend):
    L, x = backend.array(np.eye(2, dtype=complex)), backend.array(np.array([1, 1j]))
    for call in [
        lambda: cholup.update(L, x),
        lambda: cholup.update(backend.array(np.eye(2)), x),
        lambda: cholup.solve_vec(L, x),
        lambda: cholup.color(L, x),
        lambda: cholup.logdet(L),
        lambda: cholup.delete(L, 0),
        lambda: cholup.CholeskyBank.from_factors(L),
        lambda: cholup.StreamingCovariance(2, device="cuda").update(x),
        lambda: cholup.StreamingCovariance(2, dtype=complex).update(x),
    ]:
        with pytest.raises(TypeError):
            call()
