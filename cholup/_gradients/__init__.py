"""The updates and solves as operations of PyTorch and of JAX: what they share, and a module for each.

It may use the checks, the CPU's launcher and `_core`. Only a framework's own module imports it.
"""
