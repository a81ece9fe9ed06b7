"""What a server says about itself: its Prometheus metrics and its KV capacity."""

import re
from typing import TypedDict

from prometheus_client.parser import text_string_to_metric_families

from inferbook.store.records import Capacity

_WORK = ("vllm:prompt_tokens_total", "vllm:generation_tokens_total", "vllm:kv_cache_usage_perc")


class Sample(TypedDict):
    name: str
    labels: dict[str, str]
    value: float


def parse(text: str) -> list[Sample]:
    """vLLM's own samples. Histogram buckets go: the per-request table is finer."""
    return [
        Sample(name=s.name, labels={k: v for k, v in s.labels.items() if k != "model_name"}, value=s.value)
        for family in text_string_to_metric_families(text)
        for s in family.samples
        if s.name.startswith("vllm:") and not s.name.endswith(("_bucket", "_created"))
    ]


def as_table(samples: list[Sample]) -> dict[str, float]:
    """The samples under their names in Prometheus's notation."""

    def labels(sample: Sample) -> str:
        return ",".join(f'{name}="{value}"' for name, value in sorted(sample["labels"].items()))

    return {f"{s['name']}{{{labels(s)}}}": s["value"] for s in samples if not s["name"].endswith("_info")}


def work_done(samples: list[Sample]) -> list[float]:
    return [sample["value"] for sample in samples if sample["name"] in _WORK]


def capacity(samples: list[Sample], log: str) -> Capacity:
    """The smallest engine's cache. The metrics come first: from vLLM 0.34 the log's early figures are provisional."""
    engines = [sample["labels"] for sample in samples if sample["name"] == "vllm:cache_config_info"]

    def figure(pattern: str, label: str = "") -> float | None:
        stated = [float(e[label]) for e in engines if re.fullmatch(r"[\d.]+", e.get(label, ""))]
        logged = [float(text.replace(",", "")) for text in re.findall(pattern, log)]
        return min(stated or logged, default=None)

    tokens = figure(r"KV cache size: ([\d,]+) tokens", "kv_cache_size_tokens")
    return Capacity(
        tokens=None if tokens is None else int(tokens),
        max_concurrency=figure(r"tokens per request: ([\d.]+)x", "kv_cache_max_concurrency"),
        pool_gib=figure(r"Available KV cache memory: (-?[\d.]+) GiB"),
        weights_gib=figure(r"Model loading took ([\d.]+) GiB"),
    )
