"""The command line's front: help, version, old and new spellings, plain output and quick start-up."""

import os
import re
import subprocess
import sys
from importlib.metadata import version

import pytest
from support import answer, invoke
from typer.testing import CliRunner

from inferbook.cli import PANELS, application, text
from inferbook.cli.json_keys import NEW_NAMES

COMMANDS = [command for commands in PANELS.values() for command in commands]
LENGTHS = "--input-len 2k --output-len 512"
CAPACITY = "capacity llama-3.1-8b --context 8k --gpu h200 --quantization fp8"
COST = "cost --monthly-cost 2800 --tok-s 4000"
PREDICT = f"predict qwen3.8-27b --quantization fp8 {LENGTHS} --concurrency 32"
PLAN = f"plan qwen3.8-27b --quantization fp8 {LENGTHS} --users 32 --gpus 2"
PARALLELISM = "parallelism llama-3.3-70b --gpus 4 --context 8k --quantization fp8"
STACK = "stack llama-3.1-8b qwen3-14b --context 4k --quantization fp8"
FINETUNE = "finetune llama-3.3-70b --gpus 8 --lora-fraction 2%"


@pytest.fixture(autouse=True)
def outside_any_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


def help_of(*words):
    done = CliRunner().invoke(application(*words, rich_help=True), [*words, "--help"], catch_exceptions=False)
    assert done.exit_code == 0
    return done.stdout


def in_a_process(line, *python_options, **variables):
    command = [sys.executable, *python_options, "-m", "inferbook.cli", *line.split()]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def test_version_is_the_installed_packages():
    done = invoke("--version")
    assert (done.exit_code, done.stdout) == (0, f"inferbook {version('inferbook')}\n")


def test_help_lists_each_command_under_its_task_with_a_summary_of_one_line():
    printed = help_of()
    expected = []
    for panel, commands in PANELS.items():
        expected += [panel, *(command.summary for command in commands)]
    places = [printed.index(words) for words in expected]
    assert places == sorted(places)


@pytest.mark.parametrize("name", [command.name for command in COMMANDS])
def test_help_in_80_columns_cuts_no_flag_short_and_shows_no_python_type(name):
    assert re.findall(r"…|<\S*|\{\S*", help_of(name)) == []


def test_a_long_list_of_options_is_grouped():
    printed = help_of("capacity")
    assert all(f"─ {panel} ─" in printed for panel in ("Workload", "KV cache", "Parallelism", "vLLM settings"))


def test_a_default_in_brackets_is_not_taken_for_markup():
    assert "[default: 1]" in help_of("room")


def test_help_in_a_ci_log_has_panels_but_no_colour_codes():
    printed = in_a_process("cost --help", GITHUB_ACTIONS="true", FORCE_COLOR="1").stdout
    assert "─ An owned server ─" in printed
    assert "\x1b" not in printed


def test_a_usage_error_is_one_plain_line():
    done = in_a_process("cost", FORCE_COLOR="1")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (2, "Error: Missing option '--tok-s'.")


@pytest.mark.parametrize("line", [CAPACITY, COST, PREDICT])
def test_quick_commands_import_no_heavy_library(line):
    done = in_a_process(line, "-X", "importtime")
    imported = {row.split("|")[-1].strip() for row in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "inferbook.sizing.checks" in imported
    assert not imported & {"pandas", "seaborn", "matplotlib", "scipy", "numpy", "typer.rich_utils"}


@pytest.mark.parametrize(
    ("line", "new", "old"),
    [
        (PLAN, "--users", "--people"),
        (PLAN, "--quantization", "--weights"),
        (PREDICT, "--quantization", "--weights"),
        (f"{CAPACITY} --replicas 2", "--replicas", "--dp"),
        ("capacity llama-3.1-8b --context 8k --kv-cache-gib 10", "--kv-cache-gib", "--kv-pool-gib"),
        (FINETUNE, "--lora-fraction", "--adapter-share"),
        (PARALLELISM, "parallelism", "layouts"),
    ],
)
def test_the_old_spelling_gives_the_same_result(line, new, old):
    assert answer(line.replace(new, old)) == answer(line)


def test_json_has_each_new_key_beside_its_old_one():
    records = [answer(CAPACITY), answer(PREDICT), answer("catalogue"), answer(PLAN)["ranked"][0]]
    records += [answer(line)[0] for line in (PARALLELISM, STACK, FINETUNE)]
    seen = set()
    for record in records:
        for old in record.keys() & NEW_NAMES.keys():
            assert record[NEW_NAMES[old]] == record[old]
            seen.add(old)
    assert NEW_NAMES.keys() - seen == {"busy_share", "scraped_share"}  # those of `production`


def test_a_plan_tells_users_from_requests_in_flight():
    plan = answer(f"{PLAN} --users 320 --active 10%")
    assert (plan["users"], plan["concurrency"]) == (320, 32)


def test_parallelism_begins_with_the_split_that_holds_the_most():
    most = max(split["concurrent_requests"] for split in answer(PARALLELISM))
    assert f"at most {most} concurrent requests" in invoke(PARALLELISM).stdout.splitlines()[0]


@pytest.mark.parametrize(("price", "finding"), [(2, "only above 13.5% utilization"), (0.1, "The API is cheaper")])
def test_cost_begins_with_which_is_cheaper(price, finding):
    assert finding in invoke(f"{COST} --api-output-price {price}").stdout.splitlines()[0]


def test_a_plan_gives_the_currency_of_the_price_file():
    assert " for $" in invoke(PLAN).stdout.splitlines()[0]


def test_a_plan_puts_no_currency_on_the_users_own_price():
    assert "$" not in invoke(f"{PLAN} --gpu h200=900").stdout


@pytest.mark.parametrize("line", [PLAN, PARALLELISM])
def test_no_output_refers_to_an_article(line):
    assert "article" not in invoke(line).stdout


def test_a_table_in_a_pipe_keeps_its_text_whole_and_plain(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    long = "word " * 100 + "end"
    text.table([("[red]a[/red] :smile:", long), ("  b\x1b[0m", 1)])
    assert capsys.readouterr().out.splitlines() == [f"[red]a[/red] :smile:  {long}", r"  b\x1b[0m            1"]


def test_a_table_wraps_within_its_columns_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    text.table([("label", "x" * 100)])
    assert capsys.readouterr().out.splitlines() == ["label  " + "x" * 73, "       " + "x" * 27]


def test_a_note_in_a_pipe_is_one_line(capsys):
    text.notes(["word " * 100])
    assert len(capsys.readouterr().out.splitlines()) == 1
