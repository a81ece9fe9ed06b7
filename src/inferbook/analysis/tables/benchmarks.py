"""Other people's benchmarks of the RTX PRO 6000, a row for each run, and comparisons within one source."""

from collections.abc import Sequence

import pandas as pd

from inferbook.analysis import labels
from inferbook.analysis.results import Results
from inferbook.errors import InputError, suggest
from inferbook.sizing import cards

_ABSOLUTE = ["output_tok_s", "decode_tok_s", "power_w", "acceptance_length", "acceptance_rate"]
_STATISTICS = {"": "median", "_mean": "mean", "_unstated": "not stated"}
_LATENCIES = [f"{name}{suffix}" for name in ("ttft_ms", "tpot_ms") for suffix in _STATISTICS]
_MACHINE = ["source", "gpu", "power_cap_w", "engine", "engine_version"]
_SETTINGS = ["model", "quantization", "parallelism", "speculative", "draft_tokens", "variant", "max_num_seqs"]
_LOAD = ["workload_kind", "input_len", "concurrency"]
_KEPT = [
    *("evidence", *_MACHINE, *_SETTINGS, *_LOAD, "title", "checkpoint", "checkpoint_gb", "gpus"),
    *("output_len", "label", "use", "caveats", "inferred", "note", "link"),
]
# What may change along with each choice.
_FOLLOWS = {
    "quantization": ["variant"],
    "parallelism": [],
    "speculative": ["draft_tokens"],
    "input_len": [],
    "engine": ["engine_version"],
}
_OUTPUT_LEN_TOLERANCE = 0.1  # outputs on text end when the model stops, so their mean length varies between runs


def runs(results: Results, models: Sequence[str] | None = None, gpu: str = "rtx-pro-6000") -> pd.DataFrame:
    """Return a row for each published benchmark run on GPUs whose id starts with `gpu`, perhaps only of some `models`.

    `tok_s` is the output throughput, without the time spent on prefill where the source times that apart, and
    `tok_s_per_gpu` its share for each GPU. `user_tok_s` is the decode speed that each user gets: 1 / TPOT, or else the
    decode throughput over the concurrency. `statistic` says whether `ttft_ms` and `tpot_ms` are means or medians.
    `setup`, `hardware` and `load` are for readers. Runs that differ only in their concurrency share a `curve`.
    Lines that hold only ratios, and figures without a stated kind of load, such as the articles', are left out.
    """
    rows = results.summary.query("evidence == 'published' and use != 'ratios'")
    rows = rows[rows["gpu"].str.startswith(gpu) & rows["metric"].isin([*_ABSOLUTE, *_LATENCIES])]
    rows = rows[rows["status"].fillna("ok") == "ok"].dropna(subset=["model", "gpus", "concurrency"])
    rows = rows[rows["workload_kind"].notna() | rows["input_len"].notna()]
    if models is not None:
        rows = rows[rows["model"].isin(models)]
    table = _one_row_each(rows)
    table["curve"] = _numbered(table, [*_MACHINE, *_SETTINGS[:-1], "checkpoint", "workload_kind", "input_len"])
    return _with_words(with_speeds(table)).sort_values(["curve", "concurrency"], kind="stable", ignore_index=True)


def _numbered(table: pd.DataFrame, columns: list[str]) -> "pd.Series[int]":
    return table.groupby(columns, dropna=False, sort=False).ngroup()


def _one_row_each(rows: pd.DataFrame) -> pd.DataFrame:
    """The summary lists a line's metrics together, so the n-th value of each metric belongs to the n-th repeat."""
    rows = rows.assign(line=_numbered(rows, [*_KEPT, "deployment", "requests"]))
    rows["run"] = _numbered(rows.assign(repeat=rows.groupby(["line", "metric"]).cumcount()), ["line", "repeat"])
    figures = rows.pivot_table(index="run", columns="metric", values="mean").reindex(columns=[*_ABSOLUTE, *_LATENCIES])
    return rows.drop_duplicates("run").set_index("run")[_KEPT].join(figures.astype("float64"))


