"""The graphs behind `cholup.dask`, which sum up each chunk of rows and merge the results.

They may use `_models` and all below.
"""
