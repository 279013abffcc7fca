"""The back end behind `torch.compile(model, backend="fuselift")`."""

from ._backend import backend, explain

__all__ = ["backend", "explain"]
