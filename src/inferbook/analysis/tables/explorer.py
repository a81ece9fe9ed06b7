"""The whole results table with a column for each metric, as the report's explorer plots it."""

import math

import pandas as pd

from inferbook.analysis import labels
from inferbook.analysis.metrics import METRICS
from inferbook.analysis.results import Results
from inferbook.analysis.tables import benchmarks
from inferbook.sizing import cards
from inferbook.spec.workload import PREFILL

_STATISTICS = {"": "median", "_mean": "mean", "_p90": "90th percentile", "_p99": "99th percentile"}
_STATISTICS |= {"_unstated": "source does not say if mean or median"}
_TITLES = {
    "Throughput": {
        "tok_s_per_gpu": "Throughput per GPU (output tok/s)",
        "user_tok_s": "Speed per user (output tok/s)",
        "output_tok_s": "Output throughput (tok/s)",
        "input_tok_s": "Prompt throughput (tok/s)",
        "decode_tok_s": "Decode throughput, without prefill (tok/s)",
        "tok_s": "Throughput: prompt for prefill, else output (tok/s)",
        "steady_tok_s": "Steady-state throughput (tok/s)",
        "goodput_req_s": "Goodput under the SLO (requests/s)",
        "missed_req_s": "Lowest rate that missed the SLO (requests/s)",
        "peak_req_s": "Peak rate without an SLO (requests/s)",
    },
    "Latency": {
        f"{name}_ms{suffix}": f"{name.upper()}, {statistic} (ms)"
        for name in ("ttft", "tpot", "itl")
        for suffix, statistic in _STATISTICS.items()
    }
    | {"slo_attainment": "Requests within the SLO (fraction)"},
    "Accuracy": {
        "accuracy": "Accuracy (fraction correct)",
        "base_accuracy": "Accuracy of the baseline (fraction correct)",
        "top1_agreement": "Same top token as the baseline (fraction)",
        "kl_nats": "KL divergence from the baseline (nats)",
        "kl_top20_nats": "KL divergence over the top 20 tokens (nats)",
        "truncated_fraction": "Answers cut off by max_tokens (fraction)",
        "empty_fraction": "Empty answers (fraction)",
        "mean_reasoning_tokens": "Mean reasoning length (tokens)",
    },
    "Ratios to a baseline": {
        "throughput_ratio": "Throughput (× the baseline's)",
        "ttft_ratio": "TTFT (× the baseline's)",
        "energy_ratio": "Energy per token (× the baseline's)",
        "perplexity_ratio": "Perplexity (× the baseline's)",
        "slowdown_fraction": "Throughput lost (fraction)",
    },
    "Memory": {
        "kv_tokens": "KV cache capacity (tokens)",
        "kv_cache_gib": "KV cache memory per GPU (GiB)",
        "weights_gib": "Memory of the weights per GPU (GiB)",
        "max_concurrency": "Full-context requests that fit in a replica",
    },
    "Power and cost": {
        "power_w": "GPU power (W)",
        "idle_power_w": "Idle GPU power (W)",
        "j_per_token": "Energy per token (J)",
        "tok_s_per_w": "Throughput per watt drawn (tok/s per W)",
        "tok_s_per_rated_w": "Throughput per watt of the cap (tok/s per W)",
        "peak_temperature_c": "Peak GPU temperature (°C)",
        "monthly_cost": "Cost of the server (US$ per month)",
        "cost_per_million_tokens": "Cost (US$ per 1M tokens)",
    },
    "Other metrics": {
        "acceptance_length": "Tokens gained per speculative draft",
        "acceptance_rate": "Draft tokens accepted (fraction)",
        "cached_fraction": "Prompt tokens from the prefix cache (fraction)",
        "failed_fraction": "Failed requests (fraction)",
        "completed_requests": "Completed requests",
        "mean_input_tokens": "Mean prompt length (tokens)",
        "mean_output_tokens": "Mean output length (tokens)",
        "duration_s": "Duration of the run (s)",
        "startup_s": "Start-up time of the server (s)",
    },
    "Settings": {
        "concurrency": "Concurrency (requests in flight)",
        "rate": "Arrival rate (requests/s)",
        "input_len": "Prompt length (tokens)",
        "output_len": "Output length (tokens)",
        "gpus": "Number of GPUs",
        "power_cap_w": "Power cap (W)",
        "draft_tokens": "Tokens per speculative draft",
    },
}
_DESCRIPTION = [
    *("evidence", "source", "link", "section", "dataset", "model", "title", "label", "checkpoint", "quantization"),
    *("parallelism", "speculative", "kv_dtype", "context", "engine", "engine_version", "gpu", "workload"),
    *("workload_kind", "requests", "repeats", "baseline", "approximate", "random_weights", "inferred", "problems"),
    *("note", *_TITLES["Settings"]),
]


