"""The CPU back end: the choice of compiled kernels, the thread policy, and the launcher that calls them.

It trusts its arguments, and may use `_core`. The Cython sources are in `kernels/`.
"""
