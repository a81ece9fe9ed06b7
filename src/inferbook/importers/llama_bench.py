"""llama.cpp's llama-bench, as JSON, JSON lines, CSV or its default Markdown table.

Each row is one request without a server, averaged over its repetitions: a prompt (pp), an output (tg), or both.
"""

import re
from collections.abc import Iterator

from inferbook.errors import InputError
from inferbook.importers import tables
from inferbook.importers.fields import Fields, count, plain, required
from inferbook.importers.json_text import holds_json
from inferbook.importers.protocol import Entry, Finding
from inferbook.store.imported import LLAMA_BENCH, Facts, Imported

TITLE = "llama-bench JSON, CSV or Markdown"
_RATE = "avg_ts"
_CSV_HEADER = tables.column(_RATE)
_MARKDOWN_HEADER = re.compile(r"\|[ *]*test[ *]*\|[ *]*t/s[ *]*(\||$)", re.IGNORECASE | re.MULTILINE)
_TEST = re.compile(r"(?:pp ?(?P<n_prompt>\d+))?\+?(?:tg ?(?P<n_gen>\d+))?(?: ?@ ?d(?P<n_depth>\d+))?")
_QUANTIZATION = re.compile(r"\b((?:[IT]?Q\d\w*|B?F\d\d|[MN][XV]FP4))(?: \W (Small|Medium|Large))?")
_SETTINGS = (
    *("n_gpu_layers", "n_cpu_moe", "n_threads", "n_batch", "n_ubatch", "flash_attn", "type_k", "type_v"),
    *("split_mode", "tensor_split", "n_depth"),
)
_MARKDOWN_NAMES = {
    "model": "model_type",
    "ngl": "n_gpu_layers",
    "threads": "n_threads",
    "fa": "flash_attn",
    "sm": "split_mode",
    "ts": "tensor_split",
}


def recognises(entry: Entry) -> bool:
    """Return whether the entry is one of llama-bench's objects, or has the header of one of its tables."""
    return _RATE in entry.fields or _is_csv(entry.text) or bool(_MARKDOWN_HEADER.search(entry.text))


def read(entry: Entry) -> Iterator[Finding]:
    """Yield a run for each test."""
    if entry.fields:
        yield Finding(_run(entry.fields, entry.file))
        return
    rows = tables.rows(entry.text, _CSV_HEADER) if _is_csv(entry.text) else _markdown_rows(entry.text)
    for place, fields in rows:
        try:
            yield Finding(fields if isinstance(fields, InputError) else _run(fields, entry.file), place)
        except InputError as error:
            yield Finding(error, place)


def _is_csv(text: str) -> bool:
    return tables.has_header(text, _CSV_HEADER) and not holds_json(text)


def _markdown_rows(text: str) -> Iterator[tuple[str, Fields | InputError]]:
    around = _around_the_tables(text)
    header: list[str] = []
    for number, line in enumerate(text.splitlines(), 1):
        cells = [cell.strip(" \t*`") for cell in line.split("|")]
        if _MARKDOWN_HEADER.search(line):
            header = [_MARKDOWN_NAMES.get(cell.lower(), cell.lower()) for cell in cells]
        elif header and len(cells) > 2 and re.search(r"\b(pp|tg) ?\d", line):
            row = _markdown_row(header, cells)
            yield f"line {number}", row if isinstance(row, InputError) else around | row


def _markdown_row(header: list[str], cells: list[str]) -> Fields | InputError:
    if len(cells) != len(header):
        return InputError("its cells do not match the table's header")
    row = {name: cell for name, cell in zip(header, cells, strict=True) if name}
    test = _TEST.fullmatch(row["test"])
    rate = re.match(r"[\d.]+(?![\d.,])", row.pop("t/s"))  # the standard deviation follows
    if not test or not rate:
        return InputError("its test or its t/s is not as llama-bench writes them, such as tg128 and 41.25 ± 0.10")
    return row | test.groupdict() | {_RATE: rate[0], "row": " ".join(row.values())}


def _around_the_tables(text: str) -> Fields:
    """Return the build and the GPUs, where the lines above and below the tables leave no doubt about them."""
    builds = set(re.findall(r"(?m)^build: \w+ \((\d+)\)", text))
    devices = set(re.findall(r"(?m)^ *Device (\d+): ([^,\n]+),", text))
    return {
        "build_number": builds.pop() if len(builds) == 1 else None,
        "gpu_info": ", ".join(name for _, name in sorted(devices)),
    }


def _run(fields: Fields, file: str) -> Imported:
    prompt, output, depth = (count(fields, name) or 0 for name in ("n_prompt", "n_gen", "n_depth"))
    tok_s = required(fields, _RATE)  # of prompt and output together
    if not tok_s or not prompt + output:
        raise InputError("it has no tokens, or a throughput of zero")
    duration_s = (prompt + output) / tok_s
    _require_same_duration(fields, duration_s)
    return Imported(
        client=LLAMA_BENCH,
        file=file,
        date=plain(fields.get("test_time")),
        row=plain(fields.get("row")),
        facts=_facts(fields).model_copy(update={"input_len": prompt or depth or None, "output_len": output or None}),
        duration_s=duration_s,
        succeeded=1,
        errored=0,
        input_tokens=prompt,
        output_tokens=output,
        output_tok_s=tok_s * (output / (prompt + output)),
        mean_tpot_ms=None if prompt else 1000 / tok_s,
    )


def _require_same_duration(fields: Fields, duration_s: float) -> None:
    """The mean of the rates and the mean of the times differ a little, and far more if a separator was misread."""
    stated_ns = count(fields, "avg_ns")
    if stated_ns and not 0.1 < stated_ns / 1e9 / duration_s < 10:
        raise InputError("its `avg_ts` does not match its tokens and its `avg_ns`, so it may use other units")


def _facts(fields: Fields) -> Facts:
    kind = str(fields.get("model_type") or "")
    quantization = _QUANTIZATION.search(kind)
    file_name = re.split(r"[/\\]", str(fields.get("model_filename") or ""))[-1].removesuffix(".gguf")
    on_gpu = str(fields.get("n_gpu_layers")) != "0"
    gpus = [name.strip() for name in re.split(r"[,/]", str(fields.get("gpu_info") or "")) if name.strip() and on_gpu]
    settings = {name: _setting(fields[name]) for name in _SETTINGS if fields.get(name) is not None}
    build = count(fields, "build_number") or 0
    return Facts(
        model=plain(file_name or kind),
        weights=plain(f"{quantization[1]}_{(quantization[2] or '')[:1]}".strip("_").lower()) if quantization else None,
        gpu=plain(gpus[0]) if len(set(gpus)) == 1 else None,
        gpus=1 if len(gpus) == 1 else None,  # it lists all that it sees, whether or not it uses them
        engine="llama.cpp",
        engine_version=f"b{build}" if build > 1 else None,  # a build without git's history calls itself 1
        flags=plain(" ".join(f"{name}={value}" for name, value in settings.items())),
        concurrency=1,
        requests=1,
    )


def _setting(value: object) -> object:
    """JSON has true and false where the tables have 1 and 0, and a spreadsheet may group digits."""
    return int(value) if isinstance(value, bool) else "".join(str(value).split())
