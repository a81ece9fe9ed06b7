"""Guards for the arguments of the arithmetic. None stands for a value that was not given, and passes."""

import math
from collections.abc import Callable, Mapping

from inferbook.errors import InputError


def _require(values: Mapping[str, float | None], holds: Callable[[float], bool], wanted: str) -> None:
    for name, value in values.items():
        if value is not None and not (math.isfinite(value) and holds(value)):
            raise InputError(f"{name}: {value} is not valid. It must be {wanted}.")


def positive(**values: float | None) -> None:
    """Raise InputError, naming the argument, unless each value is finite and above zero."""
    _require(values, lambda value: value > 0, "above zero")


def not_negative(**values: float | None) -> None:
    """Raise InputError, naming the argument, unless each value is finite and at least zero."""
    _require(values, lambda value: value >= 0, "zero or more")


def share(**values: float | None) -> None:
    """Raise InputError, naming the argument, unless each value is a fraction above zero and at most 1."""
    _require(values, lambda value: 0 < value <= 1, "above zero and at most 1")


def within_prompt(cached_len: int, input_len: int) -> None:
    """Raise InputError unless the cached tokens can be a part of the prompt."""
    not_negative(cached_len=cached_len)
    if cached_len > input_len:
        raise InputError(
            f"The cached length ({cached_len:,}) is more than the input length ({input_len:,}). "
            "Give the whole prompt as the input length, with its cached part."
        )
