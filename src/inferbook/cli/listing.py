"""Runs, described as for JSON, as a table or as CSV."""

import csv
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from inferbook.cli import text

Item = Mapping[str, Any]


def print_runs(items: Sequence[Item]) -> None:
    lines = [("ID", "EVIDENCE", "CONFIGURATION", "WORKLOAD", "STATUS", "TOK/S", "WHY")]
    for item in items:
        what = item["configuration"] or item["model"] or "unknown", item["workload"] or item["file"]
        why = [item["cause"] or item["reason"], *(doubt["name"] for doubt in item["doubts"])]
        speed = f"{item['tok_s']:,.1f}" if item["tok_s"] else "-"
        lines.append((item["id"], item["evidence"], *what, item["status"], speed, ", ".join(filter(None, why))))
    text.table(lines)


def print_csv(items: Sequence[Item]) -> None:
    rows = [dict(_cells(item)) for item in items]
    writer = csv.DictWriter(sys.stdout, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows(rows)


def _cells(item: Item, prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in item.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{name}_")
            continue
        if isinstance(value, list):
            value = ", ".join(one["name"] if isinstance(one, dict) else one for one in value)
        # A spreadsheet would run such text as a formula.
        formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        yield prefix + name, f"'{value}" if formula else value
