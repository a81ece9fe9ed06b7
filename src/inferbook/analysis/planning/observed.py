"""Stored runs as evidence for a plan: this project's own, and imported ones that say enough."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from inferbook.analysis import imports, verdict
from inferbook.analysis.doubts import doubts
from inferbook.analysis.planning.options import Build, Option
from inferbook.sizing import cards, catalogue
from inferbook.sizing.cards import Card
from inferbook.sizing.serving import parse_dtype
from inferbook.sizing.speed.case import Load
from inferbook.spec.layout import Layout
from inferbook.spec.workload import Workload
from inferbook.store.folder import Store
from inferbook.store.imported import Imported
from inferbook.store.records import Run


@dataclass(frozen=True)
class Observed:
    """One deployment under one load, without speculation. Latencies are medians."""

    evidence: str
    model: str
    format: str | None
    card: Card
    layout: Layout
    kv_dtype: str | None
    max_num_seqs: int | None
    load: Load
    failure: str | None
    output_tok_s: float | None
    ttft_ms: float | None
    tpot_ms: float | None

    def is_of(self, option: Option, kv_dtype: str) -> bool:
        """Whether it ran this option, or one of its copies."""
        one_copy = option.layout if option.layout.ep else replace(option.layout, dp=1)
        same = self.card.id == option.offer.card.id and self.layout in (option.server_layout, one_copy)
        return same and self.kv_dtype in (None, kv_dtype) and self._serves(option.build)

    def _serves(self, build: Build) -> bool:
        name, checkpoint = catalogue.plain(self.model), build.checkpoint or ""
        if name == catalogue.plain(Path(checkpoint).name if checkpoint.startswith("/") else checkpoint):
            return True
        return self.format == build.format and name in map(catalogue.plain, build.model.names)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value]
    return fmean(known) if known else None


def _measured(repeats: Sequence[Run]) -> Iterator[Observed]:
    identity = repeats[0].identity
    flags, w, card = identity.flags, identity.workload, cards.by_nvml_name(identity.hardware.name)
    if not isinstance(w, Workload) or identity.servers:
        return
    if not card or not w.input_len or identity.dummy_weights or "speculative-config" in flags:
        return
    inflated = any(doubt.effect == "may inflate speed" for run in repeats for doubt in doubts(run))
    if inflated or (identity.hardware.power_cap_w or card.power_w) < card.power_w:
        return
    tp, pp, dp = (int(str(flags.get(f"{kind}-parallel-size", 1))) for kind in ("tensor", "pipeline", "data"))
    kv_dtype = parse_dtype(str(flags.get("kv-cache-dtype", "auto")))
    yield Observed(
        *("measured", identity.checkpoints["model"].name, None, card),
        layout=Layout(tp, pp, dp, bool(flags.get("enable-expert-parallel"))),
        kv_dtype=None if kv_dtype == "auto" else kv_dtype,
        max_num_seqs=int(str(flags.get("max-num-seqs", 0))) or None,
        load=Load(w.input_len, w.output_len, w.at_once, w.requests),
        failure=next((cause.name for run in repeats if (cause := verdict.cause(run))), None),
        output_tok_s=_mean(map(verdict.output_tok_s, repeats)),
        ttft_ms=_mean(verdict.latency(run, "ttft_ms").p50 for run in repeats),
        tpot_ms=_mean(verdict.latency(run, "tpot_ms").p50 for run in repeats),
    )


def _imported(run: Imported) -> Iterator[Observed]:
    f, judged = run.facts, imports.judge(run)
    card, layout = catalogue.match(f.gpu or "", cards.known()), f.layout or (f.gpus == 1 and "1gpu")
    speculated = run.acceptance_length or "spec" in (f.flags or "")
    if judged.status != "ok" or f.request_rate or speculated:
        return
    if card and layout and f.model and f.input_len and f.output_len and f.concurrency:
        load = Load(f.input_len, f.output_len, min(f.concurrency, run.succeeded), run.succeeded)
        figures = judged.output_tok_s, run.ttft_ms.p50, run.tpot_ms.p50
        yield Observed("published", f.model, f.weights, card, Layout.parse(layout), None, None, load, None, *figures)


def collect(stores: Sequence[Store]) -> list[Observed]:
    """The most trusted first: our newest, then other people's."""
    by_key = defaultdict[object, dict[int, Run]](dict)
    runs = ((run, (run.key, store.processor(run.start))) for store in stores for run in store.runs())
    for run, key in sorted(runs, key=lambda pair: pair[0].stored_at):
        by_key[key] = by_key.pop(key, {}) | {run.repeat: run}
    found: list[Observed] = []
    for repeats in reversed(by_key.values()):
        with suppress(ValueError):  # a cache type that sizing does not know
            found += _measured(list(repeats.values()))
    return [*found, *(one for store in stores for run in store.imports() for one in _imported(run))]
