"""The sums behind other people's figures. results/published/claims.csv names one of `CHECKS` and gives its inputs."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from inferbook.sizing import answer, capacity, cards, cost, finetune, models, pool, room, rules
from inferbook.sizing.models import Model
from inferbook.sizing.serving import DEFAULT, Serving, parse_version
from inferbook.sizing.validation import CARD


class Given:
    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = values

    def __getitem__(self, name: str) -> float:
        return float(self.values[name])

    @property
    def model(self) -> Model:
        return models.find(self.values["model"])

    @property
    def context(self) -> int:
        return int(self["context"])

    @property
    def serving(self) -> Serving:
        v = self.values
        return Serving(
            tp=int(v.get("tp", 1)),
            kv_dtype=v.get("kv_dtype", "auto"),
            state_dtype=v.get("state_dtype", "auto"),
            prefix_caching=bool(self["prefix_caching"]) if "prefix_caching" in v else None,
            mtp_tokens=int(v.get("mtp_tokens", 0)),
            max_num_batched_tokens=int(v.get("max_num_batched_tokens", 0)) or None,
            version=parse_version(v["version"]) if "version" in v else DEFAULT,
        )

    def but(self, **changes: str) -> "Given":
        return Given({**self.values, **changes})


def _session_gib(g: Given) -> float:
    return capacity.footprint(g.model, g.serving, g.context).gib


def _sessions(g: Given) -> float:
    """In a stated pool, or in the one that a logged count of tokens implies."""
    if "tokens" not in g.values:
        return capacity.sessions(g.model, g.serving, g.context, g["pool_gib"])
    pool_gib = g["tokens"] / g["stated_at"] * _session_gib(g.but(context=g.values["stated_at"]))
    return capacity.sessions(g.model, g.serving, g.context, pool_gib)


def _card_sessions(g: Given, tp: int | None = None) -> float:
    stated = "weights_gib" in g.values
    weights = (
        pool.Weights(g["weights_gib"], 0, "given")
        if stated
        else pool.weights(g.model, pool.parse_format(g.values["weights"]))
    )
    return answer.from_card(
        g.model, replace(g.serving, tp=tp or g.serving.tp), g.context, cards.find(CARD), weights
    ).sessions()


def _kb_per_token(g: Given) -> float:
    return _session_gib(g) * 2**20 * (1 if "per_card" in g.values else g.serving.tp) / g.context


def _per_token_ratio(g: Given) -> float:
    other = g.but(model=g.values["other"], kv_dtype=g.values.get("other_kv_dtype", g.serving.kv_dtype))
    return _kb_per_token(g) / _kb_per_token(other)


CHECKS: dict[str, Callable[[Given], float]] = {
    "ratio": lambda g: g["a"] / g["b"],
    "percent": lambda g: 100 * g["a"] / g["b"],
    "cost": lambda g: cost.cost_per_million_tokens(g["monthly"], g["tok_s"], float(g.values.get("utilization", 1))),
    "sessions": lambda g: int(_sessions(g)),
    "tokens": lambda g: _sessions(g) * g.context,
    "session_gib": _session_gib,
    "kb_per_token": _kb_per_token,
    "per_token_ratio": _per_token_ratio,
    "card_sessions": _card_sessions,
    "second_card": lambda g: _card_sessions(g, tp=2) / _card_sessions(g, tp=1),
    "budget_gib": lambda _: rules.card_budget_gib(cards.find(CARD)),
    "conversation_gib": lambda g: rules.conversation_gib(g.model, g.serving, g.context),
    "rule": lambda g: rules.users_per_card_rule(g.model, g.serving, g.context, cards.find(CARD), g["weights_gib"]),
    "wall_kw": lambda g: room.wall_kw(int(g["gpus"]), g["card_w"]),
    "airflow_cfm": lambda g: room.airflow_cfm(g["kw"]),
    "optimizer_gb": lambda g: max(need.host_gb for need in finetune.needs(g["billions"] * 1e9, int(g["gpus"]))),
}
