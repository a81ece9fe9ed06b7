"""The first release gave each published table columns of its own. This maps their lines to the shared schema."""

import re
from contextlib import suppress

from inferbook.spec.workload import PREFILL
from inferbook.store import addresses

_RENAMED = {
    "weights": "quantization",
    "layout": "parallelism",
    "speculation": "speculative",
    "case": "variant",
    "card": "gpu",
    "copies": "replicas",
    "cap_w": "power_cap_w",
    "users": "concurrency",
    "at_once": "concurrency",
    "context_tokens": "input_len",
    "topic": "experiment",
    "quantity": "workload",
    "assumed": "inferred",
    "vllm_version": "engine_version",
    "mtp_tokens": "draft_tokens",
    "mean_ttft_ms": "ttft_ms_mean",
    "mean_tpot_ms": "tpot_ms_mean",
    "pool_gib": "kv_cache_gib",
    "loaded_gib": "weights_gib",
}
_RENAMED_METRICS = {"failed_share": "failed_fraction", "slowdown_share": "slowdown_fraction"}
_MILLISECONDS = {"minutes": 60_000, "seconds": 1000, "s": 1000, "ms": 1}
_FILE_ON_GITHUB = re.compile(r"(?P<repository>[\w.-]+/[\w.-]+)@(?P<commit>[0-9a-f]{7,40}):(?P<path>\S+)")

COLUMNS = (*_RENAMED, "unit")


def upgrade(written: dict[str, str], table: str) -> dict[str, str]:
    """Return a line's cells under today's column and metric names. A line of today's schema comes back unchanged."""
    cells = {_RENAMED.get(name, name): text for name, text in written.items()}
    if "vllm_version" in written:
        cells["engine"] = "vllm"
    if table == "power-sweep" and "source" not in cells and "tok_s" in cells:
        cells["source"] = table
        cells["uncalibrated_tok_s"] = cells.pop("tok_s")
    if "unit" in cells:
        _replace_unit(cells)
    metric = cells.get("metric", "").lower()
    if metric == "tok_s":
        cells["metric"] = "input_tok_s" if cells.get("workload") == PREFILL else "output_tok_s"
    elif metric in _RENAMED_METRICS:
        cells["metric"] = _RENAMED_METRICS[metric]
    _split_off_link(cells)
    return cells


def _replace_unit(cells: dict[str, str]) -> None:
    """traffic.csv gave a unit in place of a metric."""
    unit = cells.pop("unit")
    if unit == "tok/s":
        cells["metric"] = "user_tok_s" if cells.get("workload") == "Each user" else "output_tok_s"
    elif unit in _MILLISECONDS and cells.get("workload", "").startswith("First token"):
        cells["metric"] = "ttft_ms"
        with suppress(KeyError, ValueError):  # the reader names a missing or wrong value
            cells["value"] = str(float(cells["value"]) * _MILLISECONDS[unit])
    else:
        cells["metric"] = "other"
        cells["note"] = f"In {unit}."


def _split_off_link(cells: dict[str, str]) -> None:
    """`source` held an address, or a file as owner/repository@commit:path."""
    source = cells.get("source", "")
    file = _FILE_ON_GITHUB.fullmatch(source)
    if file:
        cells["source"] = file["repository"]
        cells["link"] = "https://github.com/{repository}/blob/{commit}/{path}".format_map(file.groupdict())
    elif name := addresses.name(source):
        cells["source"] = name
        cells["link"] = source
