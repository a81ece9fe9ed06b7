"""How an experiment's settings reach SGLang and llama.cpp, and which are refused."""

import shlex

import pytest
import yaml
from support import identity

from inferbook.engines import launch
from inferbook.errors import InputError
from inferbook.spec.experiment import load, select
from inferbook.spec.settings import Settings, engine_parts
from inferbook.store.records import EngineId

MODEL = {
    "architecture": "moe",
    "checkpoints": {"bf16": "org/a", "Q8_0": "org/a-GGUF/a-Q8_0.gguf@abc1234", "q4_0": "./a-Q4_0.gguf"},
    "speculation": {
        "dflash": {"method": "dflash", "model": "org/draft", "num_speculative_tokens": 7},
        "tuned": {"method": "mtp", "num_speculative_tokens": 2, "moe_backend": "triton"},
        "medusa": {"method": "medusa", "num_speculative_tokens": 2},
    },
}
LLAMA = {"engine": "llama.cpp", "quantization": "q8_0", "context": 1024, "max_num_seqs": 4}
SGLANG = {"engine": "sglang"}


@pytest.fixture
def experiment(tmp_path):
    def write(*matrix, model=MODEL, **keys):
        file = tmp_path / "x.yml"
        text = {"workloads": "small", "models": {"a": model}, "matrix": list(matrix), **keys}
        file.write_text(yaml.safe_dump(text, sort_keys=False))
        return load(file)

    return write


@pytest.mark.parametrize(
    ("block", "words"),
    [
        (LLAMA, "--ctx-size 4096 --parallel 4 --no-kv-unified"),
        (LLAMA, "/snapshots/abc1234/a-Q8_0.gguf"),
        (LLAMA, "--no-cache-prompt --cache-ram 0"),
        (LLAMA | {"layout": "pp2"}, "--device CUDA0,CUDA1 --n-gpu-layers all --split-mode layer"),
        (LLAMA | {"kv_dtype": "q8_0"}, "--cache-type-k q8_0 --cache-type-v q8_0"),
        (LLAMA | {"speculation": "mtp"}, "--spec-type draft-mtp --spec-draft-n-max 3"),
        (LLAMA | {"flags": {"flash-attn": False}}, "--flash-attn off"),
        (SGLANG | {"kv_dtype": "fp8"}, "--kv-cache-dtype fp8_e4m3 --disable-radix-cache"),
        (SGLANG | {"layout": "dp2"}, "--dp-size 2"),
        (SGLANG | {"layout": "dp2+ep"}, "--tp-size 2 --attn-dp-size 2 --ep-size 2"),
        (SGLANG | {"layout": "dp2+ep", "max_num_seqs": 8}, "--max-running-requests 16"),
        (SGLANG | {"speculation": "mtp"}, "NEXTN --speculative-num-draft-tokens 4 --speculative-num-steps 3"),
        (SGLANG | {"speculation": "dflash"}, "--speculative-draft-model-path org/draft"),
        (SGLANG | {"speculation": "tuned"}, "--speculative-moe-runner-backend triton"),
    ],
)
def test_a_setting_becomes_the_engines_flags(experiment, block, words):
    [configuration] = experiment(block).configurations
    assert words in shlex.join(launch(configuration).command())


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (LLAMA | {"kv_dtype": "fp8"}, r"x.yml:\d+: matrix\[0\].kv_dtype: llama.cpp has no fp8 KV cache"),
        (LLAMA | {"gpu_memory_utilization": 0.9}, r"\.gpu_memory_utilization: llama.cpp has no `gpu_memory_util"),
        (LLAMA | {"parallelism": "dp2"}, r"\.parallelism: llama.cpp cannot run dp2"),
        (LLAMA | {"layout": "replicas2"}, r"\.layout: inferbook cannot put a router in front of llama.cpp"),
        (LLAMA | {"layout": "tp2", "pcie_workarounds": True}, r"\.pcie_workarounds: llama.cpp has no switch"),
        (LLAMA | {"attention_backend": "flashinfer"}, r"\.attention_backend: llama.cpp has no flashinfer"),
        (LLAMA | {"speculation": "tuned"}, r"\.speculation: .* has no `moe_backend`"),
        (LLAMA | {"speculation": "dflash"}, r"\.speculation: llama.cpp reads only GGUF files"),
        (LLAMA | {"quantization": "bf16"}, r"\.quantization: llama.cpp reads only GGUF files"),
        (LLAMA | {"max_num_seqs": 257}, r"\.max_num_seqs: .* at most 256"),
        ({"engine": "llama.cpp", "quantization": "q8_0"}, r"\.engine: .* Set `max_num_seqs`"),
        (LLAMA | {"flags": {"ctx_size": 1}}, r"flags.ctx_size: inferbook sets or forbids this flag. Use `context`"),
        (SGLANG | {"layout": "1p1d"}, r"\.layout: inferbook cannot put a router in front of SGLang"),
        (SGLANG | {"speculation": "medusa"}, r"\.speculation: .* 'medusa' for SGLang"),
        (SGLANG | {"quantization": "q8_0"}, r"\.quantization: inferbook does not serve GGUF files with SGLang"),
        ({"quantization": "q8_0"}, "Add `engine: llama.cpp`"),
        ({"kv_dtype": "q8_0"}, r"\.kv_dtype: vLLM has no q8_0 KV cache"),
        ({"engine": "llamacpp"}, "Did you mean 'llama.cpp'"),
    ],
)
def test_a_setting_that_an_engine_lacks_is_refused_by_name(experiment, block, message):
    [configuration] = experiment(block).configurations
    with pytest.raises(InputError, match=message):
        launch(configuration)


