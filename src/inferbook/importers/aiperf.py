"""The summary of NVIDIA's AIPerf: profile_export_aiperf.json or .csv.

AIPerf's inter-token latency is each request's mean time between tokens, which is TPOT here. Its inter-chunk latency
is ITL here.
"""

import re
from collections.abc import Iterator

from inferbook.errors import InputError
from inferbook.importers import tables
from inferbook.importers.fields import Fields, common_length, count, model_name, number, plain, required, section
from inferbook.importers.json_text import holds_json
from inferbook.importers.protocol import Entry, Finding
from inferbook.store.imported import AIPERF, Facts, Imported
from inferbook.store.records import Percentiles

TITLE = "AIPerf JSON or CSV"
_CSV_HEADER = re.compile(r"""\bmetric[ "]*[,;\t][ "]*avg\b|\bavg[ "]*[,;\t][ "]*metric\b""", re.IGNORECASE)
_LABEL = re.compile(r"(?P<name>.*?)(?: \((?P<unit>[^()]*)\))?")
_MS_IN = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1000, "sec": 1000}
_SAME_LENGTH = 0.02
_CONSOLE_TITLE = "NVIDIA AIPerf | "


def recognises(entry: Entry) -> bool:
    """Return whether the entry has AIPerf's metrics, or is another of the files that it writes."""
    if entry.text:
        return _is_csv(entry.text) or _is_no_summary(entry.text)
    return any(section(entry.fields, name) for name in ("output_token_throughput", "error_request_count"))


def read(entry: Entry) -> Iterator[Finding]:
    """Yield the summary's run."""
    if entry.text and not _is_csv(entry.text):
        raise InputError("it holds AIPerf's single requests or its console's tables. Import profile_export_aiperf.json")
    yield Finding(_run(entry.fields or _csv_metrics(entry.text), entry.file))


def _is_csv(text: str) -> bool:
    return tables.has_header(text, _CSV_HEADER) and not holds_json(text)


def _is_no_summary(text: str) -> bool:
    is_per_request = text.startswith('{"metadata"') and '"x_request_id"' in text[:1000]
    return is_per_request or (_CONSOLE_TITLE in text and not holds_json(text))


def _csv_metrics(text: str) -> Fields:
    """Return the metrics as the JSON has them. The CSV is a table of distributions, and then one of single values."""
    metrics: Fields = {}
    header: list[str] = []
    for _, row in tables.cells(text, _CSV_HEADER):
        cells = [cell.lower() for cell in row]
        if "metric" in cells:
            header = ["avg" if name == "value" else name for name in cells]
            continue
        statistics = {name: cell for name, cell in zip(header, cells, strict=False) if name}
        label = _LABEL.fullmatch(statistics.get("metric", ""))
        if not label or "avg" not in statistics:
            continue
        name = label["name"].replace(" ", "_")
        if name in metrics and name == "request_count":
            raise InputError("it holds the tables of several runs. Give each run a file of its own")
        metrics[name] = statistics | {"unit": label["unit"]}
    return metrics


def _run(fields: Fields, file: str) -> Imported:
    averages = {name: metric.get("avg") for name, metric in fields.items() if isinstance(metric, dict)}
    errored = count(averages, "error_request_count") or 0
    succeeded = (count(averages, "request_count") or 0) if errored else round(required(averages, "request_count"))
    prompt_tokens = output_tokens = 0
    output_tok_s = duration_s = 0.0
    if succeeded:
        prompt_tokens = _total(averages, "input_sequence_length", "total_isl", succeeded)
        output_tokens = _total(averages, "output_sequence_length", "total_osl", succeeded)
        output_tok_s = required(averages, "output_token_throughput")
        duration_s = _duration_s(fields, output_tokens, output_tok_s, errored)
    config = section(fields, "input_config")
    facts = _facts(config) if config else _measured_lengths(fields, succeeded)
    facts = facts.model_copy(update={"requests": succeeded + errored or None})
    endpoint = section(config, "endpoint")
    forces_length = re.search(
        "ignore_eos|min_tokens", f"{endpoint.get('extra')} {section(config, 'input').get('extra')}"
    )
    # Without ignore_eos the length asked for is only a limit, and a shorter output is no fault.
    stopped_early = output_tokens < (1 - _SAME_LENGTH) * (facts.output_len or 0) * succeeded and not forces_length
    if stopped_early:
        facts = facts.model_copy(update={"output_len": None})
    counted_by_client = None if endpoint.get("use_server_token_count") else "recounted"
    return Imported(
        client=AIPERF,
        file=file,
        date=plain(fields.get("start_time")),
        facts=facts,
        duration_s=duration_s,
        succeeded=succeeded,
        errored=errored,
        input_tokens=prompt_tokens,
        output_tokens=output_tokens,
        output_tok_s=output_tok_s,
        lengths="varied" if config and not facts.output_len else counted_by_client,
        mean_ttft_ms=_ms(fields, "time_to_first_token", "avg"),
        mean_tpot_ms=_ms(fields, "inter_token_latency", "avg"),
        ttft_ms=_percentiles(fields, "time_to_first_token"),
        tpot_ms=_percentiles(fields, "inter_token_latency"),
        chunk_gap_ms=_percentiles(fields, "inter_chunk_latency"),
    )