def points(results: Results) -> pd.DataFrame:
    """Return a row for each measured workload, imported run and published line, with a column for each metric.

    Measured metrics are means over the `repeats`. `tok_s_per_gpu` and `user_tok_s` are as in `benchmarks.runs`, and NA
    for prefill. `origin` is measured, imported or published. `gpu_title` and `engine_title` are for readers.
    """
    summary = results.summary_by_series
    means = summary.pivot(columns="metric", values="mean").reindex(columns=list(METRICS))
    table = summary.loc[~summary.index.duplicated(), _DESCRIPTION].join(means)
    # A run that fits several experiments is in the summary once for each.
    repeated = table.duplicated(["source", "link", *_TITLES["Settings"], *METRICS])
    table = table[~repeated | (table["evidence"] != "measured")]
    speeds = benchmarks.with_speeds(table[[*METRICS, "concurrency", "gpus"]].copy())
    decodes = (table["workload"] != PREFILL) & (table["output_len"].fillna(0) != 1)
    table["tok_s_per_gpu"] = speeds["tok_s_per_gpu"].where(decodes & (table["gpus"].fillna(0) > 0))
    table["user_tok_s"] = table["user_tok_s"].fillna(speeds["user_tok_s"].where(decodes))

    gpu_titles = {name: card.short_title for name, card in cards.known().items()}
    table["gpu_title"] = table["gpu"].replace(gpu_titles).mask(table["gpus"].fillna(1) == 0, "CPU only")
    table["engine_title"] = table["engine"].map(labels.engine, na_action="ignore")
    table["origin"] = table["evidence"].mask(table["dataset"] == "imports", "imported")
    unused = [name for name in METRICS if table[name].isna().all()]
    return table.drop(columns=unused).reset_index(drop=True)


def axes(table: pd.DataFrame) -> dict[str, dict[str, str]]:
    """Return the title, with its unit, of each metric and setting that some row of `points` has, by topic."""
    titled = {name for titles in _TITLES.values() for name in titles}
    further = {name: f"{metric.meaning} ({name})" for name, metric in METRICS.items() if name not in titled}
    topics = _TITLES | {"Other metrics": _TITLES["Other metrics"] | further}
    present = set(table.columns[table.notna().any()])
    found = {topic: {name: titles[name] for name in titles if name in present} for topic, titles in topics.items()}
    return {topic: titles for topic, titles in found.items() if titles}


def ranges(table: pd.DataFrame) -> pd.DataFrame:
    """Return the `count`, `min`, `max` and `sum` of each metric in `points`, for each kind of `evidence`.

    The sum means nothing, but it changes whenever a figure does, and so lets nbval notice.
    """
    titles = {name: title for topic, some in axes(table).items() if topic != "Settings" for name, title in some.items()}
    figures = table.melt("evidence", list(titles), "metric").dropna()
    found = figures.groupby(["metric", "evidence"], sort=False)["value"].agg(["count", "min", "max", math.fsum])
    found = found.rename(columns={"fsum": "sum"}).reset_index()
    return found.assign(title=found["metric"].map(titles))
