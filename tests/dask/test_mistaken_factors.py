"""The starting factors get the look that ``lower=None`` gives them elsewhere."""

import dask.array as da
import numpy as np
import pytest

import cholup.dask


@pytest.mark.parametrize("hold", [np.asarray, da.from_array])
def test_an_upper_factor_is_refused(hold):
    upper = np.array([[2.0, 1.0], [0.0, 1.5]])
    with pytest.raises(ValueError, match=r"upper factor.*np\.triu\(L\)"):
        cholup.dask.update_many(hold(upper), da.ones((4, 2), chunks=2)).compute()
