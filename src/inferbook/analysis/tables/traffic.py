"""Real traffic: what only a run's own records tell, and what a trace asks of a server."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from inferbook.analysis import traffic, verdict
from inferbook.analysis.results import Results
from inferbook.spec.layout import Layout
from inferbook.spec.traffic import Goodput
from inferbook.store.observation import StoredRun

_KEY = ["deployment", "workload"]
_MOST_BINS = 60


def summary(results: Results) -> pd.DataFrame:
    """Return the measured rows of `Results.summary`, with rows for these further metrics.

    - `user_tok_s`: the output speed of the median request, from its first token on.
    - `transferred_fraction`: of the prompt tokens, those whose KV cache came from a prefill server.
    - `too_long_requests`: the requests of a trace that did not fit the context, and were not sent.
    - `cold_ttft_s`, `warm_ttft_s`: the TTFT of a resent prompt, the first and the second time.
    - `long_ttft_ms`: the TTFT of a long prompt that arrives among other requests. `before_tok_s` and `during_tok_s` are
      the speed of each of those before it and until its first token, and `longest_itl_ms` is their longest pause.

    There are two further columns: the number of `prefill_servers`, and a `name` that tells the deployments apart.
    """
    runs = [
        replace(one, values={**one.values, **_further_metrics(one.stored)})
        for one in results.observations
        if one.stored and one.workload
    ]
    table = replace(results, observations=runs).summary if runs else results.summary.iloc[:0]
    prefill_servers = {layout: Layout.parse(layout).prefill for layout in table["parallelism"].dropna().unique()}
    return table.assign(name=_names(table), prefill_servers=table["parallelism"].map(prefill_servers).astype("Int64"))


def _further_metrics(stored: StoredRun) -> dict[str, float]:
    run = stored.run
    kind, counters = run.identity.workload.kind, run.counters
    values: dict[str, float] = {}
    if run.summary and run.summary.tpot_ms.p50:
        values["user_tok_s"] = 1000 / run.summary.tpot_ms.p50
    if counters and counters.input_tokens:
        values["transferred_fraction"] = (counters.transferred_tokens or 0) / counters.input_tokens
    if kind == "trace" and run.offered:
        values["too_long_requests"] = run.offered.too_long
    if kind == "resent" and verdict.status(run) == "ok":
        for metric, request in zip(("cold_ttft_s", "warm_ttft_s"), stored.store.requests(run), strict=False):
            if request.ttft_ms:
                values[metric] = request.ttft_ms / 1000
    if kind == "intruder" and run.summary:
        felt = traffic.interruption(stored.store.requests(run))
        if felt:
            values["long_ttft_ms"] = felt.ttft_ms
            values["before_tok_s"] = felt.before_tok_s
            values["during_tok_s"] = felt.during_tok_s
            values["longest_itl_ms"] = felt.longest_gap_ms
    return values


def _names(table: pd.DataFrame) -> "pd.Series[str]":
    """The model and the configuration, and the machine if there are several."""
    own_cap = ", at " + table["power_cap_w"].astype("str") + " W"
    machines = table["source"] + own_cap.mask(table["capped"]).fillna("")
    names = table["title"] + ", " + table["label"]
    return names + " (" + machines + ")" if machines.nunique() > 1 else names


def replays(results: Results) -> pd.DataFrame:
    """Return the rows of `summary` for conversations, chat files, traces and the plain loads that they are set against.

    Over all repeats, `completed` of the `sent` requests completed. `too_long` are the requests of a trace that did not
    fit the context.
    """
    table = summary(results).query("workload_kind in ['conversations', 'chat', 'trace', 'poisson', 'random']")
    means = table.pivot_table(index=_KEY, columns="metric", values="mean")
    counts = means.reindex(columns=["completed_requests", "too_long_requests"]).fillna(0)
    table = table.join(counts.set_axis(["completed", "too_long"], axis="columns"), on=_KEY)
    return table.assign(completed=table["completed"] * table["repeats"], sent=table["requests"] * table["repeats"])


def searches(results: Results) -> pd.DataFrame:
    """Return a row for each goodput search of each deployment, with its `name` and the columns of the summary.

    `goodput_req_s` is the highest rate that met the SLO, `missed_req_s` the lowest above it that missed, and
    `peak_req_s` that of the closed loop. Each is in requests a second, with its 95% interval in NAME_low and NAME_high.
    Each is NA unless every repeat has it: leaving out a repeat that found no rate would flatter the rest. `outcome` is
    "limit found", "every rate met the SLO", "no rate met the SLO" or "search cut short". `mean_output_tokens` is the
    length of an output at the goodput.
    """
    rows = summary(results).query("workload_kind == 'goodput'")
    table = rows.drop_duplicates(_KEY).drop(columns=["metric", "mean", "low", "high", "count"])
    for metric in ("goodput_req_s", "missed_req_s", "peak_req_s"):
        rates = rows[(rows["metric"] == metric) & (rows["count"] == rows["repeats"])]
        names = {"mean": metric, "low": f"{metric}_low", "high": f"{metric}_high"}
        table = table.merge(rates[[*_KEY, *names]].rename(columns=names), how="left", on=_KEY)
    lengths = rows[rows["metric"] == "mean_output_tokens"].rename(columns={"mean": "mean_output_tokens"})
    table = table.merge(lengths[[*_KEY, "mean_output_tokens"]], how="left", on=_KEY)
    outcome = pd.Series("limit found", index=table.index, dtype="str")
    outcome = outcome.mask(table["missed_req_s"].isna(), "every rate met the SLO")
    outcome = outcome.mask(table["goodput_req_s"].isna(), "no rate met the SLO")
    return table.assign(outcome=outcome.mask(table["peak_req_s"].isna(), "search cut short"))


def attainment(results: Results) -> pd.DataFrame:
    """Return the summary's `slo_attainment` for each deployment and each workload with an SLO, other than a search.

    `slo` has the SLO in words, and `met` whether the mean reaches it. A repeat that failed attained nothing.
    """
    slos = {}
    runs = []
    for one in results.observations:
        slo = one.stored.run.identity.workload.slo if one.stored and one.workload else None
        if slo and one.workload_kind != "goodput":
            slos[one.deployment, one.workload] = slo
            runs.append(replace(one, values={"slo_attainment": 0, **one.values}))
    if not runs:
        return results.summary.iloc[:0].assign(name="", slo="", met=False)
    table = summary(replace(results, observations=runs)).query("metric == 'slo_attainment'")
    of_rows = [slos[key] for key in zip(table["deployment"], table["workload"], strict=True)]
    return table.assign(
        low=table["low"].clip(lower=0),
        high=table["high"].clip(upper=1),
        slo=[str(slo) for slo in of_rows],
        met=[slo.is_met(mean) for slo, mean in zip(of_rows, table["mean"], strict=True)],
    )


def probes(results: Results) -> pd.DataFrame:
    """Return a row for each arrival `rate`, in requests a second, that a goodput search tried.

    Of its `requests`, `met` met the SLO. `required` is the fraction that had to. `deployment`, `workload` and `repeat`
    name the run.
    """
    rows = []
    for one in results.observations:
        if not one.stored or not one.workload or not one.stored.run.offered:
            continue
        workload = one.stored.run.identity.workload
        if isinstance(workload, Goodput):
            run = {"deployment": one.deployment, "workload": one.workload, "repeat": one.repeat}
            for probe in one.stored.run.offered.probes:
                rows.append({**run, **probe.model_dump(), "required": workload.attainment})
    numbers = {"repeat": "int64", "rate": "float64", "requests": "int64", "met": "int64", "required": "float64"}
    return pd.DataFrame(rows, columns=[*_KEY, *numbers]).astype(dict.fromkeys(_KEY, "str") | numbers)


def timelines(results: Results) -> pd.DataFrame:
    """Return a row for each sample of the server's metrics in the first repeat of each `deployment` and `workload`.

    Only conversations, chat files and traces have samples. At `time_s`, so many requests were `running` and `waiting`,
    and `kv_fraction` of the KV cache was in use. `prefill_tok_s` (without cache hits) and `decode_tok_s` are means over
    the one of at most 60 equal parts of the run in which the sample lies.
    """
    first_runs: dict[tuple[str, str], str] = {}
    for one in results.observations:
        if one.stored and one.workload and one.workload_kind in ("conversations", "chat", "trace"):
            first_runs.setdefault((one.deployment, one.workload), one.stored.run.id)
    parts = []
    for (deployment, workload), run_id in first_runs.items():
        samples = results.timeline(run_id)
        if len(samples) > 1 and samples["time_s"].iloc[-1] > 0:
            parts.append(_with_throughput(samples).assign(deployment=deployment, workload=workload))
    numbers = ["time_s", "prefill_tok_s", "decode_tok_s", "running", "waiting", "kv_fraction"]
    dtypes = dict.fromkeys(_KEY, "str") | dict.fromkeys(numbers, "float64")
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    return table.reindex(columns=list(dtypes)).astype(dtypes)


def _with_throughput(samples: pd.DataFrame) -> pd.DataFrame:
    times = samples["time_s"].clip(lower=0).to_numpy()
    edges = np.linspace(0, times[-1], min(_MOST_BINS, max(2, len(samples) // 3)) + 1)
    bins = np.digitize(times, edges[1:-1])
    # Cache hits are counted when a prompt starts and its tokens when it ends, so their difference can dip.
    prefilled = (samples["input_tokens"] - samples["cached_tokens"]).cummax()
    return samples.rename(columns={"kv_share": "kv_fraction"}).assign(
        time_s=times,
        prefill_tok_s=_slopes(edges, times, prefilled)[bins],
        decode_tok_s=_slopes(edges, times, samples["output_tokens"].cummax())[bins],
    )


def _slopes(edges: NDArray[np.float64], times: ArrayLike, counts: "pd.Series[int]") -> NDArray[np.float64]:
    return np.diff(np.interp(edges, np.asarray(times), counts.to_numpy())) / np.diff(edges)


def demand(results: Results) -> pd.DataFrame:
    """Return what each trace asks of a server: a row for each `workload`, from the trace's file alone.

    It has so many `requests` in so many `seconds`, and `busiest_minute` of them in one minute. `input_tok_s` and
    `output_tok_s` are its tokens over the time until its last arrival.
    """
    rows = []
    for experiment in results.experiments:
        for name, arrivals in experiment.traces.items():
            seconds = max(1, arrivals[-1].time_s)
            each_minute = Counter(arrival.time_s // 60 for arrival in arrivals)
            input_tokens = sum(arrival.input_len for arrival in arrivals)
            output_tokens = sum(arrival.output_len for arrival in arrivals)
            rates = input_tokens / seconds, output_tokens / seconds
            rows.append((name, len(arrivals), seconds, max(each_minute.values()), *rates))
    columns = ["workload", "requests", "seconds", "busiest_minute", "input_tok_s", "output_tok_s"]
    return pd.DataFrame(rows, columns=columns)
