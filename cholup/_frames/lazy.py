"""Fits a Dask DataFrame: each group's rows are moved to one partition, which is then a table in memory."""

from typing import Any

import narwhals.stable.v2 as nw

from .eager import fit_table
from .request import Request


def fit_partitions(table: Any, request: Request) -> Any:
    if not request.by or request.time is None:
        raise ValueError(
            "a Dask DataFrame needs by and time, since its rows are moved between partitions: "
            "name both, or pass table.compute()"
        )
    if table.index.name in [*request.by, request.time] and table.index.name not in table.columns:
        table = table.reset_index()
    meta = _fit_partition(table._meta, request)  # whatever the dtypes show is refused now
    table = table[[name for name in table.columns if name in request.columns]]
    return table.shuffle(on=list(request.by)).map_partitions(_fit_partition, request, meta=meta)


def _fit_partition(part: Any, request: Request) -> Any:
    result = fit_table(nw.from_native(part, eager_only=True), request, whole=False)
    for position, name in enumerate(dict.fromkeys([*request.by, request.time])):
        if name in result.columns:
            raise ValueError(f"the column {name!r} has the name of a result, and both would be returned: rename it")
        result.insert(position, name, part[name].array)
    return result
