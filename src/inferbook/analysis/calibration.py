"""Stored runs calibrate the simulation: the step-time model's error on the most similar run is taken out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from inferbook.analysis.planning.observed import Observed
from inferbook.sizing import capacity, catalogue
from inferbook.sizing.simulation import Deployment, Traffic
from inferbook.sizing.speed.case import DoesNotFit
from inferbook.sizing.speed.waves import speeds
from inferbook.spec.spelling import readable


class Calibration(NamedTuple):
    """The `speed` to simulate a deployment at, and a sentence that names the run behind it, if there is one."""

    speed: float = 1
    note: str | None = None


def calibrate(deployment: Deployment, loads: Sequence[Traffic], runs: Sequence[Observed]) -> Calibration:
    """Return the measured over the predicted throughput of the deployment's closed loop that is most like the loads.

    `runs` may be all that `observed.collect` knows. Runs of a single replica count too.
    """
    usable = [run for run in runs if run.output_tok_s and not run.failure and _is_of(run, deployment)]
    lengths = [load.mean_lengths for load in loads]

    def distance(run: Observed) -> tuple[float, int]:
        """Of runs with the same lengths, the busiest tells most about the highest rate."""
        ratios = [(run.load.input_len / inputs, run.load.output_len / outputs) for inputs, outputs in lengths]
        return sum(abs(math.log(ratio)) for pair in ratios for ratio in pair), -run.load.concurrency

    for run in sorted(usable, key=distance):
        serving = replace(deployment.serving, dp=run.server.layout.dp, max_num_seqs=None)
        as_run = replace(deployment, serving=serving, max_num_seqs=run.max_num_seqs, power_cap_w=None)
        try:
            expected = speeds(as_run.under(run.load), deployment.fit.constants)
        except DoesNotFit:
            continue
        speed, load = (run.output_tok_s or 0) / expected.output_tok_s, run.load
        parallelism = readable(str(run.server.layout))
        return Calibration(
            speed,
            f"Its speed is scaled by {speed:.2f} to match a {run.evidence} run on {parallelism}, with "
            f"{load.input_len:,} prompt and {load.output_len:,} output tokens at concurrency {load.concurrency:,}.",
        )
    return Calibration()


def _is_of(run: Observed, deployment: Deployment) -> bool:
    server, model, serving = run.server, deployment.model, deployment.serving
    layout, name = server.layout, catalogue.plain(server.model)
    checkpoint = model.checkpoint or ""
    stored_name = Path(checkpoint).name if checkpoint.startswith("/") else checkpoint
    same_weights = name == catalogue.plain(stored_name) or (
        server.format == deployment.format and name in map(catalogue.plain, model.names)
    )
    same_split = (layout.tp, layout.pp, layout.ep) == (serving.tp, serving.pp, serving.ep)
    return (
        same_weights
        and same_split
        and (layout.dp == serving.dp or (layout.dp == 1 and not serving.ep))
        and server.card.id == deployment.card.id
        and server.kv_dtype in (None, capacity.kv_dtype(model, serving))
        and not serving.mtp_tokens
    )
