"""The calls of the first release's notebooks, such as `family.speeds(study)`.

Each now stands for cells of a shipped notebook. Calling it runs those cells on the caller's results and returns what
they show, so that every table and chart has one implementation.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from inferbook import project
from inferbook.analysis.results import Results, load_experiments
from inferbook.errors import InputError, suggest
from inferbook.report import sections
from inferbook.report.shipped import Notebook
from inferbook.spec.experiment import load_all
from inferbook.spec.prices import Prices

# module: {function: "notebook cell cell ..."}, by the ids of the cells.
CELLS: dict[str, dict[str, str]] = {
    "family": {
        "speeds": "qwen-moe throughput other-loads",
        "trade_off": "qwen-moe trade-off",
        "capacity": "qwen-moe kv-cache",
        "takeaway": "qwen-moe takeaway",
    },
    "choices": {"table": "qwen-moe one-change"},
    "detail": {"tables": "qwen-moe speculative latency energy"},
    "predictions": {
        "table": "qwen-moe predicted against-evidence",
        "check": "speed agreement against-evidence",
    },
    "answers": {"uses": "overview cards choices benchmarked", "takeaway": "overview takeaway"},
    "calculator": {"form": "calculator form", "basis": "calculator basis"},
    "claims": {
        "summary": "claims summary",
        "measured": "claims measured lost-requests",
        "takeaway": "claims takeaway",
    },
    "costs": {
        "assumptions": "economics assumptions",
        "worked_example": "economics worked-example",
        "curves": "economics curves",
        "by_utilization": "economics by-utilization",
        "by_workload": "economics by-workload",
        "takeaway": "economics takeaway",
    },
    "hardware": {
        "sheet": "hardware data-sheets",
        "table": "hardware uses fewest",
        "errors": "hardware errors",
        "takeaway": "hardware takeaway",
    },
    "imports": {"table": "method imported"},
    "limits": {
        "evidence": "limits evidence",
        "traffic": "limits traffic",
        "takeaway": "limits takeaway",
    },
    "machine": {
        "basis": "this-machine basis",
        "chart": "this-machine chart",
        "results": "this-machine throughput latency energy problems",
        "description": "this-machine description",
        "takeaway": "this-machine takeaway",
    },
    "method": {
        "workloads": "method workloads other-workloads",
        "sources": "sources articles",
        "figures": "sources figures",
        "takeaway": "method takeaway",
    },
    "overview": {
        "basis": "overview basis",
        "headline": "economics headline",
        "headline_table": "economics headline-table",
    },
    "ownership": {
        "owning": "economics owning",
        "requests": "economics task requests",
        "break_even": "economics api break-even",
    },
    "pitfalls": {
        "failures": "pitfalls failures warnings",
        "editions": "pitfalls editions",
        "takeaway": "pitfalls takeaway",
    },
    "power": {
        "basis": "power basis",
        "claims": "power claims",
        "public_chart": "power public-chart",
        "public_table": "power public-table public-caveats",
        "chart": "power curves",
        "table": "power table matrix",
        "failures": "power failures warnings",
        "takeaway": "power takeaway",
    },
    "residuals": {
        "summary": "capacity agreement",
        "chart": "capacity ratios",
        "startups": "capacity starts",
        "pools": "capacity memory-errors stated-memory",
        "measured": "capacity measured",
    },
    "scaling": {
        "basis": "scaling basis",
        "chart": "scaling curves",
        "table": "scaling figures",
        "seen": "scaling effects seen",
        "takeaway": "scaling takeaway",
    },
    "server": {
        "basis": "machine-room basis",
        "rule": "machine-room rule",
        "layout_chart": "machine-room failure-chart",
        "layout_table": "machine-room failure-table",
        "exchange": "machine-room all-reduces",
        "tenants": "machine-room tenants",
        "power_chart": "machine-room power-chart",
        "power_table": "machine-room power-table",
        "host": "machine-room host",
        "fine_tuning": "machine-room training fine-tuning",
        "takeaway": "machine-room takeaway",
    },
    "sessions": {
        "basis": "capacity basis",
        "memory": "capacity memory",
        "curves": "capacity curves",
        "by_context": "capacity by-context",
        "by_cards": "capacity by-gpus",
        "takeaway": "capacity takeaway",
    },
    "sources": {
        "runs": "sources runs",
        "versions": "sources versions",
        "credits": "sources credits",
        "catalogue": "sources catalogue",
        "takeaway": "sources takeaway",
    },
    "speed": {
        "example_chart": "speed time-spent",
        "example": "speed example",
        "constants": "speed constants",
        "errors": "speed main-errors errors",
        "residual_chart": "speed ratios",
        "residuals": "speed points",
        "takeaway": "speed takeaway",
    },
    "traffic.concurrency": {
        "chart": "concurrency public-curves curves",
        "table": "concurrency speeds",
        "takeaway": "concurrency takeaway",
    },
    "traffic.disaggregation": {"table": "disaggregation comparison", "takeaway": "disaggregation takeaway"},
    "traffic.expected": {
        "balance": "disaggregation balance",
        "peaks": "goodput predicted",
        "waits": "long-context predicted",
    },
    "traffic.goodput": {
        "chart": "goodput attainment",
        "assumption": "goodput assumption",
        "table": "goodput searches users",
        "takeaway": "goodput takeaway",
    },
    "traffic.long_context": {
        "chart": "long-context curves",
        "table": "long-context resent",
        "intruders": "long-context interruptions",
        "takeaway": "long-context takeaway",
    },
    "traffic.production": {"table": "trace production", "chart": "trace production-timelines"},
    "traffic.replay": {"demand": "trace demand", "table": "trace throughput latency", "timelines": "trace timelines"},
}


@dataclass(frozen=True, repr=False)
class Outputs:
    """What several cells show."""

    parts: tuple[Any, ...]

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(*self.parts)


_notebook = lru_cache(maxsize=2)(Notebook)


@lru_cache(maxsize=1)
def _tracked_results(root: Path) -> Results:
    return load_experiments(load_all(root / "experiments"), root, None)


def _cells(spec: str, *arguments: object, **keywords: object) -> Any:
    """Return what the cells show. Of the old arguments, only the results and the prices still mean something."""
    given = [*arguments, *keywords.values()]
    results = next((one for one in given if isinstance(one, Results)), None) or _tracked_results(project.root())
    prices = next((one for one in given if isinstance(one, Prices)), None)
    name, *cell_ids = spec.split()
    outputs = [_notebook(name, results, prices).output(cell_id) for cell_id in cell_ids]
    shown = [output for output in outputs if output] or outputs[:1]
    return shown[0] if len(shown) == 1 else Outputs(tuple(shown))


def _adapter(spec: str) -> Callable[..., Any]:
    return lambda *arguments, **keywords: _cells(spec, *arguments, **keywords)


def _failures(study: Results, quiet: bool = False) -> Any:
    return sections.problems(study, empty="" if quiet else "No failure or warning is on record.")


def _published_traffic(study: Results, topic: str) -> Any:
    return _cells(f"{_one_of(topic, 'concurrency', 'conversations', 'long-context')} published", study)


def _replay_takeaway(study: Results) -> Any:
    kinds = {workload.kind for experiment in study.experiments for workload in experiment.workloads.values()}
    return _cells("conversations takeaway" if "conversations" in kinds else "trace takeaway", study)


def _prediction_errors(*arguments: object, **keywords: object) -> Outputs:
    specs = ("limits capacity-errors", "speed agreement")
    return Outputs(tuple(_cells(spec, *arguments, **keywords) for spec in specs))


def _claims(source: str) -> Any:
    return _cells(f"claims {_one_of(source, 'two-cards', '4090s', 'four-cards', 'eight-cards')}")


def _one_of(name: str, *known: str) -> str:
    if name not in known:
        raise InputError(f"'{name}' is not known here. {suggest(name, known)}")
    return name


_OTHERS: dict[str, dict[str, Callable[..., Any]]] = {
    "family": {"basis": lambda study: sections.basis(study), "matrix": lambda study: sections.matrix(study)},
    "trouble": {"failures": _failures},
    "costs": {"load_prices": sections.load_prices},
    "claims": {"table": _claims},
    "limits": {"errors": _prediction_errors},
    "traffic": {},
    "traffic.replay": {"takeaway": _replay_takeaway},
    "traffic.common": {
        "basis": lambda study: sections.basis(study),
        "loads": lambda study: sections.workloads(study),
        "published": _published_traffic,
    },
}


def install() -> None:
    """Make the old modules importable under `inferbook.report`."""
    for name in sorted({*CELLS, *_OTHERS}):
        full_name = f"inferbook.report.{name}"
        module = sys.modules[full_name] = ModuleType(full_name)
        vars(module).update({function: _adapter(spec) for function, spec in CELLS.get(name, {}).items()})
        vars(module).update(_OTHERS.get(name, {}))
        parent, _, child = full_name.rpartition(".")
        setattr(sys.modules[parent], child, module)
