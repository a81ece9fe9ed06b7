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
from inferbook.report.predictions import interval, rounded
from inferbook.report.sessions import predicted
from inferbook.sizing import cards, cost
from inferbook.sizing.speed.case import Load
from inferbook.sizing.speed.prediction import Interval, predict
from inferbook.sizing.validation import CARD
from inferbook.spec.configuration import Configuration
from inferbook.spec.prices import Prices
from inferbook.spec.traffic import AnyWorkload, Goodput, Resent
from inferbook.spec.workload import Workload

_CAVEAT = "For the RTX PRO 6000, with intervals. The model found prompts slower than the two-card article did."


class Expected(NamedTuple):
    configuration: Configuration
    name: str
    load: Load
    figure: Interval

    @property
    def title(self) -> str:
        c = self.configuration
        return ", ".join(
            [c.title, f"{c.settings.weights} {c.settings.layout}".upper().replace("1GPU", "1 GPU"), *c.changes]
        )


def _figure(c: Configuration, load: Load, name: str) -> Interval | None:
    with suppress(InputError, ValueError):  # a model that sizing does not know, or speculation
        return predict(case_of(c, cards.find(CARD), load)).figure(name)
    return None


def _each(study: Study, load_of: Callable[[AnyWorkload], Load | None], figure: str) -> Iterator[Expected]:
    for e, c in ((e, c) for e in study.experiments for c in e.configurations if not c.layout.routed):
        for name, load in ((name, load_of(w)) for name, w in e.workloads.items()):
            if load and (found := _figure(c, load, figure)):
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
    lines = [(x.title, [f"{x.load.input_len:,}", interval(x.figure)]) for x in _waits(study)]
    legend = f"{_CAVEAT} The longest prompts are outside the range of its fit."
    return _table(["Prompt (tokens)", "Seconds to the first token, cold"], lines, legend)


def wait_sentences(study: Study) -> list[Html]:
    longest = {x.title: x for x in sorted(_waits(study), key=lambda x: x.load.input_len)}.values()
    text = "{} {}: a new prompt of {:,} tokens takes {} s."
    return [
        m.paragraph(text, m.badge("predicted"), x.title, x.load.input_len, rounded(x.figure.value)) for x in longest
    ]


def _prompt_shares(study: Study) -> dict[tuple[str, str], tuple[Load, float]]:
    """Of one whole server's time, by model and workload."""
    found = {}
    for e, c in ((e, c) for e in study.experiments for c in e.configurations if c.layout.copies > 1):
        for name, w in ((name, w.peak() if isinstance(w, Goodput) else w) for name, w in e.workloads.items()):
            if isinstance(w, Workload) and w.output_len > 1 and (c.title, name) not in found:
                load = Load(w.longest_prompt, w.output_len, max(1, w.concurrency // c.layout.copies))
                whole, prompts = (
                    _figure(c, x, "output_tok_s") for x in (load, Load(load.input_len, 1, load.concurrency))
                )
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
