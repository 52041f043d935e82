"""The CUDA back end: the kernels' sources, their compilation by CuPy, and the launcher that calls them.

It trusts its arguments, and may use `_core`. CuPy is imported only when a call needs a GPU.
"""
