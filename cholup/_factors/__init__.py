"""The public calls on Cholesky factors: updates, solves, resizing, and the bank.

Each checks its arguments, calls a launcher and concludes from the status. It may use `_saving` and all below.
"""
