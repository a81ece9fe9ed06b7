"""What the speed model and the scheduler simulation expect of the experiments' traffic workloads."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from inferbook.analysis import cases, labels
from inferbook.analysis.results import Results
from inferbook.errors import InputError
from inferbook.sizing import cards
from inferbook.sizing.cards import Card
from inferbook.sizing.simulation import Deployment, Traffic, Turns, forecast, simulate
from inferbook.sizing.speed.case import Load
from inferbook.sizing.speed.prediction import Interval, predict
from inferbook.spec.configuration import Configuration
from inferbook.spec.slo import Slo
from inferbook.spec.trace import MAX_SIMULATED
from inferbook.spec.traffic import BLOCK_TOKENS, AnyWorkload, Conversations, Goodput, Resent, Trace
from inferbook.spec.workload import Workload

_NO_ANSWER = InputError, ValueError  # a model that sizing does not know, one too large, or speculative decoding
_PREDICTED_TEXTS = ["experiment", "configuration", "title", "label", "parallelism", "gpu_title", "workload"]
_PREDICTED_COUNTS = ["gpus", "input_len", "output_len"]
_UNCACHED = ["ttft_ms_p50", "output_tok_s"]
_END_HALVINGS = 4  # an interval's ends lie far apart, so a sixteenth of the peak is precise enough


def goodput(results: Results, gpu: str = "rtx-pro-6000-server") -> pd.DataFrame:
    """Return the simulated `goodput_req_s` of each goodput search, and the `peak_req_s` of its closed loop.

    Both have 80% intervals. There is a row for each `configuration` without a router and each `workload`, where the
    speed model has an answer.
    """
    card = cards.find(gpu)
    rows = []
    for described, configuration, workload in _planned(results, card):
        if not isinstance(workload, Goodput) or workload.chat or configuration.layout.routed:
            continue
        load = Load(*workload.lengths, workload.concurrency)
        with suppress(*_NO_ANSWER):
            deployment = _deployment(configuration, card)
            speed = predict(deployment.under(load)).figure("output_tok_s")
            peak = [tok_s / load.output_len for tok_s in speed or ()]
            sent = Traffic(rate=peak[0], input_len=load.input_len, output_len=load.output_len, **_limits(workload.slo))
            rates = [forecast.goodput(deployment, sent, workload.attainment)]
            for end_peak, end in zip(peak[1:], deployment.speed_interval, strict=True):
                at_end = replace(sent, rate=end_peak)
                rates.append(forecast.goodput(deployment, at_end, workload.attainment, end, _END_HALVINGS))
            rows.append(_row(described, load, "peak_req_s", peak) | _row(described, load, "goodput_req_s", rates))
    return _predictions(rows, _with_ends(["goodput_req_s", "peak_req_s"]))


def simulated(results: Results, gpu: str = "rtx-pro-6000-server") -> pd.DataFrame:
    """Return what the scheduler simulation expects of each trace, and of conversations that have no rate.

    The figures are named as by `predict --json` with a trace, and have 80% intervals. `stable` is false where the queue
    grows. `uncached_ttft_ms_p50` and `uncached_output_tok_s` are for the same conversations without prefix caching.
    There is a row for each `configuration` without a router and each `workload`, where there is an answer.
    """
    card = cards.find(gpu)
    traces = {(one.name, name): arrivals for one in results.experiments for name, arrivals in one.traces.items()}
    rows = []
    for described, configuration, workload in _planned(results, card):
        if isinstance(workload, Trace):
            arrivals = traces[str(described["experiment"]), str(described["workload"])]
            sent = Traffic(
                arrivals=arrivals, block_tokens=workload.block_tokens or BLOCK_TOKENS, **_limits(workload.slo)
            )
        elif isinstance(workload, Conversations) and not workload.rate:
            sent = Traffic(conversations=_turns(workload), **_limits(workload.slo))
        else:
            continue
        if configuration.layout.routed or len(sent.arrivals) > MAX_SIMULATED:
            continue
        with suppress(*_NO_ANSWER):
            deployment = _deployment(configuration, card)
            found = forecast.forecast(deployment, sent)
            input_len, output_len = sent.mean_lengths
            rows.append({**described, "input_len": input_len, "output_len": output_len, **found.as_json()})
            if sent.conversations and found.outcome.prefix_hit_rate:
                uncached = replace(deployment, serving=replace(deployment.serving, prefix_caching=False))
                outcome = simulate(uncached, [sent])
                rows[-1] |= {f"uncached_{name}": forecast.FIGURES[name](outcome) for name in _UNCACHED}
    stable = pd.Series([row["stable"] for row in rows], dtype="bool")
    figures = [*_with_ends(forecast.FIGURES), *(f"uncached_{name}" for name in _UNCACHED)]
    return _predictions(rows, figures).assign(stable=stable)


def _deployment(configuration: Configuration, card: Card) -> Deployment:
    case = cases.speed_case(configuration, card, Load(1, 1, 1))
    return replace(Deployment.of(case), max_model_len=configuration.settings.context)


def _limits(slo: Slo | None) -> dict[str, Any]:
    return {"ttft_ms": slo.ttft_ms, "tpot_ms": slo.tpot_ms} if slo else {}


def _turns(workload: Conversations) -> Turns:
    lengths = {"system_len": workload.system_len or 0, "first_len": workload.first_len or workload.input_len}
    return Turns(**workload.model_dump(include=set(Turns._fields)) | lengths)


def _with_ends(figures: Iterable[str]) -> list[str]:
    return [f"{figure}{end}" for figure in figures for end in ("", "_low", "_high")]


def long_prompts(results: Results, gpu: str = "rtx-pro-6000-server") -> pd.DataFrame:
    """Return the predicted TTFT of each resent prompt of `input_len` tokens on an idle server, with 80% intervals.

    `ttft_s` is for the first time, and `warm_ttft_s` for the second, when the prefix cache holds its whole blocks.
    `chunk_s` is the mean time of one step of the first prefill, which has up to `chunk_tokens`. There is a row for each
    `workload` and each `configuration` without a router or further settings, where the speed model has an answer.
    """
    card = cards.find(gpu)
    rows = []
    for described, configuration, workload in _planned(results, card):
        if not isinstance(workload, Resent) or configuration.layout.routed or configuration.changes:
            continue
        load = Load(workload.input_len, 1, 1, 1)
        cold = _predict(configuration, card, load, "ttft_ms")
        if not cold:
            continue
        scheduler = _deployment(configuration, card).scheduler
        chunk_s = cold.value / 1000 / math.ceil(load.input_len / scheduler.batch_tokens)
        row = _row(described, load, "ttft_s", [ms / 1000 for ms in cold])
        row |= {"chunk_s": chunk_s, "chunk_tokens": scheduler.batch_tokens}
        if scheduler.caches_prefixes:
            cached_len = (load.input_len - 1) // scheduler.block_tokens * scheduler.block_tokens
            warm = _predict(configuration, card, replace(load, cached_len=cached_len), "ttft_ms")
            row |= _row(described, load, "warm_ttft_s", [ms / 1000 for ms in warm or ()])
        rows.append(row)
    return _predictions(rows, [*_with_ends(["ttft_s", "warm_ttft_s"]), "chunk_s", "chunk_tokens"])


def prefill_fractions(results: Results, gpu: str = "rtx-pro-6000-server") -> pd.DataFrame:
    """Return the `prefill_fraction` of its time that one replica is predicted to spend on prompts.

    There is a row for each `configuration` with replicas behind a router and each `workload` of fixed lengths, where
    the speed model has an answer.
    """
    card = cards.find(gpu)
    rows = []
    for described, configuration, planned in _planned(results, card):
        workload = planned.peak() if isinstance(planned, Goodput) else planned
        replicas = configuration.layout.copies
        if replicas == 1 or not isinstance(workload, Workload) or workload.is_prefill:
            continue
        load = Load(workload.longest_prompt, workload.output_len, max(1, workload.concurrency // replicas))
        whole = _predict(configuration, card, load, "output_tok_s")
        prompts_alone = _predict(configuration, card, Load(load.input_len, 1, load.concurrency), "output_tok_s")
        if whole and prompts_alone:
            fraction = whole.value / load.output_len / prompts_alone.value
            rows.append(_row(described, load, "prefill_fraction", [fraction]))
    return _predictions(rows, ["prefill_fraction"])


def _planned(results: Results, card: Card) -> Iterator[tuple[dict[str, object], Configuration, AnyWorkload]]:
    """Each configuration under each workload, after the columns that describe the two."""
    for experiment in results.experiments:
        for configuration in experiment.configurations:
            settings, gpus = configuration.settings, configuration.layout.gpus
            words = [settings.weights.upper(), labels.parallelism(settings.layout, gpus)]
            words.append(labels.speculative(settings.speculation))
            described = {
                "experiment": experiment.name,
                "configuration": configuration.name,
                "title": configuration.title,
                "label": ", ".join([" ".join(filter(None, words)), *configuration.changes]),
                "parallelism": settings.layout,
                "gpu_title": card.short_title,
                "gpus": gpus,
            }
            for name, workload in experiment.workloads.items():
                yield {**described, "workload": name}, configuration, workload


def _predict(configuration: Configuration, card: Card, load: Load, figure: str) -> Interval | None:
    try:
        return predict(cases.speed_case(configuration, card, load)).figure(figure)
    except _NO_ANSWER:
        return None


def _row(described: dict[str, object], load: Load, figure: str, values: Sequence[float]) -> dict[str, object]:
    """`values` holds the figure, and perhaps the ends of its interval."""
    figures = dict(zip((figure, f"{figure}_low", f"{figure}_high"), values, strict=False))
    return {**described, "input_len": load.input_len, "output_len": load.output_len, **figures}


def _predictions(rows: Sequence[dict[str, object]], figures: Sequence[str]) -> pd.DataFrame:
    dtypes = dict.fromkeys(_PREDICTED_TEXTS, "str") | dict.fromkeys(_PREDICTED_COUNTS, "int64")
    dtypes |= dict.fromkeys(figures, "float64")
    return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes).assign(evidence="predicted")
