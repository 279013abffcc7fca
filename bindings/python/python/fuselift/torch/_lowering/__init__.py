"""The meaning of ATen's ops in ours. Importing a module enters its ops in the table."""

from . import activations, creation, indexing, movement, norms, pointwise, reductions, views
from .function import Function
from .op import LOOKUPS, LOWERINGS, VIEWS

__all__ = ["LOOKUPS", "LOWERINGS", "VIEWS", "Function"]
__all__ += ["activations", "creation", "indexing", "movement", "norms", "pointwise", "reductions", "views"]
