"""A decision in sentences, which the command and the memo share."""

from collections.abc import Iterator

from inferbook.analysis.decision.options import Assessed, Decision
from inferbook.analysis.decision.servers import MOST_HEADROOM
from inferbook.sizing import cards
from inferbook.spec.decision import Api, Purchase
from inferbook.texts import money

_VERBS = {"purchase": "Buy", "rental": "Rent", "api": "Use the"}
_NOUNS = {"purchase": "purchased server", "rental": "rented server", "api": "API"}


def _named(option: Assessed) -> str:
    """An option as it follows "the" in a sentence. Its name alone, such as "api", would not read as a noun."""
    noun = _NOUNS[option.kind]
    return noun if option.name.lower() == noun.lower() else f"{noun} ({option.name})"


def hardware(option: Assessed) -> str:
    """Return what an option is: its number and kind of GPUs, or an API."""
    offer = option.offer
    return "hosted API" if isinstance(offer, Api) else f"{offer.gpus} × {cards.find(offer.gpu).title}"


def multiple(headroom: float) -> str:
    """Return a headroom in words."""
    if headroom >= MOST_HEADROOM:
        return f"at least {MOST_HEADROOM}×"
    return f"{headroom:.2g}×" if headroom else "none"


def payback(option: Assessed, decision: Decision) -> str:
    """Return a purchase's payback time in words, and "-" where there is none to give."""
    if option.kind != "purchase" or not decision.api or not option.meets_slo:
        return "-"
    return f"{option.payback_months:,.1f} months" if option.payback_months else "never"


def slo_verdict(option: Assessed) -> str:
    """Return whether an option meets the SLOs, in a word or two."""
    if not option.meets_slo:
        return "no"
    return "assumed" if option.kind == "api" else "yes"


def requests(count: float) -> str:
    """Return a monthly number of requests to three digits."""
    return f"{float(f'{count / 1e6:.3g}'):,g} million" if count >= 1e6 else f"{float(f'{count:.3g}'):,g}"


def demand(decision: Decision) -> str:
    """Return the traffic that the decision is about, in one sentence."""
    loads = [
        f"{name} ({load.users:,.0f} users)" if load.users else name for name, load in decision.question.traffic.items()
    ]
    return (
        f"The traffic to serve is {requests(decision.requests_per_month)} requests a month, for {' and '.join(loads)}."
    )


def recommendation(decision: Decision) -> str:
    """Return the answer in a few sentences."""
    best, second, nearest = decision.recommended, decision.runner_up, decision.nearest_miss
    if not best:
        assert nearest
        return f"No option meets every SLO; the nearest miss is {nearest.name} ({hardware(nearest)}): {nearest.miss}."
    currency = decision.question.currency
    price = f" for {money(best.offer.purchase, currency)}" if isinstance(best.offer, Purchase) else ""
    sentences = [f"{_VERBS[best.kind]} {hardware(best)} ({best.name}){price}."]
    if best.sizing:
        model = best.sizing.setup.deployment.model.title
        sentences.append(f"Serving {model}, it is predicted to meet every latency target (SLO).")
    else:
        sentences.append("It is assumed to meet every latency target (SLO).")
    if not second and len(decision.options) > 1:
        sentences.append("No other option does.")

    cost = f"It costs {money(best.monthly_cost, currency)} a month"
    if best.kind == "purchase":
        cost += " including depreciation"
    if second and second.monthly_cost > best.monthly_cost:
        cost += f", which is {money(second.monthly_cost - best.monthly_cost, currency)} less than the {_named(second)}"
    elif second:
        cost += f", the same as the {_named(second)}"
    sentences.append(f"{cost}.")
    if best.payback_months and decision.api:
        sentences.append(f"Compared with the {_named(decision.api)}, it pays for itself in {payback(best, decision)}.")
    return " ".join(sentences)


def caution(decision: Decision) -> str:
    """Return what a reader of the recommendation alone must know about a recommended server, or an empty string."""
    best = decision.recommended
    if not (best and best.sizing):
        return ""
    if best.sizing.met_if_slower:
        return "Its speed was not measured, but it meets the SLOs even at the slow end of the predicted range."
    return "Its speed was not measured, and it misses an SLO at the slow end of the predicted range."


def next_step(decision: Decision) -> str:
    """Return how to confirm the decision."""
    option = decision.to_confirm
    if not option:
        return ""
    when = "Before you commit" if option is decision.recommended else "To check this"
    return (
        f"{when}, measure it on a rented server with {hardware(option)}: `inferbook decide FILE --write "
        "confirm.yml` writes a load test, and `inferbook run confirm.yml` runs it. If it passes, "
        "`inferbook export compose confirm.yml` writes a Docker Compose file for production."
    )