def with_speeds(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table that has a column for each metric with the speeds that `runs` describes. It is changed too."""
    table["statistic"] = pd.Series(index=table.index, dtype="str")
    for suffix, statistic in _STATISTICS.items():
        stated = table[[f"ttft_ms{suffix}", f"tpot_ms{suffix}"]].notna().any(axis="columns")
        table["statistic"] = table["statistic"].mask(stated & table["statistic"].isna(), statistic)
        for name in ("ttft_ms", "tpot_ms"):
            table[name] = table[name].fillna(table[f"{name}{suffix}"])
    concurrency = table["concurrency"].astype("float64")
    table["tok_s"] = table["output_tok_s"].fillna(table["decode_tok_s"])
    table["tok_s_per_gpu"] = table["tok_s"] / table["gpus"].astype("float64")
    speed = (1000 / table["tpot_ms"]).fillna(table["decode_tok_s"] / concurrency)
    table["user_tok_s"] = speed.fillna(table["tok_s"].where(concurrency == 1))
    return table.drop(columns=[name for name in _LATENCIES if not name.endswith("_ms")])


def _with_words(table: pd.DataFrame) -> pd.DataFrame:
    gpu_titles = {name: card.short_title for name, card in cards.known().items()}
    setups, hardware, loads = [], [], []
    for row in table.astype(object).where(table.notna(), None).to_dict("records"):
        drafts = labels.speculative(row["speculative"])
        if drafts and row["draft_tokens"]:
            drafts = f"{drafts}-{row['draft_tokens']}"
        words = [(row["quantization"] or "").upper(), labels.parallelism(row["parallelism"], row["gpus"]), drafts]
        setup = " ".join(filter(None, words))
        engine = labels.engine(row["engine"])
        setups.append(setup if engine in (None, "vLLM") else f"{setup}, {engine}")
        cap = f" at {row['power_cap_w']} W" if row["power_cap_w"] else ""
        hardware.append(f"{row['gpus']} × {gpu_titles.get(row['gpu'], row['gpu'])}{cap}")
        prompt = f"{row['input_len']:,} in" if row["input_len"] else "a short prompt"
        output = f"{row['output_len']:,} out" if row["output_len"] else None
        timed = "decode only" if row["output_tok_s"] is None and row["decode_tok_s"] else None
        loads.append(", ".join(filter(None, [prompt, output, timed])))
    columns = {"setup": setups, "hardware": hardware, "load": loads}
    return table.assign(**{name: pd.Series(texts, index=table.index, dtype="str") for name, texts in columns.items()})


def curves(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `runs` that trace throughput against the speed for each user, over several concurrencies.

    Where a source ran one `setup` of a model on several checkpoints, builds or loads, the curve with the most
    concurrencies is kept, and among those the one with the highest throughput.
    """
    points = table.dropna(subset=["tok_s_per_gpu", "user_tok_s"])
    by_curve = points.groupby("curve")
    points = points.assign(levels=by_curve["concurrency"].transform("nunique"), peak=by_curve["tok_s"].transform("max"))
    ranked = points.query("levels > 1").sort_values(["levels", "peak"], ascending=False, kind="stable")
    kept = ranked.drop_duplicates(["source", "model", "setup"])["curve"]
    return table.loc[points.index[points["curve"].isin(kept)]]


def against(table: pd.DataFrame, figure: str, choice: str, base: object) -> pd.DataFrame:
    """Return the rows of `runs` with the `ratio` of their `figure` to that of the run whose `choice` is `base`.

    `choice` is quantization, parallelism, speculative, input_len or engine. Both runs have the same source, GPU, model,
    other settings and load. A base is kept, with a ratio of 1, if any run is compared with it.
    """
    if choice not in _FOLLOWS:
        raise InputError(f"against: '{choice}' is not a choice. {suggest(choice, _FOLLOWS)}")
    same = [name for name in (*_MACHINE, *_SETTINGS, *_LOAD) if name not in (choice, *_FOLLOWS[choice])]
    rows = table.dropna(subset=[figure, choice])
    rows = rows.assign(group=_numbered(rows, same), row=range(len(rows)))
    bases = rows.loc[rows[choice] == base, ["group", "row", "output_len", figure]].add_prefix("base_")
    pairs = rows.merge(bases, left_on="group", right_on="base_group")
    gap = (pairs["output_len"] / pairs["base_output_len"] - 1).abs().fillna(0)
    pairs = pairs[(gap <= _OUTPUT_LEN_TOLERANCE) & ((pairs[choice] != base) | (pairs["row"] == pairs["base_row"]))]
    pairs = pairs[pairs["base_row"].isin(pairs.loc[pairs[choice] != base, "base_row"])].drop_duplicates("row")
    return pairs[table.columns].assign(ratio=pairs[figure] / pairs[f"base_{figure}"])


def told_apart(table: pd.DataFrame, column: str) -> "pd.Series[str]":
    """Return a column of names, each with its source if several sources share it. seaborn would average their rows."""
    shared = table.groupby(column)["source"].transform("nunique") > 1
    return table[column].mask(shared, table[column] + "\n" + table["source"])
