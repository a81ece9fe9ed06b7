"""A plan's choices as an experiment file, and as `vllm serve` commands."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from inferbook import engines
from inferbook.analysis.planning import workloads
from inferbook.analysis.planning.options import Build, Option
from inferbook.analysis.planning.ranking import Choice, Need
from inferbook.engines import Launch
from inferbook.sizing.speed.case import Load
from inferbook.spec.configuration import Checkpoint, Configuration
from inferbook.spec.settings import Model, Settings

_WAVES = 4  # so that the median request comes after the burst that opens a run


def _name(build: Build) -> str:
    """A checkpoint that the user named may differ from the catalogue's of its format."""
    listed = build.checkpoint == build.model.checkpoints.get(build.format)
    last = str(build.checkpoint).rsplit("/", 1)[-1].lower()
    return build.model.id if listed else re.sub(r"[^a-z0-9.]+", "-", last).strip("-.") or "model"


def model_entry(builds: Sequence[Build]) -> dict[str, Any]:
    """Return the entry under an experiment's `models` for these checkpoints of one model."""
    model = builds[0].model
    return {
        "title": model.title,
        "architecture": "moe" if model.parameters.experts else "dense",
        "checkpoints": {build.format: build.checkpoint for build in builds},
    }


def _server_settings(option: Option, kv_dtype: str, context: int, max_num_seqs: int) -> dict[str, Any]:
    build, layout = option.build, option.server_layout
    over_pcie = not option.offer.card.nvlink_gb_s
    settings = {"model": _name(build), "quantization": build.format, "parallelism": str(layout), "kv_dtype": kv_dtype}
    return settings | {"context": context, "max_num_seqs": max_num_seqs, "pcie_workarounds": over_pcie}


def routed_settings(option: Option, kv_dtype: str, context: int, max_num_seqs: int) -> dict[str, Any]:
    """Return an experiment's settings for all the option's servers, with prefix caching and sticky routing."""
    settings = _server_settings(option, kv_dtype, context, max_num_seqs)
    settings |= {"parallelism": option.parallelism, "prefix_caching": True}
    return settings | {"routing": "sticky"} if option.servers > 1 else settings


def _settings(choice: Choice, need: Need, whole: bool = False) -> dict[str, Any]:
    """Return the settings of one of the choice's servers or, if `whole`, of all of them behind their router."""
    if whole:
        return routed_settings(choice.option, choice.kv_dtype, need.context, choice.max_num_seqs)
    settings = _server_settings(choice.option, choice.kv_dtype, need.context, choice.max_num_seqs)
    return settings | {"prefix_caching": True} if need.routed else settings


def launch(choice: Choice, need: Need) -> Launch:
    """Return the checkpoint, flags and variables that serve a choice."""
    build = choice.option.build
    model, settings = Model(**model_entry([build])), Settings(**_settings(choice, need))
    return engines.launch(Configuration(model, settings, {}, {"model": Checkpoint(str(build.checkpoint))}))


def best(ranked: Sequence[Choice], need: Need, top: int) -> list[Choice]:
    """Return the first choices, until they make `top` configurations. Those that differ only in servers share one."""
    found, blocks = list[Choice](), list[object]()
    for choice in ranked:
        block = _settings(choice, need, whole=bool(choice.traffic))
        if block not in blocks:
            if len(blocks) == top:
                break
            blocks.append(block)
        found.append(choice)
    return found


def _closed_loops(choices: Sequence[Choice], load: Load) -> dict[str, Any]:
    """Of several servers one is measured, under its share of the load."""
    entries = {}
    for choice in choices:
        share = math.ceil(load.concurrency / choice.option.servers)
        entry = {"input_len": load.input_len, "output_len": load.output_len}
        entry |= {"concurrency": share, "requests": _WAVES * share}
        if load.cached_len:
            entry = workloads.shared_prefix(load.input_len, load.cached_len, load.output_len, _WAVES * share, share)
        entries[f"{share}-at-once"] = entry
    return entries


def experiment(choices: Sequence[Choice], need: Need, traffic: Mapping[str, Any] | None = None) -> str:
    """Return an experiment file for the choices: under the workload `traffic`, or else under the need's closed loop."""
    builds = [choice.option.build for choice in choices]
    settings = [_settings(choice, need, whole=bool(traffic)) for choice in choices]
    blocks = list({str(block): block for block in settings}.values())
    shared = {key: value for key, value in blocks[0].items() if all(block.get(key) == value for block in blocks)}
    defaults = {key: value for key, value in shared.items() if key not in ("model", "quantization", "parallelism")}
    data: dict[str, object] = {
        "title": "Shortlist",
        "workloads": {"traffic": dict(traffic)} if traffic else _closed_loops(choices, need.load),
        "repeats": 3,
        "models": {name: model_entry([b for b in builds if _name(b) == name]) for name in map(_name, builds)},
        "defaults": defaults,
        "matrix": [{key: value for key, value in block.items() if key not in defaults} for block in blocks],
    }
    if choices[0].option.servers > 1:
        data["production_replicas"] = choices[0].option.servers
    head = "# Written by `inferbook plan`, best first. After `inferbook run` on this file, `plan` uses its figures.\n"
    if need.routed:  # only runs of a plain closed loop feed back into a plan
        head = "# Written by `inferbook plan`, best first. `inferbook run` measures them.\n"
    if not traffic:
        head += _replica_comments(choices, need.load)
    return head + as_yaml(data)


def _replica_comments(choices: Sequence[Choice], load: Load) -> str:
    """Explain each workload whose concurrency is below the one that was asked for."""
    counts = sorted({choice.option.servers for choice in choices} - {1})
    return "".join(
        f"# A choice of {count} separate replicas is measured as one replica, at concurrency "
        f"{math.ceil(load.concurrency / count):,} of the total {load.concurrency:,}.\n"
        for count in counts
    )


def as_yaml(data: Mapping[str, Any]) -> str:
    """Return an experiment file's text."""
    return yaml.safe_dump(data, sort_keys=False, default_flow_style=None, width=160, allow_unicode=True)
