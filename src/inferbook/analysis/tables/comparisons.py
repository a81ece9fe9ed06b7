"""Ratios between rows of the summary, with our own confidence intervals."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import Any

import pandas as pd

from inferbook.analysis import intervals, labels
from inferbook.analysis.results import Results

CHOICES = ("model", "quantization", "parallelism", "speculative")


def ratios(results: Results, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return rows of the summary with their `ratio` to the same metric and workload of the deployment in `base`.

    `ratio_low` and `ratio_high` are Welch's 95% interval, and NA unless both sides have several repeats. Rows whose
    base has no such figure are left out.
    """
    repeats = defaultdict(list)
    wanted = set(pairs["metric"])
    for one in results.observations:
        for metric in wanted & one.values.keys():
            repeats[one.deployment, one.workload, metric].append(one.values[metric])
    found = []
    for deployment, base, workload, metric in pairs[["deployment", "base", "workload", "metric"]].to_numpy():
        ours, theirs = repeats[deployment, workload, metric], repeats[base, workload, metric]
        ratio = intervals.ratio(ours, theirs) if any(ours) and any(theirs) else intervals.Ratio(math.nan)
        found.append((ratio.value, ratio.low, ratio.high))
    columns = pd.DataFrame(found, index=pairs.index, columns=["ratio", "ratio_low", "ratio_high"], dtype="float64")
    return pd.concat([pairs, columns], axis="columns").dropna(subset="ratio")


def leaders(results: Results, candidates: pd.DataFrame, per_model: bool = False) -> pd.DataFrame:
    """Return the rows of the summary with the highest mean, one for each workload and kind of evidence, highest first.

    With `per_model`, each model has leaders of its own. A deployment that is not `rankable` never leads. For a measured
    leader, `certainty` says in a sentence whether it is really ahead of the next on the same machine.
    """
    contest = ["workload", "evidence", "model"] if per_model else ["workload", "evidence"]
    ranked = candidates.query("rankable and family").dropna(subset="mean")
    ranked = ranked.sort_values("mean", ascending=False, kind="stable")
    first = ranked.drop_duplicates(contest)
    rest = ranked.drop(first.index)
    certainties = [_certainty(results, first.loc[[index]], rest, contest) for index in first.index]
    return first.assign(certainty=pd.array(certainties, dtype="str"))


def _certainty(results: Results, leader: pd.DataFrame, rest: pd.DataFrame, contest: list[str]) -> str:
    if leader["evidence"].item() != "measured":
        return ""
    rivals = rest.merge(leader[["source", *contest]].dropna())
    if rivals.empty:
        return ""
    rival = rivals.iloc[0]
    name = f"the runner-up, {rival['title']} ({rival['label']})"
    low = ratios(results, leader.assign(base=rival["deployment"]))["ratio_low"].item()
    if math.isnan(low):
        return f"One run cannot show that it is ahead of {name}."
    if low <= 1:
        return f"Its lead is within noise of {name}."
    if leader["restarts"].item() and rival["restarts"]:
        return f"It is ahead of {name}, by more than noise."
    return f"It led {name}, on one server start each; restarts may change that."


def with_metrics(results: Results, rows: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """Return rows of the summary with a column for each of these metrics of the same deployment and workload."""
    keys = ["deployment", "workload"]
    figures = results.summary[results.summary["metric"].isin(metrics)].drop_duplicates([*keys, "metric"], keep="last")
    beside = figures.pivot(index=keys, columns="metric", values="mean").reindex(columns=list(metrics))
    return rows.merge(beside.astype("float64").reset_index(), how="left", on=keys)


def effects(changes: pd.DataFrame) -> pd.DataFrame:
    """Return the `ratios` of the pairs of `one_change`, summed up in a row for each `change` and source.

    Each workload becomes a column of median ratios. Where it has several pairs, NAME_low and NAME_high are their range.
    """
    rows = []
    for (change, evidence, source), some in changes.groupby(["change", "evidence", "source"]):
        row = {"change": change, "evidence": evidence, "source": source}
        if evidence == "published":  # the page of one measured deployment would not stand for all pairs
            inferred = (name for names in some["inferred"].dropna() for name in names.split(", ") if name)
            row |= {"link": some["link"].iloc[0], "inferred": ", ".join(dict.fromkeys(inferred))}
        for workload, found in some.groupby("workload")["ratio"]:
            row[str(workload)] = found.median()
            if len(found) > 1:
                row |= {f"{workload}_low": found.min(), f"{workload}_high": found.max()}
        rows.append(row)
    return pd.DataFrame(rows)


def one_change(results: Results, choices: Sequence[str] = CHOICES) -> pd.DataFrame:
    """Return the pairs of deployments from one source that differ in one `choice` alone: `deployment` and its `base`.

    The base is the dense model, BF16, one GPU (or TP2, among layouts of two GPUs), or no speculative decoding. `change`
    says it in words, made of `new_name` and `base_name`. Only deployments that may win a ranking, and whose settings
    are stated, take part.
    """
    usable = results.deployments.query("family and rankable and variant.isna()")
    # A source that names no speculative decoding for a figure is read as having used none.
    usable = usable.dropna(subset=["quantization", "parallelism"]).fillna({"speculative": "none"}).reset_index()
    pairs = [pair for choice in choices for pair in _pairs(usable, choice)]
    return pd.DataFrame(pairs, columns=["choice", "change", "new_name", "base_name", "deployment", "base"], dtype="str")


def _pairs(deployments: pd.DataFrame, choice: str) -> Iterator[tuple[str, ...]]:
    alike = ["source", "power_cap_w", *(other for other in CHOICES if other != choice)]
    records = deployments.to_dict("index")
    for _, group in deployments.groupby(alike, dropna=False, sort=False):
        for base, other in permutations((records[at] for at in group.index), 2):
            if base[choice] != other[choice] and _is_base(choice, base, other):
                new_name, base_name = _name(choice, other), _name(choice, base)
                change = f"{new_name} against {base_name}"
                yield choice, change, new_name, base_name, other["deployment"], base["deployment"]


def _is_base(choice: str, base: Mapping[Any, Any], other: Mapping[Any, Any]) -> bool:
    if choice == "model":
        return (base["architecture"], other["architecture"]) == ("dense", "moe")
    if choice == "parallelism":
        return bool(base[choice] == "1gpu" or (base[choice] == "tp2" and other["gpus"] == 2))
    return base[choice] in ("bf16", "none")


def _name(choice: str, deployment: Mapping[Any, Any]) -> str:
    if choice == "model":
        return str(deployment["title"])
    if choice == "parallelism":
        return str(labels.parallelism(deployment["parallelism"], 1))
    if choice == "speculative":
        return labels.speculative(deployment["speculative"]) or "no speculative decoding"
    return str(deployment["quantization"]).upper()


def speculative_baselines(results: Results) -> pd.DataFrame:
    """Return each measured `deployment` with speculative decoding, and as `base` the most similar one without it."""
    baselines = {
        (experiment.name, configuration.name): baseline.name
        for experiment in results.experiments
        for configuration in experiment.configurations
        if (baseline := experiment.baseline(configuration))
    }
    same_machine = ["source", "power_cap_w", "experiment"]
    measured = results.deployments.query("evidence == 'measured'").reset_index()
    names = [baselines.get(key) for key in zip(measured["experiment"], measured["configuration"], strict=True)]
    drafting = measured.assign(configuration=pd.array(names, dtype="str")).dropna(subset="configuration")
    pairs = drafting.merge(measured.rename(columns={"deployment": "base"}), on=[*same_machine, "configuration"])
    return pairs[["deployment", "base"]]