@pytest.mark.parametrize(
    ("checkpoints", "message"),
    [
        ({"q8_0": "org/a-GGUF/a.gguf"}, "Add `tokenizer`"),
        ({"q8_0": "org/a-GGUF"}, "a GGUF checkpoint is a .gguf file"),
        ({"q8_0": "org/a-GGUF:Q8_0"}, "Write a GGUF file as owner/name/file.gguf"),
        ({"q8": "org/a-GGUF/a.gguf"}, "A GGUF file goes by its type"),
    ],
)
def test_a_gguf_checkpoint_that_cannot_work_is_refused(experiment, checkpoints, message):
    with pytest.raises(InputError, match=message):
        experiment(LLAMA, model={"architecture": "dense", "checkpoints": checkpoints})


def test_each_engine_gets_only_its_own_defaults_and_cpu_settings(experiment):
    engines = {
        "vllm": {"gpu_memory_utilization": 0.5, "cpu": {"flags": {"dtype": "float32"}}},
        "llama.cpp": {"cpu": {"flags": {"threads": 1}}},
    }
    vllm, llama = experiment({"engine": "vllm"}, LLAMA, engines=engines, cpu={"kv_dtype": "auto"}).configurations
    assert vllm.name == "a/bf16/1gpu"
    assert launch(vllm).flags["gpu-memory-utilization"] == 0.5
    assert launch(vllm, on_cpu=True).flags.keys() & {"dtype", "threads"} == {"dtype"}
    assert launch(llama, on_cpu=True).flags.keys() & {"dtype", "threads", "cache-type-k"} == {"threads"}


def test_defaults_for_an_engine_that_no_configuration_has_are_refused(experiment):
    with pytest.raises(InputError, match=r"engines\.llamacpp: no configuration has this engine"):
        experiment(LLAMA, engines={"llamacpp": {"context": 512}})


@pytest.mark.parametrize("block", [SGLANG, LLAMA | {"layout": "pp2"}])
def test_what_needs_a_gpu_is_skipped_on_the_cpu_and_not_changed(experiment, block):
    [configuration] = experiment(block, cpu={"kv_dtype": "auto"}).configurations
    assert "GPU" in launch(configuration, on_cpu=True).obstacle


@pytest.mark.parametrize(("only", "count"), [("vllm", 1), ("engine=llama.cpp", 2), ("Q8_0", 1), ("weights=q4_0", 1)])
def test_only_selects_by_engine_and_by_gguf_type(experiment, only, count):
    found = experiment({"engine": ["vllm", "sglang"]}, LLAMA | {"quantization": ["q8_0", "q4_0"]})
    assert len(select([found], [only])) == count


@pytest.mark.parametrize(
    ("written", "parts"),
    [
        ("0.25.1", ("vllm", "0.25.1")),
        ("vLLM", ("vllm", "default")),
        ("vllm@0.25.1", ("vllm", "0.25.1")),
        ("python@3.12/bin/vllm", ("vllm", "python@3.12/bin/vllm")),
        ("SGLang", ("sglang", "default")),
        ("sglang@1.0.0", ("sglang", "1.0.0")),
        ("llama.cpp@~/build/llama-server", ("llama.cpp", "~/build/llama-server")),
    ],
)
def test_an_engine_is_a_name_a_version_or_a_path(written, parts):
    assert engine_parts(Settings(engine=written).engine) == parts


def test_the_engines_name_is_in_a_runs_key_and_absent_for_vllm():
    assert "name" not in identity().engine.model_dump()
    assert identity(engine=EngineId(name="sglang", version="0.33.0", build="official")).key != identity().key
