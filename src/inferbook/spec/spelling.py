"""Words that are hashed into run keys, and so stay in stored runs and JSON, and the words that readers get instead."""

import re

_READABLE = {"resent": "repeated", "intruder": "interference"}  # kinds of workload
_STORED = {readable: stored for stored, readable in _READABLE.items()}
CURRENT_KEYS = {"weights": "quantization", "layout": "parallelism", "speculation": "speculative"}  # of experiments
_WORD = re.compile(r"\w+")


def readable(name: str) -> str:
    """Return the name of a configuration, parallelism or workload as it is printed: `replicas2` for `copies2`."""
    name = re.sub(r"\bcopies(?=\d)", "replicas", name)
    return _WORD.sub(lambda word: _READABLE.get(word[0], word[0]), name)


def stored_spelling(name: str) -> str:
    """Return a printed name, which may have wildcards, as it is stored: `copies2` for `replicas2`."""
    name = re.sub(r"\breplicas(?=[\d*?\[])", "copies", name)
    return _WORD.sub(lambda word: _STORED.get(word[0], word[0]), name)
