"""Turns arguments into plain arrays and jobs, or refuses them before anything has changed.

It may use `_core`.
"""
