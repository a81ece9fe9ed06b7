"""The engine as an axis, on the fake node. tests/e2e/test_llamacpp.py serves with the real llama.cpp."""

import json

import pytest
from pictures import overlaps
from support import ONE, cell, text_of

CHECKPOINTS = {
    "bf16": "org/a",
    "q8_0": "org/a-GGUF/a-Q8_0.gguf",
    "gguf-bf16": "org/a-GGUF/BF16/a-00001-of-00002.gguf",
    "q4_0": "org/a-GGUF/a-Q4_0.gguf",
}


def write(node, *matrix, workloads=ONE):
    models = {"a": {"architecture": "moe", "checkpoints": CHECKPOINTS}}
    node.write(models=models, workloads=workloads, defaults={"context": 2048, "max_num_seqs": 8}, matrix=list(matrix))


def test_three_engines_are_installed_measured_by_one_client_and_told_apart(node, study):
    write(
        node,
        {"engine": ["vllm", "sglang"]},
        {"engine": "llama.cpp", "quantization": ["q8_0", "gguf-bf16"]},
        workloads={"users": {"kind": "text", "output_len": 16, "concurrency": [1, 4], "waves": 1}},
    )
    node.run()
    runs = node.runs()
    assert [run["engine"] for run in runs[::2]] == ["vllm", "sglang", "llama.cpp", "llama.cpp"]
    assert {warning["name"] for run in runs for warning in run["warnings"]} <= {"host busy"}
    assert len({run["key"] for run in runs}) == len(runs)
    files = sorted(name.rpartition("/")[2] for name in node.hub.downloads if "GGUF" in name)
    assert files == ["a-00001-of-00002.gguf", "a-00002-of-00002.gguf", "a-Q8_0.gguf"]

    found = study()
    capacity = found.summary.query("evidence == 'measured' and metric == 'kv_tokens'").set_index("engine")["mean"]
    assert capacity.groupby("engine").first().to_dict() == {"vllm": 1_234_567, "sglang": 765_432, "llama.cpp": 8 * 2048}
    assert "SGLang BF16" in text_of(cell(found, "engines", "throughput"))
    assert "tok/s with GGUF-" in text_of(cell(found, "engines", "takeaway"))
    assert overlaps(cell(found, "engines", "curves")) == []

    pair, _ = json.loads(node.cli("compare", "vllm", "sglang", "--results", "results/local", "--json", code=3).stdout)
    assert pair["differences"]["engine_name"] == ["vllm", "sglang"]
    assert "client" not in pair["differences"]
    node.run()
    assert len(node.runs()) == len(runs)


def test_a_file_that_the_repository_lacks_is_named_and_the_others_are_measured(node):
    write(node, {"engine": "llama.cpp", "quantization": ["q4_0", "q8_0"]})
    assert "org/a-GGUF has no file a-Q4_0.gguf. Did you mean 'a-Q8_0.gguf'?" in node.run(code=1).stderr
    assert [run["configuration"] for run in node.runs()] == ["a/gguf-q8_0/1gpu/engine=llama.cpp"]


def test_the_users_own_llama_server_is_recorded_by_its_version(node, tools, study):
    write(node, {"engine": f"llama.cpp@{tools}/bin/llama-server", "quantization": "q8_0"})
    node.run()
    [source] = study().summary.query("evidence == 'measured'")["source"].unique()
    assert source == "this machine (Fake GPU, llama.cpp 9000-abc1234 own build)"


def test_sglang_killing_itself_after_a_failure_is_the_configurations_fault_and_is_not_retried(node):
    write(node, {"engine": "sglang", "flags": {"run-out-of-memory": True}})
    node.run(code=1)
    assert "0 to measure, 1 already stored" in node.run().stderr
    assert [run["cause"] for run in node.runs()] == ["out of memory"]


@pytest.mark.parametrize("command", [["run", "experiments/x.yml"], ["run", "experiments/x.yml", "--only", "vllm"]])
def test_a_setting_that_one_engine_lacks_stops_the_file_before_anything_starts(node, command):
    write(node, {"engine": ["vllm", "sglang"], "kv_dtype": "fp16"})
    assert "matrix[0].kv_dtype: SGLang has no fp16 KV cache" in node.cli(*command, code=2).stderr
    assert node.events("start") == []
