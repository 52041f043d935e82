"""A bank's queries pair `index` with the rows of a table by position, unless their labels forbid it."""

import pandas as pd
import pytest

import cholup


@pytest.mark.parametrize("query", ["solve_vec", "whiten", "inv_quad", "color"])
def test_an_index_in_another_order_is_refused(query):
    table, items = pd.DataFrame([[1.0], [2.0]], index=["a", "b"]), pd.Series([0, 1], index=["b", "a"])
    call = getattr(cholup.CholeskyBank(1, 2, init=1.0), query)
    with pytest.raises(ValueError, match="another order"):
        call(table, index=items)
    assert call(table, index=items.loc[table.index]).ravel()[0] == 1
