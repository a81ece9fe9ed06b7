"""The name under which the first release's `_config.yml` loads `inferbook.mathml`."""

from inferbook.mathml import setup

__all__ = ["setup"]
