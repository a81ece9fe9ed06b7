"""The sizing commands, as people type them."""

import re
import subprocess
import sys

import pytest
from support import ROOT, answer, invoke

from inferbook.errors import InputError

COST = "cost --monthly-cost 2800 --tok-s 4000"
LLAMA = "capacity llama-3.1-8b --context 8k"
REQUEST = "--input-len 4000 --output-len 1000 --prefill-tok-s 16k"


def run(line):
    done = invoke(line)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize(
    ("line", "cost"),
    [
        (COST, 0.27),
        (f"{COST} --utilization 0.3", 0.90),
        ("cost --monthly-cost '$2,800' --tok-s 4K --utilization '30 %'", 0.90),
        ("cost --monthly-cost 2.8k --tok-s '4 000 tok/s'", 0.27),
        ("cost --hourly-cost 3.60 --tok-s 1000", 1),
        ("cost --purchase 36k --years 3 --power-kw 2kW --electricity 0.25 --pue 1.5 --hosting 1052 --tok-s 1k", 1),
    ],
)
def test_cost(line, cost):
    assert round(answer(line)["cost_per_million_tokens"], 2) == cost


def test_requests_tasks_and_the_break_even():
    task = "--success-rate 50% --requests-per-task 10 --api-input-price 0.5 --api-output-price 2"
    found = answer(f"cost --monthly-cost 2592 --tok-s 4000 {REQUEST} {task}")
    expected = {"cost_per_request": 0.0005, "cost_per_successful_task": 0.01, "break_even_utilization": 0.125}
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert answer(f"{COST} --api-output-price 2")["break_even_tokens_per_month"] == pytest.approx(1.4e9)
    assert "always cheaper" in run(f"{COST} --api-output-price 0.1")


AGENTS = "--input-len 48000 --cached-len 44000 --output-len 1000 --prefill-tok-s 16k"
API = "--api-input-price 0.3 --api-output-price 2"


@pytest.mark.parametrize(
    ("flags", "key", "value"),
    [
        ("", "cost_per_request", 0.0005),  # 0.25 s of prefill and 0.25 s of decode, at 0.001 a second
        (API, "api_cost_per_request", 0.0164),
        (f"{API} --api-cached-input-price 0.03", "api_cost_per_request", 0.00452),
        (f"{API} --api-cached-input-price 0", "api_cost_per_request", 0.0032),
        ("--requests-per-month 1.296M", "utilization", 0.25),
        ("--tokens-per-month 1.296B", "cost_per_request", 0.002),
        ("--requests-per-month 5.184M", "servers", 1),
        ("--requests-per-month 6M", "self_hosted_cost_per_month", 5184),
        (f"{API} --requests-per-month 100k", "api_cost_per_month", 1640),
        (f"{API} --requests-per-month 100k", "savings_per_month", -952),
    ],
)
def test_cached_input_and_a_monthly_volume(flags, key, value):
    assert answer(f"cost --monthly-cost 2592 --tok-s 4000 {AGENTS} {flags}")[key] == pytest.approx(value)


def test_a_volume_of_tokens_needs_no_lengths():
    assert "the API costs 800 less" in run(f"{COST} --tokens-per-month 1B --api-output-price 2")


@pytest.mark.parametrize(
    ("line", "sessions"),
    [
        (f"{LLAMA} --kv-pool-gib 10.5", 10.5),
        ("capacity 'Llama 3.1 8B' --context 8,192 --kv-pool-gib 10GiB --kv-dtype FP8_E4M3 --vllm-version v0.6", 20),
        (f"{LLAMA} --kv-pool-gib 10 --tp 2 --dp 4 --mtp-tokens 0 --no-prefix-caching", 80),
        (f"{LLAMA} --kv-pool-gib 10 --vllm-version 0.20.2rc1.dev129 --max-num-batched-tokens 2K", 10),
    ],
)
def test_capacity_given_the_pool(line, sessions):
    assert answer(line)["sessions"] == sessions


@pytest.mark.parametrize(
    ("flags", "layout"), [("", (4, 1)), ("--tp 2", (2, 2)), ("--dp 4", (1, 4)), ("--pp 2", (2, 1))]
)
def test_the_cards_are_filled_and_a_predicted_pool_has_a_range(flags, layout):
    found = answer(f"{LLAMA} --gpu RTX-PRO-6000 --gpus 4 --weights BF16 {flags}")
    assert (found["tp"], found["dp"]) == layout
    assert found["sessions_low"] < found["sessions"] < found["sessions_high"]


def test_what_does_not_fit_is_an_answer_with_its_reason():
    found = answer("capacity llama-3.3-70b --context 256k --gpu rtx-4090 --weights bf16")
    assert found["sessions"] == 0
    assert [word in " ".join(found["notes"]) for word in ("No memory is left", "only 131,072")] == [True, True]


