"""The two streaming models, and what they remember of their data.

They may use `_factors` and all below, and reach kernels through a launcher alone.
"""
