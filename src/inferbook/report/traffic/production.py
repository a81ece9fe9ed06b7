"""A deployment's own traffic, as its Prometheus saw it."""

from collections.abc import Sequence

import numpy as np

from inferbook.analysis import production
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report.canvas import Chart
from inferbook.report.markup import Html
from inferbook.report.traffic import common, course
from inferbook.spec.prices import Prices
from inferbook.store.records import Production, Span

_UNITS = {"Days": 86400, "Hours": 3600, "Minutes": 60, "Seconds": 1}


def _course(period: Production) -> course.Course:
    unit = next((unit for unit, seconds in _UNITS.items() if period.seconds >= 3 * seconds), "Seconds")
    edges = np.linspace(0, period.seconds / _UNITS[unit], len(period.spans) + 1)
    prefill, decode, *gauges = (np.array([getattr(s, name) for s in period.spans], float) for name in Span.model_fields)
    label = f"{unit} from {period.began:%Y-%m-%d %H:%M} UTC"
    return course.Course(label, edges, prefill, decode, (edges[:-1] + edges[1:]) / 2, *gauges)


def draw(periods: Sequence[Production]) -> Chart:
    return course.chart([(f"{one.name}: {one.model or 'its model'} (measured)", _course(one)) for one in periods])


def chart(study: Study) -> Chart | Html:
    return draw(study.production) if study.production else Html()


def table(study: Study, prices: Prices) -> Html:
    def line(period: Production) -> list[object]:
        cost = production.cost_per_million_tokens(period, production.monthly_cost(period, prices))
        used = production.utilization(period)
        return [
            m.html("{}{}", period.name, m.small(" ".join(production.notes(period)))),
            *(m.badge("measured"), m.significant(period.seconds / 3600, 3)),
            *(m.number(period.input_tokens), m.number(period.output_tokens)),
            m.html("{}{}", m.percent(used), m.small(f"of {period.peak_tok_s:,g} tok/s")) if used is not None else "–",
            m.money(cost, prices.currency) if cost else "–",
        ]

    head = ["Deployment", "Evidence", "Hours", "Prompt tokens", "Output tokens", "Utilization"]
    head += [common.unit("A million output tokens", "predicted")]
    return m.table(head, map(line, study.production), range(2, 7)) if study.production else Html()