def _duration_s(fields: Fields, output_tokens: int, output_tok_s: float, errored: int) -> float:
    """Return the period that the throughput covers. `benchmark_duration` spans only the requests that succeeded."""
    stated_s = (_ms(fields, "benchmark_duration", "avg") or 0) / 1000
    if not stated_s:
        raise InputError("it has no `benchmark_duration`, so it is cut off or from another tool")
    duration_s = output_tokens / output_tok_s if output_tokens and output_tok_s else stated_s
    if duration_s < stated_s / 2 or (duration_s > 10 * stated_s and not errored):
        raise InputError("its throughput does not match its tokens and its duration, so it may use other units")
    return duration_s


def _measured_lengths(fields: Fields, succeeded: int) -> Facts:
    """The CSV has no settings. A length that all requests had is taken for the one that was asked for."""
    return Facts(
        input_len=common_length(section(fields, "input_sequence_length"), succeeded),
        output_len=common_length(section(fields, "output_sequence_length"), succeeded),
    )


def _total(averages: Fields, name: str, total_name: str, requests: int) -> int:
    return count(averages, total_name, f"total_{name}") or round(required(averages, name) * requests)


def _facts(config: Fields) -> Facts:
    """Older versions have `loadgen`, `input` and `model_names` in place of `phases`, `datasets` and `models`."""
    phases = [
        phase for phase in _objects(config.get("phases")) if "warmup" not in (phase.get("kind"), phase.get("name"))
    ]
    load = phases[0] if len(phases) == 1 else section(config, "loadgen")
    datasets = _objects(config.get("datasets"))
    prompts = section(datasets[0], "prompts") if len(datasets) == 1 else section(config, "input", "prompt")
    older_names = section(config, "endpoint").get("model_names")
    names = [model.get("name") for model in _objects(section(config, "models").get("items"))] or older_names
    return Facts(
        model=model_name(names[0]) if isinstance(names, list) and len(names) == 1 else None,
        input_len=_one_length(section(prompts, "isl") or section(prompts, "input_tokens")),
        output_len=_one_length(section(prompts, "osl") or section(prompts, "output_tokens")),
        concurrency=count(load, "concurrency") or None,
        request_rate=number(load, "rate", "request_rate") or None,
    )


def _objects(value: object) -> list[Fields]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _one_length(distribution: Fields) -> int | None:
    return None if number(distribution, "stddev") else count(distribution, "mean", "value") or None


def _ms(fields: Fields, name: str, statistic: str) -> float | None:
    """Return a statistic of a time in milliseconds, whatever unit the file states."""
    metric = section(fields, name)
    value = number(metric, statistic) if metric.get(statistic) else None
    if not value:
        return None
    if str(metric.get("unit")) not in _MS_IN:
        raise InputError(
            f"the unit of `{name}` is '{plain(metric.get('unit'))!s:.20}', which is not a known unit of time"
        )
    return value * _MS_IN[metric["unit"]]


def _percentiles(fields: Fields, name: str) -> Percentiles:
    return Percentiles(**{rank: _ms(fields, name, rank) for rank in ("p50", "p90", "p99")})
