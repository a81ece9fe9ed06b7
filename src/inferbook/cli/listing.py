"""Runs, described as for JSON, as a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inferbook.cli import text
from inferbook.spec.spelling import readable
from inferbook.texts import counted

if TYPE_CHECKING:
    from inferbook.store.observation import Observation

Item = Mapping[str, Any]


def print_runs(runs: "Sequence[tuple[Observation, Item]]", shipped: Path) -> None:
    """Print a line for each run, and mark those in the folder `shipped`."""
    from inferbook.analysis import labels  # slow imports, which `--help` does not need
    from inferbook.store.records import Scores

    lines = [("ID", "EVIDENCE", "HARDWARE", "CONFIGURATION", "WORKLOAD", "REPEAT", "STATUS", "TOK/S", "NOTES")]
    shipped_runs = 0
    for one, item in runs:
        is_shipped = Path(item["path"]).resolve().is_relative_to(shipped.resolve())
        shipped_runs += is_shipped
        origin = f"{item['evidence']} (shipped)" if is_shipped else item["evidence"], _hardware(one.gpus)
        repeat = "-" if item["repeat"] is None else str(item["repeat"])
        configuration = readable(item["configuration"] or "") or item["model"] or "unknown"
        what = configuration, readable(item["workload"] or "") or _imported_load(item)
        why = [
            item["cause"] or item["reason"],
            *(f"warning: {readable(warning['name'])}" for warning in item["warnings"]),
        ]
        if item.get("scores"):
            why.insert(0, labels.scores(Scores(**item["scores"])))
        if item.get("slo_attainment") is not None and not item["goodput"]:
            why.insert(0, labels.attainment(item["slo_attainment"], item["slo_met"]))
        speed = f"{item['tok_s']:,.1f}" if item["tok_s"] else "-"
        lines.append((item["id"], *origin, *what, repeat, item["status"], speed, "; ".join(filter(None, why))))
    text.table(lines)
    if shipped_runs:
        text.notes([f"Shipped runs ({shipped_runs} of these {len(runs)}) came with the project, in results/shipped."])


def _hardware(gpus: int | None) -> str:
    if gpus is None:
        return "-"
    return counted(gpus, "GPU") if gpus else "CPU"


def _imported_load(item: Item) -> str:
    """Return an imported run's file, with what tells it from the file's other runs."""
    words = {
        "input_len": "{} in",
        "output_len": "{} out",
        "concurrency": "concurrency {}",
        "request_rate": "{:.3g} req/s",
    }
    load = [text.format(item[key]) for key, text in words.items() if item[key]]
    if item["tok_s"] and not item["output_tok_s"]:
        load.insert(0, "prefill")
    return f"{item['file']} ({', '.join(load)})" if load else str(item["file"])
