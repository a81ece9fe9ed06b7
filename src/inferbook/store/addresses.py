"""The name under which a web address is cited."""

import re

_ADDRESS = re.compile(r"https?://(github\.com/(?P<repository>[^/]+/[^/]+)|(?P<host>[^/]+))")


def name(text: str) -> str | None:
    """Return an address's host, or on GitHub its repository. Return None if the text is not an address."""
    address = _ADDRESS.match(text)
    if address is None:
        return None
    return address["repository"] or address["host"]
