"""The Kalman filter: its calls, their checks, the items that it holds, and the fitting of its noises.

It may use `_factors` and the layers below that.
"""
