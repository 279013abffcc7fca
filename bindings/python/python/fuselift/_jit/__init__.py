"""Tracing of NumPy functions. docs/architecture.md says how the parts fit together."""
