"""What the speed model expects of the experiments on real traffic, whether or not they were measured."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from inferbook.analysis import economics
from inferbook.analysis.predicted import case_of
from inferbook.analysis.study import Study
from inferbook.errors import InputError
from inferbook.report import markup as m
from inferbook.report.markup import Html
from inferbook.report.predictions import interval, label, rounded
from inferbook.report.sessions import predicted
from inferbook.sizing import cards, cost
from inferbook.sizing.speed.case import Load
from inferbook.sizing.speed.prediction import Interval, predict
from inferbook.sizing.validation import CARD
from inferbook.spec.configuration import Configuration
from inferbook.spec.prices import Prices
from inferbook.spec.traffic import AnyWorkload, Goodput, Resent
from inferbook.spec.workload import Workload

_CAVEAT = "For the RTX PRO 6000, with intervals. The chapter on predicting speed gives the errors for prompts."


class Expected(NamedTuple):
    configuration: Configuration
    name: str
    load: Load
    figure: Interval

    @property
    def title(self) -> str:
        c = self.configuration
        return ", ".join([c.title, label(c), *c.changes])


def _figure(c: Configuration, load: Load, name: str) -> Interval | None:
    with suppress(InputError, ValueError):  # a model that sizing does not know, or speculation
        return predict(case_of(c, cards.find(CARD), load)).figure(name)
    return None


def _planned(study: Study) -> Iterator[tuple[Configuration, str, AnyWorkload]]:
    return ((c, name, w) for e in study.experiments for c in e.configurations for name, w in e.workloads.items())


def _each(study: Study, load_of: Callable[[AnyWorkload], Load | None], figure: str) -> Iterator[Expected]:
    for c, name, w in _planned(study):
        if not c.layout.routed and (load := load_of(w)) and (found := _figure(c, load, figure)):
            yield Expected(c, name, load, found)


def _scaled(figure: Interval, factor: float) -> Interval:
    return Interval(*(x * factor for x in figure))


def _table(head: Sequence[str], lines: Sequence[tuple[str, Sequence[object]]], legend: str) -> Html:
    table = m.table([head[0], *map(predicted, head[1:])], m.by_model(lines), range(1, len(head)))
    return m.join([table, m.paragraph("{}", m.small(legend))]) if lines else Html()


def _peaks(study: Study) -> list[Expected]:
    """In requests a second."""
    found = _each(
        study,
        lambda w: Load(w.input_len, w.output_len, w.peak().concurrency) if isinstance(w, Goodput) else None,
        "output_tok_s",
    )
    return [x._replace(figure=_scaled(x.figure, 1 / x.load.output_len)) for x in found]


def _people(one: Expected, prices: Prices) -> str:
    return rounded(round(prices.activity.people(one.figure.value)))


def peaks(study: Study, prices: Prices) -> Html:
    def floor(one: Expected) -> str:
        monthly = cost.cost_of_gpus(economics.server_cost(prices), prices.gpus, one.configuration.layout.gpus)
        return m.money(cost.cost_per_million_tokens(monthly, one.figure.value * one.load.output_len), prices.currency)

    lines = [(x.title, [x.name, interval(x.figure), _people(x, prices), floor(x)]) for x in _peaks(study)]
    legend = f"The closed loop’s peak, with no target for latency, so goodput is likely to be lower. {_CAVEAT}"
    return _table(["Workload", "Requests a second", "People", "A million output tokens"], lines, legend)


def peak_sentences(study: Study, prices: Prices) -> list[Html]:
    text = "{} At its peak, {} takes {} requests a second of “{}”: {} people, before any target for latency."
    best = sorted(_peaks(study), key=lambda x: x.figure.value)[-1:]
    return [
        m.paragraph(text, m.badge("predicted"), x.title, rounded(x.figure.value), x.name, _people(x, prices))
        for x in best
    ]


def _waits(study: Study) -> list[Expected]:
    found = _each(study, lambda w: Load(w.input_len, 1, 1, 1) if isinstance(w, Resent) else None, "ttft_ms")
    return [x._replace(figure=_scaled(x.figure, 1e-3)) for x in found if not x.configuration.changes]


def waits(study: Study) -> Html:
    found = {(x.load.input_len, x.title): x.figure for x in _waits(study)}
    titles, lengths = list(dict.fromkeys(title for _, title in found)), sorted({n for n, _ in found})
    what = "Seconds to the first token of a new prompt"
    lines = [(what, [f"{n:,}", *(interval(found.get((n, title))) for title in titles)]) for n in lengths]
    return _table(["Prompt (tokens)", *titles], lines, f"{_CAVEAT} The longest are outside the range of the fit.")


def wait_sentences(study: Study) -> list[Html]:
    longest = {x.title: x for x in sorted(_waits(study), key=lambda x: x.load.input_len)}.values()
    text = "{} {}: a new prompt of {:,} tokens takes {} s."
    return [
        m.paragraph(text, m.badge("predicted"), x.title, x.load.input_len, rounded(x.figure.value)) for x in longest
    ]


def _prompt_shares(study: Study) -> dict[tuple[str, str], tuple[Load, float]]:
    """Of one whole server's time, by model and workload."""
    found = {}
    for c, name, workload in _planned(study):
        w = workload.peak() if isinstance(workload, Goodput) else workload
        if c.layout.copies > 1 and isinstance(w, Workload) and w.output_len > 1 and (c.title, name) not in found:
            load = Load(w.longest_prompt, w.output_len, max(1, w.concurrency // c.layout.copies))
            whole, prompts = (_figure(c, x, "output_tok_s") for x in (load, Load(load.input_len, 1, load.concurrency)))
            if whole and prompts:
                found[c.title, name] = load, whole.value / w.output_len / prompts.value
    return found


def balance(study: Study) -> Html:
    lines = [
        (title, [m.html("{}{}", name, m.small(f"{x.input_len:,} in, {x.output_len:,} out")), m.percent(share)])
        for (title, name), (x, share) in _prompt_shares(study).items()
    ]
    legend = "A split keeps both sides busy only if about this share of its cards reads prompts."
    return _table(["Workload", "Time spent on prompts"], lines, legend)


def balance_sentences(study: Study) -> list[Html]:
    shares = sorted(share for _, share in _prompt_shares(study).values())
    text = "{} Prompts take {} of a server’s time under these loads. Choose the split for your own mix."
    return (
        [m.paragraph(text, m.badge("predicted"), m.span(m.percent(shares[0]), m.percent(shares[-1])))] if shares else []
    )
