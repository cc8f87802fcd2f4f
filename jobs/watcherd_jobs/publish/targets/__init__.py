"""Holds a module for each kind of target, and the parts that several kinds share.

A kind's module is named for its `type`. Its `opened(spark, lake, target)` is a context manager that
yields a `Publisher`.
"""
