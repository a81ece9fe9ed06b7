"""One checkpoint gets one answer from every sizing command, and each answer says what it assumes."""

import json
from pathlib import Path

import pytest
from support import answer, invoke

from inferbook.analysis import cases
from inferbook.errors import InputError
from inferbook.sizing import capacity, cards, models
from inferbook.sizing.serving import Serving
from inferbook.spec.experiment import load
from inferbook.spec.layout import Layout

NAME, CHECKPOINT = "qwen3.6-35b-a3b", "nvidia/Qwen3.6-35B-A3B-NVFP4"
LOAD = "--input-len 8k --output-len 512"
CODER = "capacity qwen3-coder-30b-a3b --gpu rtx-4090 --weights int4 --gpu-memory-utilization 0.9 --vllm-version 0.12"
FLASH_NEXT = "--gpu rtx-pro-6000 --tp 4 --weights fp8 --context 40960 --gpu-memory-utilization 0.9"


@pytest.fixture(autouse=True)
def outside_any_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def notes(line):
    return " ".join(answer(line)["notes"])


@pytest.mark.parametrize(
    "line",
    [
        "capacity {} --context 64k --gpu rtx-pro-6000",
        "parallelism {} --context 64k --gpus 2",
        "stack {} --context 64k",
        f"predict {{}} {LOAD} --concurrency 64",
        f"plan {{}} {LOAD} --users 64 --gpus 2",
    ],
    ids=lambda line: line.split()[0],
)
def test_a_name_with_a_quantization_is_the_checkpoint(line):
    assert answer(f"{line.format(NAME)} --weights nvfp4") == answer(f"{line.format(CHECKPOINT)} --weights nvfp4")


@pytest.mark.parametrize(
    ("model", "kv_dtype"),
    [
        (f"{NAME} --weights nvfp4", "fp8"),
        (CHECKPOINT, "fp8"),
        (f"{NAME} --weights nvfp4 --kv-dtype bf16", "bf16"),
        (f"{NAME} --weights fp8", "bf16"),
        ("unsloth/Qwen3.6-27B-NVFP4 --weights nvfp4", "bf16"),  # not the catalogue's NVFP4, which declares FP8
    ],
)
def test_the_kv_cache_type_is_the_checkpoints(model, kv_dtype):
    assert answer(f"capacity {model} --context 64k --gpu rtx-pro-6000")["kv_dtype"] == kv_dtype


@pytest.mark.parametrize(
    ("name", "scheme"), [(NAME, "W4A16"), ("qwen3.6-27b", "W4A16"), ("qwen3.8-27b", "W4A4"), ("gemma4-31b", "W4A4")]
)
@pytest.mark.parametrize(
    "line",
    ["capacity {} --context 8k --gpu h200", "parallelism {} --context 8k --gpus 1", f"plan {{}} {LOAD} --users 1"],
    ids=lambda line: line.split()[0],
)
def test_an_nvfp4_checkpoint_says_how_it_multiplies(line, name, scheme):
    assert f"({scheme}: " in invoke(f"{line.format(name)} --weights nvfp4").stdout


@pytest.mark.parametrize(
    ("section", "scheme"),
    [
        ({"quant_algo": "NVFP4"}, "W4A4"),
        ({"quant_algo": "MIXED_PRECISION", "quantized_layers": {"mlp": {"quant_algo": "W4A16_NVFP4"}}}, "W4A16"),
        ({"quant_algo": "FP8"}, None),
    ],
)
def test_a_folder_says_how_it_multiplies(section, scheme):
    Path("config.json").write_text(json.dumps(models.find("qwen3-8b").config))
    Path("hf_quant_config.json").write_text(json.dumps({"quantization": section}))
    assert answer("capacity config.json --context 8k --kv-cache-gib 9")["scheme"] == scheme


def test_a_start_that_a_small_gpu_logged_is_in_the_range():
    found = answer(f"{CODER} --context 24576")
    assert found["kv_cache_gib"] == pytest.approx(5.07, abs=1)
    assert found["concurrent_requests_low"] < 2.25 < found["concurrent_requests_high"]
    assert found["notes"] == []


@pytest.mark.parametrize(("context", "verb"), [("40k", "may"), ("52k", "may"), ("64k", "will")])
def test_a_start_is_ruled_out_only_beyond_the_range(context, verb):
    assert f"vLLM {verb} refuse to start" in notes(f"{CODER} --context {context}")


def test_fewer_sequences_leave_more_kv_cache():
    line = f"{CODER} --context 8k"
    assert answer(f"{line} --max-num-seqs 32")["kv_cache_gib"] > answer(line)["kv_cache_gib"] + 1