def test_the_other_commands_answer_in_json():
    assert [o["rule_sessions"] for o in answer("layouts llama-3.3-70b --gpus 4 --context 8k --weights fp8")][-1] == 105
    assert len(answer("stack llama-3.1-8b qwen3-14b --context 4k --weights fp8 --mig-slices 2")) == 2
    assert answer("room --gpus 4 --volts 208 --amps 30")["feeds"][0]["servers"] == 1
    assert [need["fits"] for need in answer("finetune llama-3.3-70b --gpus 1")] == [False, False, True, True]
    assert all(entry["source"] for entries in answer("catalogue").values() for entry in entries)


def test_every_command_in_the_manual_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    manual = (ROOT / "docs/sizing.md").read_text().replace("\\\n", "")
    lines = [line for line in re.findall(r"^inferbook (.*)", manual, re.MULTILINE) if "vllm.log" not in line]
    assert len(lines) > 8
    assert all("redicted" in run(line) for line in lines)


@pytest.mark.parametrize("value", ["0", "-1", "nan", "inf", "1e999", "", "1,5", "many"])
@pytest.mark.parametrize(
    "line",
    [
        *(f"{COST} --{flag}" for flag in ("monthly-cost", "tok-s", "utilization")),
        *(f"{LLAMA} --kv-pool-gib 1 --{flag}" for flag in ("context", "kv-pool-gib", "tp")),
    ],
)
def test_bad_numbers_are_refused_by_name(line, value):
    with pytest.raises(InputError, match=f"^(--[a-z-]+ / )?{line.split()[-1]}: '{value}' "):
        run(f"{line} '{value}'")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{COST} --utilization 30", "ambiguous. Write 30% or 0.3"),
        (f"{COST} --utilization 130%", "more than 100%"),
        (f"{COST} --monthly-cost 2.800", "ambiguous"),
        (f"{COST} --hourly-cost 3", "exactly one of"),
        (f"{COST} {REQUEST} --cached-len 5000", "including its cached part"),
        (f"{COST} {REQUEST} {API} --api-cached-input-price 0.03", "also needs --cached-len"),
        (f"{COST} {AGENTS} --api-cached-input-price 0.03", "also needs --api-input-price"),
        (f"{COST} --requests-per-month 1M", "also needs --input-len"),
        (f"{COST} --tokens-per-month 1B --utilization 30%", "in one way"),
        (f"{COST} --tokens-per-month 1.200", "ambiguous"),
        (f"{COST} --pue 1.4", "--pue also needs --purchase"),
        (f"{COST} --success-rate 1", "--success-rate also needs --input-len"),
        (f"{COST} {REQUEST} --api-output-price 2", "also needs --api-input-price"),
        ("cost --purchase 9k --years 3 --power-kw 1 --electricity 0 --pue 0.9 --tok-s 1", "at least 1"),
        (f"{LLAMA} --kv-pool-gib 60GB", "ambiguous"),
        (f"{LLAMA} --kv-pool-gib 1 --context 32.000", "ambiguous"),
        (f"{LLAMA} --kv-pool-gib 1 --tp 1.5", "whole number"),
        (f"{LLAMA} --kv-pool-gib 1 --vllm-version latest", "--vllm-version"),
        (f"{LLAMA} --kv-pool-gib 1 --weights fp8", "in one way"),
        (LLAMA, "The size of the KV cache is unknown"),
        ("capacity llama-3.1-8b --kv-pool-gib 1", "--context"),
        (f"{LLAMA} --gpu h200", "--quantization"),
        (f"{LLAMA} --gpu h100 --weights fp8", "Did you mean 'h100-sxm'"),
        (f"{LLAMA} --gpu h200 --weights nvfp", "Did you mean 'nvfp4'"),
        (f"{LLAMA} --gpu h200 --weights fp8 --gpus 8 --tp 2 --dp 2", "must multiply to the number of GPUs"),
        (f"{LLAMA} --gpu h200 --weights fp8 --dp 2 --ep", "no experts"),
        (f"{LLAMA} --log nowhere.log", "No such file"),
        ("capacity nowhere/config.json --context 1k --kv-pool-gib 1", "No such file"),
        ("room --gpus 4 --power-cap-w 700", "above the 600 W"),
        ("room --gpus 4 --volts 230 --amps 16 --phases 2", "1 or 3"),
    ],
)
def test_doubtful_input_is_refused_with_its_cause(line, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run(line)


def test_the_answers_load_no_heavy_library_and_bad_input_exits_with_one_message():
    command = [sys.executable, "-X", "importtime", "-m", "inferbook.cli", *LLAMA.split(), "--gpu", "h200"]
    done = subprocess.run(command, capture_output=True, text=True)
    imports = {line.split("|")[-1].strip() for line in done.stderr.splitlines() if line.startswith("import time:")}
    assert "inferbook.sizing.blocks" in imports
    assert not imports & {"httpx", "huggingface_hub", "matplotlib", "numpy", "yaml"}
    assert (done.returncode, done.stdout, done.stderr.count("error: "), "Traceback" in done.stderr) == (2, "", 1, False)
