"""Results as scripts wrap them, spreadsheets save them and people paste them."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
from support import answer, invoke

BLOCK = """============ Serving Benchmark Result ============
Successful requests:                     600
Benchmark duration (s):                  200.00
Total input tokens:                      300000
Total generated tokens:                  150000
Output token throughput (tok/s):         750.00
==================================================
"""
HEADER = "completed;duration;total_input_tokens;total_output_tokens"


def figures(name):
    """Import into a store of its own, so that the run is not recognised as an earlier one."""
    done = invoke(f"import {name} --results {name}.results --json")
    assert done.stderr == ""
    keys = ("status", "completed", "tok_s", "input_tok_s", "ttft_ms", "tpot_ms", "input_len", "output_len", "model")
    return [[item[key] for key in keys] for item in json.loads(done.stdout)]


def saved(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def in_german(cell):
    number = re.fullmatch(r"(\d+)(?:\.(\d+))?", cell)
    return ",".join(filter(None, [f"{int(number[1]):_}".replace("_", "."), number[2]])) if number else cell


SAVED_AS = {
    "German numbers": lambda rows: saved(([in_german(cell) for cell in row] for row in rows), ";"),
    "tabs and padding": lambda rows: saved(([f" {cell} " for cell in row] for row in rows), "\t"),
    "columns reversed": lambda rows: saved(row[::-1] for row in rows),
    "a title and empty rows": lambda rows: saved([["Tuesday"], [], rows[0], ["  "], ["", ""], *rows[1:]]),
    "header in words": lambda rows: saved([[cell.replace("_", " ").title() for cell in rows[0]], *rows[1:]]),
    "in Markdown": lambda rows: f"```csv\n{saved(rows)}```\n",
}


@pytest.mark.parametrize("name", ["aiperf.csv", "guidellm.csv", "llama-bench.csv"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_saved_again_gives_the_same_runs(name, form):
    rows = list(csv.reader(Path(name).read_text().splitlines()))
    Path("again").write_text(SAVED_AS[form](rows), encoding="utf-16")
    assert figures("again") == figures(name)


@pytest.mark.parametrize("name", ["aiperf.json", "guidellm.json", "llama-bench.json", "sglang.jsonl"])
def test_json_in_markdown_gives_the_same_runs(name):
    Path("again").write_text(f"```json\n{Path(name).read_text()}\n```\n")
    assert figures("again") == figures(name)


@pytest.mark.parametrize(
    "row", ["4;2.5;64;1.200E+03", "4;2.5;64;1 200", "4;2.5;64;1,200", "4;2,5;64;1.200", "4;2,5;64;1,200E+03"]
)
def test_the_tables_other_numbers_tell_what_a_separator_means(imported, row):
    assert imported(f"{HEADER}\n{row}")[0]["output_tok_s"] == 480


def test_a_comma_that_could_be_either_is_refused():
    Path("file").write_text(f"{HEADER}\n4;2;64;1,200")
    assert "line 2: '1,200' is ambiguous" in invoke("import file").stderr


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"ok": True, "stdout": BLOCK}, indent=2),
        json.dumps([{"step": {"output": BLOCK}}]),
        json.dumps({"cells": [{"outputs": [{"text": BLOCK.splitlines(keepends=True)}]}]}, indent=1),
        "".join(json.dumps({"log": line, "stream": "stdout"}) + "\n" for line in BLOCK.splitlines(keepends=True)),
        f"INFO finished: {BLOCK!r}",
    ],
    ids=["a script", "a list", "a notebook", "Docker's log", "Python's repr"],
)
def test_a_block_inside_a_quoted_text(imported, content):
    [item] = imported(content)
    assert (item["status"], item["completed"], item["output_tok_s"]) == ("ok", 600, 750)


def test_a_command_beside_a_quoted_block_gives_its_settings(imported):
    [item] = imported({"argv": ["vllm", "bench", "serve", "--random-input-len", "500"], "stdout": BLOCK})
    assert item["input_len"] == 500


def test_totals_that_disagree_a_little_give_a_warning_with_the_difference():
    Path("file").write_text(BLOCK.replace("750.00", "759.00"))
    assert "759.00 tok/s is 1.2% above the tokens over the duration, 750.00" in invoke("import file").stderr
    [item] = answer("runs --results results/local")
    assert (item["status"], item["output_tok_s"]) == ("ok", 759)
    assert [warning["name"] for warning in item["warnings"]] == ["totals disagree"]


def test_a_throughput_for_each_gpu_is_still_refused():
    Path("file").write_text(BLOCK.replace("750.00", "375.00"))
    assert "other units" in invoke("import file").stderr


@pytest.mark.parametrize(
    ("before", "engine"),
    [("python -m sglang.launch_server --tp 2", "sglang"), ("vllm serve org/a", "vllm"), ("vllm bench serve", None)],
)
def test_the_command_that_started_the_server_names_the_engine(imported, before, engine):
    assert imported(f"{before}\n{BLOCK}")[0]["engine"] == engine


def test_a_trace_among_the_results_is_refused_in_one_line_and_a_run_before_it_is_kept():
    Path("file").write_text(Path("sglang.jsonl").read_text() + '{"timestamp": 0, "input_length": 9}\n' * 5000)
    done = invoke("import file")
    [refusal] = done.stderr.splitlines()
    assert "exceed the limit of 1,000" in refusal
    assert "evidence. 2 runs found" in done.stdout
