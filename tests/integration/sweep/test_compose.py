"""`export compose`: what the file serves. The real Compose and the real vLLM judge it in tests/e2e."""

from pathlib import Path

import pytest
import yaml
from support import ONE, answer, experiment_text, invoke

from inferbook.errors import InputError

QWEN = {"mine": {"architecture": "dense", "checkpoints": {"fp8": "Qwen/Qwen3.8-27B-FP8"}}}
PLAN = "plan qwen3.6-35b-a3b --quantization fp8 --input-len 8k --output-len 512 --users 300 --gpus 2 --write best.yml"


@pytest.fixture(autouse=True)
def outside_any_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def services(flags="", **keys):
    Path("x.yml").write_text(experiment_text(**keys))
    return yaml.safe_load(Path(answer(f"export compose x.yml {flags}")["path"]).read_text())["services"]


def value(service, flag):
    return service["command"][service["command"].index(flag) + 1]


def gpus(service):
    return service["deploy"]["resources"]["reservations"]["devices"][0]["device_ids"]


def test_a_plans_file_is_served_as_its_best_choice_with_the_catalogues_parsers():
    invoke(PLAN)
    found = answer("export compose best.yml")
    expected = {"replicas": 2, "served_name": "qwen3.6-35b-a3b", "prefix_caching": True}
    expected |= {"reasoning_parser": "qwen3", "tool_parser": "qwen3_coder"}
    assert {key: found[key] for key in expected} == expected


def test_the_planned_replicas_are_only_for_the_first_configuration():
    found = services("--only tp2", production_replicas=4, matrix=[{"layout": ["1gpu", "tp2"]}])
    assert list(found) == ["vllm"]


def test_the_files_own_parser_wins_over_the_catalogues():
    found = services(models={"mine": QWEN["mine"] | {"tool_parser": "hermes"}}, matrix=[{"weights": "fp8"}])["vllm"]
    assert (value(found, "--tool-call-parser"), value(found, "--reasoning-parser")) == ("hermes", "qwen3")


def test_each_replica_has_its_own_gpus():
    found = services("--gpu-ids '4, 5,7,6'", matrix=[{"layout": "replicas2+tp2"}])
    assert [gpus(found[name]) for name in ("vllm-0", "vllm-1")] == [["4", "5"], ["7", "6"]]


def test_only_the_router_is_published_and_only_on_loopback():
    found = services("--replicas 2 --port 9000")
    assert {name: one["ports"] for name, one in found.items() if "ports" in one} == {
        "router": ["${BIND_ADDRESS:-127.0.0.1}:9000:9000"]
    }


def test_a_dense_models_data_parallelism_becomes_replicas():
    found = services(models=QWEN, matrix=[{"weights": "fp8", "layout": "dp2"}])
    assert list(found) == ["vllm-0", "vllm-1", "router"]
    assert "--data-parallel-size" not in found["vllm-0"]["command"]


def test_shared_experts_stay_in_one_server():
    assert value(services(matrix=[{"layout": "dp2+ep"}])["vllm"], "--data-parallel-size") == "2"


def test_prefix_caching_can_be_turned_off():
    assert "--no-enable-prefix-caching" in services("--no-prefix-caching")["vllm"]["command"]


def test_the_key_is_never_written(monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "sk-0123456789abcdef")
    assert "sk-0123456789abcdef" not in str(services())


def test_the_measured_commit_is_served(node, monkeypatch):
    monkeypatch.chdir(node.root)
    node.write(workloads=ONE)
    node.run()
    assert node.hub.commit("org/a") in Path(answer("export compose experiments/x.yml")["path"]).read_text()


def test_an_edited_file_is_kept_unless_forced():
    services()
    Path("deploy/compose.yaml").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        services()
    assert Path("deploy/compose.yaml").read_text() == "mine"
    assert "vllm" in services("--force")


@pytest.mark.parametrize(
    ("flags", "block", "message"),
    [
        ("--only a", {"layout": ["1gpu", "tp2"]}, "x.yml --only a/bf16/tp2"),
        ("--gpu-ids 0", {"layout": "tp2"}, "each of the service's 2 GPUs"),
        ("--gpu-ids 1,1", {"layout": "tp2"}, "2 GPUs once"),
        ("--gpu-ids all", {}, "--gpu-ids"),
        ("--replicas 9", {"layout": "tp2"}, "18 GPUs"),
        ("--image vllm/vllm-openai:latest", {}, "not pinned"),
        ("--image registry:5000/vllm", {}, "not pinned"),
        ("--served-name ' '", {}, "--served-name"),
        ("--served-name=-x", {}, "dash"),
        ("--output x.yml/inside.yaml", {}, "is a file"),
        ("", {"layout": "1p1d"}, "API key"),
        ("", {"flags": {"load-format": "dummy"}}, "random weights"),
        ("", {"engine": "sglang"}, "SGLang"),
    ],
)
def test_what_cannot_be_served_is_refused(flags, block, message):
    with pytest.raises(InputError, match=message):
        services(flags, matrix=[{"model": "a"} | block])
    assert not Path("deploy").exists()
