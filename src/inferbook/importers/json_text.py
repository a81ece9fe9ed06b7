"""Find the JSON objects in a text: one, a list of them, one on each line, or some pasted among other text."""

import json
import re
from collections.abc import Iterator

from inferbook.errors import InputError
from inferbook.importers.fields import Fields

_OPENING = re.compile(r"\s*(\[\s*)?\{")
_PASTED_RESULT = re.compile(r'"(total_output_tokens|avg_ts|output_token_throughput|output_token_count)":')
_NOT_SPACE = re.compile(r"\S")


def holds_json(text: str) -> bool:
    """Return whether the text opens as JSON does, or has a benchmark's JSON further down."""
    return bool(_OPENING.match(text)) or bool(_PASTED_RESULT.search(text))


def objects(text: str) -> Iterator[Fields | InputError]:
    """Yield each object, or why its place cannot be read. A line that is cut off spoils only itself."""
    decoder = json.JSONDecoder()
    position = 0
    while start := _NOT_SPACE.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            yield InputError(f"it is not valid JSON ({str(error)[:80]})")
            position = text.find("\n{", start.start())
            if position < 0:
                break
        else:
            for item in value if isinstance(value, list) else [value]:
                yield item if isinstance(item, dict) else InputError("it is JSON, but not a benchmark result")