def test_the_ngram_table_is_on_the_gpus_until_vllm_offloads_it():
    old, new = (f"capacity qwen3.8-flash-next {FLASH_NEXT} --vllm-version {version}" for version in ("0.28", "0.33"))
    assert answer(old)["weights_gib"] == pytest.approx(44.35, rel=0.03)  # as that release logged it
    assert answer(old)["weights_gib"] - answer(new)["weights_gib"] == pytest.approx(47.7 / 4)
    assert "47.7 GiB is on the GPUs" in notes(old)
    assert "warm compile cache" in notes(old)
    assert "47.7 GiB is in host memory" in notes(new)


def test_an_ngram_table_of_unknown_size_is_named():
    Path("config.json").write_text(json.dumps(models.find("qwen3.8-flash-next").config))
    assert "It is not counted" in notes(f"capacity config.json {FLASH_NEXT} --vllm-version 0.28")


def test_glm_flash_is_read_from_its_file_as_from_the_catalogue():
    config = {"model_type": "glm5_next", "architectures": ["Glm5NextForConditionalGeneration"]}
    Path("config.json").write_text(json.dumps(config | {"text_config": models.find("glm-5.3-flash").config}))
    line = "capacity {} --context 4k --kv-cache-gib 10 --tp 4"
    assert answer(line.format("config.json")) == answer(line.format("GLM-5.3-Flash"))


def test_glm_flash_has_its_published_size_and_block():
    model = models.find("glm-5.3-flash")
    # LMCache's pull request 5042 shows blocks of 1,152 tokens at TP4.
    assert capacity.footprint(model, Serving(tp=4, card=cards.find("h200")), 1).block_tokens == 1152
    draft_layer = (model.parameters.total - model.parameters.embeddings) / 42
    assert model.parameters.total + draft_layer == pytest.approx(321e9, rel=0.01)


def test_glm_flash_charges_a_short_request_for_its_states():
    request = capacity.footprint(models.find("glm-5.3-flash"), Serving(tp=4, card=cards.find("h200")), 1)
    assert request.blocks == 1 + 1 + 4 * 3  # attention, the index's tail, and three states for each of four groups
    assert request.block_bytes == 11 * 1152 * (2 * 512 + 132 // 4)


def test_glm_flash_is_refused_for_a_release_without_it():
    with pytest.raises(InputError, match=r"vLLM 0\.30 and later"):
        invoke("capacity glm-5.3-flash --context 4k --kv-cache-gib 10 --vllm-version 0.28")


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (f"--weights fp8 {LOAD}", "the catalogue has no FP8 checkpoint of Qwen3-Coder-30B-A3B"),
        ("--input-len 300k --output-len 512", "a context of only 262,144 tokens"),
        (f"{LOAD} --tpot-ms 0.1", "To meet the SLO"),
    ],
)
def test_a_plan_that_finds_nothing_names_the_cause(flags, advice):
    first = invoke(f"plan qwen3-coder-30b-a3b --users 2 --gpus 1 {flags}").stdout.splitlines()[0]
    assert advice in first
    assert "--kv-dtype" not in first


@pytest.mark.parametrize("name", [NAME, "qwen3.8-27b"])
def test_a_plans_parallelism_means_what_it_does_in_an_experiment(name):
    for item in answer(f"plan {name} --weights fp8 {LOAD} --users 8 --gpus 4")["ranked"]:
        layout = Layout.parse(item["parallelism"])
        assert (layout.copies, layout.gpus) == (item["servers"], item["gpus"])
        assert (layout.dp > 1) == ("--data-parallel-size" in item["command"])


def test_data_parallelism_in_an_experiment_spreads_the_experts():
    model = {"title": "M", "architecture": "moe", "checkpoints": {"fp8": "Qwen/Qwen3.6-35B-A3B-FP8"}}
    workload = {"input_len": 8, "output_len": 8, "concurrency": 1, "requests": 1}
    matrix = [{"model": NAME, "weights": "fp8", "layout": ["dp2", "dp2+ep", "replicas2"]}]
    Path("x.yml").write_text(
        json.dumps({"title": "X", "workloads": {"w": workload}, "models": {NAME: model}, "matrix": matrix})
    )
    sizes = [
        cases.capacity(one, cards.find("h200")).predicted.weights_gib for one in load(Path("x.yml")).configurations
    ]
    assert sizes[0] == sizes[1] < sizes[2]


def test_replicas_of_a_model_with_experts_say_that_they_share_none():
    line = f"capacity {NAME} --weights fp8 --context 8k --gpu h200 --dp 3"
    assert "separate servers" in notes(line)
    assert notes(f"{line} --ep") == ""
