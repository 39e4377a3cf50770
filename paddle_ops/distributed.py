"""Importing this module teaches DTensor our operators."""

from paddle_ops._primitives import sharding as _sharding  # noqa: F401
