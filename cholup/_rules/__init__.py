"""The learning rules behind `cholup.rules`: what each one is, the checks of a connection, and the step.

They may use `_factors` and all below.
"""
