"""The one versioned state behind `save`, `load`, pickles and `copy`, and the files that hold it.

It may use `_devices` and the layers below that.
"""
