"""ONNX Runtime's functions about providers and logging. fuselift has the CPU, and keeps no log."""

import warnings
from collections.abc import Sequence
from typing import Any

CPU = "CPUExecutionProvider"

Providers = Sequence[str | tuple[str, dict[Any, Any]]]


def get_available_providers() -> list[str]:
    return [CPU]


def get_all_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Accepted, as set-up code often calls it."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Accepted, as set-up code often calls it."""


def disable_telemetry_events() -> None:
    """Accepted; there are none."""


def check_providers(providers: Providers | None, provider_options: Sequence[dict[Any, Any]] | None) -> None:
    """A list of preferences must allow the CPU."""
    if not providers:
        return
    if isinstance(providers, str):
        raise TypeError(f"providers must be a list, such as [{CPU!r}]")
    if provider_options and len(provider_options) != len(providers):
        raise ValueError(f"there are {len(providers)} providers, but {len(provider_options)} provider_options")
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers]
    if CPU not in names:
        raise NotImplementedError(f"fuselift has only the {CPU}, which is not among {names}")
    if names[0] != CPU:
        warnings.warn(f"{names[0]} is not available; fuselift uses the {CPU}", stacklevel=3)
