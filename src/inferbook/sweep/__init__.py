"""What to run next, and running it. Notebooks call `study`."""

from inferbook.sweep.entry import study

__all__ = ["study"]
