"""The commands that size and price a server."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
