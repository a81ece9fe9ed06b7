"""The calculator in the page: its form, and the data from which book/_static/calculator.js answers."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from inferbook.analysis import answers, economics
from inferbook.analysis.capacity import model_of
from inferbook.analysis.study import Study
from inferbook.errors import InputError
from inferbook.report import markup as m
from inferbook.report.markup import Html
from inferbook.report.sessions import SERVERS, TYPICAL, length
from inferbook.sizing import capacity, cards, cost, pool
from inferbook.sizing.models import Format, Model
from inferbook.sizing.serving import DEFAULT, Serving, version_text
from inferbook.sizing.speed import fit as fits
from inferbook.sizing.speed.case import Case, DoesNotFit, Load
from inferbook.sizing.speed.waves import speeds
from inferbook.sizing.validation import CARD
from inferbook.spec.prices import Prices

CACHES = ("bf16", "fp8")
LOAD = Load(200, 1000, 256)  # of each copy; the lengths are those of the concurrent decode workload
_FORM = """<form class="calculator" autocomplete="off"><div class="fields">
<label>Model<select name="model"></select></label>
<label>Weights<select name="weights"></select></label>
<label>Cards<select name="cards">{cards}</select></label>
<label>Layout<select name="layout"></select></label>
<label>Context, in tokens<input name="context" value="{context}"></label>
<label>KV cache<select name="cache"><option value="bf16">16 bits</option><option value="fp8">FP8</option></select></label>
<label>A card, {currency} a month<input name="price" inputmode="decimal" value="{price}"></label>
<label>Utilization, %<input name="utilization" inputmode="decimal" value="{utilization}"></label>
<label>API, {currency} a million output tokens<input name="api" inputmode="decimal" value="{api}"></label>
<label>Your own tok/s, if measured<input name="speed" inputmode="decimal"></label>
</div><p class="problem" role="alert"></p><dl aria-live="polite">
<div><dt>Sessions at once {predicted}</dt><dd><output name="sessions"></output><small></small></dd></div>
<div><dt>Peak speed <span class="evidence predicted" id="speed-evidence">predicted</span></dt><dd><output name="tok_s"></output><small></small></dd></div>
<div><dt>A million output tokens {predicted}</dt><dd><output name="cost"></output><small></small></dd></div>
<div><dt>Break-even with the API {predicted}</dt><dd><output name="even"></output><small></small></dd></div>
</dl><noscript>The calculator needs JavaScript. <code>inferbook capacity</code> and <code>inferbook cost</code> do the same sums.</noscript>
<script type="application/json">{data}</script></form><script src="../_static/calculator.js"></script>"""


def _models(study: Study) -> dict[str, Model]:
    found = {}
    for c in study.family_configurations:
        with suppress(InputError):
            found[c.title] = model_of(c)
    return found


def _splits(model: Model) -> Iterator[Serving]:
    for tp in SERVERS:
        with suppress(InputError):
            (serving := Serving(tp=tp, card=cards.find(CARD))).check(model.architecture)
            yield serving


def _session(model: Model, serving: Serving) -> dict[str, object]:
    """A block's bytes, and for each group of layers: how many, a page's tokens, the most tokens kept, and fixed pages."""
    one = capacity.footprint(model, serving, 1)
    groups = Counter(page.rule(serving) for page in one.pages)
    return {"block": one.block_bytes, "groups": [[n, *rule] for rule, n in groups.items()]}


def _deployment(model: Model, weights: Format, one: Serving, fit: fits.Fit) -> dict[str, object]:
    assert one.card
    left, tok_s = pool.predict(model, one, one.card, pool.weights(model, weights)), dict[str, dict[int, float]]()
    for cache, copies in ((cache, n // one.tp) for cache in CACHES for n in SERVERS if n >= one.tp):
        load = replace(LOAD, concurrency=LOAD.concurrency * copies)
        with suppress(DoesNotFit):
            case = Case(model, one.card, weights, replace(one, dp=copies, kv_dtype=cache), load)
            tok_s.setdefault(cache, {})[copies] = float(f"{speeds(case, fit.constants).output_tok_s:.3g}")
    return {"pool": [int(gib * 2**30) for gib in (left.gib, left.low_gib, left.high_gib)], "tok_s": tok_s}


def _model(model: Model, formats: list[Format], fit: fits.Fit) -> dict[str, Any]:
    splits = list(_splits(model))
    return {
        "id": model.id,
        "longest": model.architecture.max_context,
        "sessions": {s.tp: {cache: _session(model, replace(s, kv_dtype=cache)) for cache in CACHES} for s in splits},
        "weights": {weights: {s.tp: _deployment(model, weights, s, fit) for s in splits} for weights in formats},
    }


def data(study: Study, prices: Prices) -> dict[str, Any]:
    fit, found = fits.load(), {}
    for title, model in _models(study).items():
        used = {c.settings.weights for c in study.family_configurations if c.title == title}
        with suppress(InputError):
            found[title] = _model(model, [x for x in reversed(pool.FORMATS) if x in used] or ["bf16"], fit)
    facts = {"seconds": cost.SECONDS_PER_MONTH, "currency": prices.currency, "interval": fit.factors["output_tok_s"]}
    first = answer.row.title if (answer := answers.shared(study, prices)) else None
    return facts | {"models": dict(sorted(found.items(), key=lambda item: item[0] != first))}


def form(study: Study, prices: Prices) -> Html:
    if not (known := data(study, prices))["models"]:
        return m.paragraph("None of this report’s models is in the catalogue, so none can be sized.")
    options = (m.html("<option{}>{}</option>", Html(" selected" * (n == prices.gpus)), n) for n in SERVERS)
    return Html(_FORM).format(
        cards=m.join(options, ""),
        context=length(min(TYPICAL, next(iter(known["models"].values()))["longest"] or TYPICAL)),
        currency=prices.currency,
        price=f"{economics.server_cost(prices) / prices.gpus:.2f}".removesuffix(".00"),
        utilization=f"{100 * prices.utilization:g}",
        api=f"{prices.api.output_price:g}" if prices.api else "",
        predicted=m.badge("predicted"),
        data=Html(json.dumps(known, separators=(",", ":")).replace("<", "\\u003c")),
    )


def basis(prices: Prices) -> Html:
    text = (
        "Sessions follow the rules of vLLM {} on the {}, with its defaults, such as prefix caching. The chapter on "
        "capacity takes each experiment’s settings instead. The speed is for short requests: {:,} tokens in "
        "and {:,} out, {:,} at once on each copy. Long sessions run slower, so give your own speed if you have one. "
        "The prices start as those of the prices file{}."
    )
    example = ", where the API’s is a made-up example" * bool(prices.api and prices.api.example)
    load = LOAD.input_len, LOAD.output_len, LOAD.concurrency
    return m.box(
        "What this rests on", [m.paragraph(text, version_text(DEFAULT), cards.find(CARD).title, *load, example)]
    )