def what_would_change_it(decision: Decision) -> list[tuple[str, str]]:
    """Return each thing that could overturn the recommendation, as a short lead and its sentences."""
    found = {
        "Traffic volume.": _volume(decision),
        "Growth.": _growth(decision),
        "Prediction error.": _interval(decision),
        "Price.": _price(decision),
    }
    sentences = {lead: " ".join(parts) for lead, parts in found.items()}
    return [(lead, text) for lead, text in sentences.items() if text]


def _volume(decision: Decision) -> Iterator[str]:
    best, api = decision.recommended, decision.api
    if not (best and api):
        return
    server = best if best.sizing else decision.cheapest(lambda option: bool(option.sizing) and option.meets_slo)
    if not (server and server.sizing and server.break_even):
        return
    volume = f"{requests(server.break_even * decision.requests_per_month)} requests a month"
    stated = f"the stated {requests(decision.requests_per_month)}"
    part = f"{server.break_even:.0%} of {stated}" if server.break_even < 1 else f"{server.break_even:,.1f}× {stated}"
    if server is best:
        yield f"Below {volume} ({part}), the {_named(api)} is cheaper."
        if not api.meets_slo:
            yield f"But {api.miss}."
        return
    yield f"Above {volume} ({part}), the {_named(server)} is cheaper."
    if server.sizing.headroom < min(server.break_even, MOST_HEADROOM):
        yield f"But it meets the SLOs only up to {multiple(server.sizing.headroom)} the stated traffic."


def _growth(decision: Decision) -> Iterator[str]:
    best, nearest = decision.recommended, decision.nearest_miss
    if best and best.sizing:
        most = best.sizing.headroom
        yield f"The {_named(best)} meets the SLOs up to {multiple(most)} the stated traffic."
        larger = decision.cheapest(lambda option: option.sizing is not None and option.sizing.headroom > 1.15 * most)
        if larger and larger.sizing:
            yield f"The {_named(larger)} meets them up to {multiple(larger.sizing.headroom)} that traffic."
    elif nearest and nearest.sizing and nearest.sizing.headroom:
        yield f"The {_named(nearest)} meets the SLOs up to {nearest.sizing.headroom:.0%} of the stated traffic."
        yield "Add an option with more GPUs, or relax the SLOs."
    elif nearest and nearest.sizing:
        yield f"The {_named(nearest)} misses the SLOs even with a small part of the traffic."
        yield "Relax the SLOs, or add a faster GPU or a smaller model."


def _interval(decision: Decision) -> Iterator[str]:
    if not any(option.sizing for option in decision.options):
        return
    best = decision.recommended
    ends = {"slow": decision.recommended_if_slower, "fast": decision.recommended_if_faster}
    if all(other is best for other in ends.values()):
        yield "The recommendation is the same at the slow and the fast end of the predicted speed's 80% interval."
    for end, other in ends.items():
        if other is best:
            continue
        where = f"At the {end} end of the predicted speed's 80% interval"
        if end == "slow" and best:
            instead = f"the {_named(other)} is the best choice" if other else "so does every other option"
            yield f"{where}, the {_named(best)} misses an SLO, and {instead}."
        elif other:
            yield f"{where}, the {_named(other)} meets the SLOs and is the best choice."
    if any(other is not best for other in ends.values()):
        yield "Measure before you commit."


def _price(decision: Decision) -> Iterator[str]:
    best, second = decision.recommended, decision.runner_up
    if not (best and second):
        return
    saving = 1 - best.monthly_cost / second.monthly_cost
    yield f"The {_named(second)} would have to cost {saving:.0%} less to match the {_named(best)}."
    if isinstance(best.offer, Purchase) and second.kind != "purchase":
        months = best.offer.purchase / (second.monthly_cost - best.running_cost)
        yield f"It is cheaper if you need it for less than {months:,.1f} months, not counting resale value."


def assumptions(decision: Decision) -> list[str]:
    """Return what the figures take for granted."""
    kinds = {option.kind for option in decision.options}
    offers = [option.offer for option in decision.options]
    found = []
    if kinds != {"api"}:
        found.append(
            "Latencies are predicted by a simulation of vLLM's scheduler, with random arrivals and all loads at once. "
            "The server reuses its work on text that a user has already sent (prefix caching)."
        )
        found.append(
            "With several replicas, each conversation is assumed to stay on one of them, which requires your clients "
            "to send a conversation id in the header X-Session-ID."
        )
        found.append(
            "The slow end of the predicted range is not a worst case: about one published benchmark in ten is slower."
        )
        found.append("Server costs include staff time and spare hardware only if your prices do.")
    if "api" in kinds:
        found.append(
            "An API's latency, rate limits and accuracy are not predicted, and its model is assumed to be good enough."
        )
    if any(load.cached_len for load in decision.question.traffic.values()):
        for option, offer in zip(decision.options, offers, strict=True):
            if isinstance(offer, Api) and offer.cached_input_price is None:
                found.append(f"The {_named(option)} has no cached_input_price, so all input costs the full price.")
            elif isinstance(offer, Api):
                found.append(f"The {_named(option)} is assumed to charge only its cached price for repeated text.")
    return found
