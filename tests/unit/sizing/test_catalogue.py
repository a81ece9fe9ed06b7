"""Finding cards and models, and reading config.json."""

import csv
import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest
from support import INFERBOOK, ROOT

import inferbook
from inferbook.analysis.tables import hardware
from inferbook.errors import InputError
from inferbook.sizing import cards, catalogue, families, models, pool
from inferbook.sizing.architecture import Attention, State

LLAMA = json.loads((ROOT / "tests/e2e/experiments/tiny-models/llama/config.json").read_text())
CARD = '[cards.mine]\nsource = "my quote"\nmemory_mib = 49152\nbandwidth_gb_s = 900\npower_w = 300\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(config):
    Path("config.json").write_text(json.dumps(config))
    return models.find("config.json")


@pytest.mark.parametrize(("kind", "make"), [("cards", cards.Card), ("models", models.Model)])
def test_shipped_entries_pass_the_checks_on_a_users_and_their_names_are_their_own(kind, make):
    shipped = tomllib.loads((ROOT / f"src/inferbook/sizing/data/{kind}.toml").read_text())[kind]
    known = catalogue.entries(kind, make)
    for name, entry in shipped.items():
        assert len(catalogue.checked(make, name, entry, name).source) > 20
        assert {catalogue.match(other, known).id for other in known[name].names} == {name}


def test_each_shipped_gpu_cites_known_works_and_every_address_that_its_source_names():
    ids = set(inferbook.load().sources["id"])
    for card in cards.known().values():
        addresses = {work for work in card.cites if work.startswith("https://")}
        assert card.cites and set(card.cites) - addresses <= ids
        assert {word.rstrip(".") for word in card.source.split() if word.startswith("https://")} <= addresses


@pytest.mark.parametrize(
    ("cites", "expected"),
    [
        ("", [["my quote", ""]]),
        ('cites = ["https://example.com/a"]', [["example.com", "https://example.com/a"]]),
        ('cites = ["https://github.com/a/b/pull/1"]', [["a/b", "https://github.com/a/b/pull/1"]]),
        ('cites = ["eight-cards", "a letter"]', [["“Running 8x RTX PRO 6000's”", ""], ["a letter", ""]]),
    ],
)
def test_a_users_gpu_is_shown_with_the_works_that_it_cites_or_else_its_source(cites, expected):
    Path("catalogue.toml").write_text(CARD + cites)
    cited = hardware.data_sheet_sources(["mine"], inferbook.load().sources)
    assert cited[["source", "link"]].fillna("").to_numpy().tolist() == expected


def test_the_three_editions_are_told_apart_and_no_name_is_guessed():
    editions = ("Server", "Workstation", "Max-Q Workstation")
    found = [cards.by_nvml_name(f"NVIDIA RTX PRO 6000 Blackwell {edition} Edition") for edition in editions]
    assert [(card.bandwidth_gb_s, card.power_w) for card in found] == [(1597, 600), (1792, 600), (1792, 300)]
    assert cards.by_nvml_name("NVIDIA H200 NVL") is None


def test_names_are_taken_as_typed_and_near_misses_get_a_suggestion():
    assert cards.find("RTX PRO 6000").id == "rtx-pro-6000-server"
    assert models.find("GEMMA-4-31B").id == models.find("google/gemma-4-31B-it").id == "gemma4-31b"
    with pytest.raises(InputError, match=r"Did you mean 'qwen3\.8-27b'\?"):
        models.find("qwen3.8-72b")
    with pytest.raises(InputError, match="'gpt-oss-120b' or 'gpt-oss-20b'"):
        models.find("gpt-oss")


@pytest.mark.parametrize(
    ("name", "billions"),
    [("llama-3.3-70b", 70), ("qwen3.6-35b-a3b", 35), ("nemotron-3-super", 120), ("qwen3.5-122b-a10b", 122)],
)
def test_parameters_add_up_to_the_models_name(name, billions):
    assert models.find(name).parameters.total == pytest.approx(billions * 1e9, rel=0.01)


def test_estimated_weights_cover_the_published_sizes_but_for_those_in_the_manual():
    def covers(model, format):
        estimate = pool.estimate(model, format)
        return abs(estimate.gib - model.weights_gib[format]) <= estimate.error_gib

    missed = {m.id for m in models.known().values() for format in m.weights_gib if not covers(m, format)}
    assert missed == {"gemma4-31b", "qwen3.8-27b", "qwen3.8-flash-next", "qwen3.6-35b-a3b", "qwen3-coder-30b-a3b"}


@pytest.mark.parametrize("table", sorted((ROOT / "results/published").glob("*.csv")), ids=lambda path: path.stem)
def test_every_model_of_a_published_table_is_listed(table):
    known = models.known()
    named = {line.get("model") for line in csv.DictReader(table.read_text().splitlines())} - {None, ""}
    named -= {"Nemotron-3-Ultra"}  # only its accuracy is on record, and not its config.json
    assert [name for name in named if not catalogue.match(name, known)] == []


def test_a_gpu_may_be_listed_under_gpus_as_well_as_cards():
    Path("catalogue.toml").write_text(CARD + CARD.replace("cards.mine", "gpus.other"))
    assert cards.find("other").memory_gib == cards.find("mine").memory_gib == 48


def test_a_users_own_entries_are_found_and_replace_shipped_ones():
    Path("mine.json").write_text(json.dumps(LLAMA))
    model = '[models."my-1.0"]\nsource = "mine"\nconfig = "mine.json"\nweights_gib = { fp8 = 3 }\n'
    Path("catalogue.toml").write_text(CARD + CARD.replace("mine", "h200") + 'nvml_names = ["NVIDIA H200"]\n' + model)
    assert cards.find("Mine").memory_gib == cards.by_nvml_name("NVIDIA H200").memory_gib == 48
    assert len(models.find("my-1.0").architecture.layers) == 4
    assert pool.weights(models.find("my-1.0"), "fp8").gib == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CARD.replace("power_w", "powr_w"), "Did you mean 'power_w'"),
        (CARD.replace("900", "nan"), "bandwidth_gb_s: nan"),
        (CARD.replace("900", '"-900"'), "bandwidth_gb_s"),
        (CARD.replace('source = "my quote"\n', ""), "source: Field required"),
        (CARD.replace("mine", "mine-1.5"), "quote a name"),
        (CARD.replace("cards", "card"), "'card' is not known"),
        ("[cards", "not valid TOML"),
    ],
)
def test_a_bad_catalogue_is_refused_by_its_key(text, message):
    Path("catalogue.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        cards.known()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "rwkv7"}, "model_type 'rwkv7' is not understood"),
        ({"architectures": ["RetNetForCausalLM"]}, "architecture 'RetNetForCausalLM'"),
        ({"model_type": "mllama", "text_config": LLAMA}, "'mllama'"),
        ({"model_type": None}, "'model_type' is missing"),
        ({"layer_types": ["full_attention"] * 3 + ["hyena"]}, "the kind 'hyena'"),
        ({"layer_types": ["full_attention"]}, "each of the 4 layers"),
        ({"kv_lora_rank": 512}, "'kv_lora_rank' is not understood"),
        ({"per_layer_config": {"1": {"head_dim": 8}}}, "'per_layer_config'"),
        ({"num_hidden_layers": None}, "'num_hidden_layers' is missing"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ({"num_key_value_heads": 0}, "num_key_value_heads: 0"),
        ({"head_dim": float("nan")}, "head_dim: nan"),
        ({"head_dim": "wide"}, "head_dim: 'wide'"),
    ],
)
def test_what_is_not_understood_is_named_and_never_guessed(changes, message):
    with pytest.raises(InputError, match=message):
        _ = read(LLAMA | changes).architecture


def test_nested_keys_a_bare_infinity_and_a_quantization_file_are_read():
    nemotron = models.find("nemotron-3-super")
    Path("hf_quant_config.json").write_text('{"quantization": {"kv_cache_quant_algo": "FP8"}}')
    found = read({"text_config": nemotron.config | {"time_step_limit": [0, float("inf")]}})
    assert (len(found.architecture.caches(State)), len(found.architecture.caches(Attention))) == (40, 8)
    assert found.declares_fp8_cache
    assert not nemotron.declares_fp8_cache


def test_a_window_that_is_switched_off_is_no_window():
    qwen = LLAMA | {"model_type": "qwen2", "architectures": None, "sliding_window": 64, "use_sliding_window": False}
    assert {cache.window for cache in read(qwen).architecture.caches(Attention)} == {0}


def test_gemmas_newer_notation_means_the_same():
    gemma = models.find("gemma4-31b")
    older = ("global_head_dim", "num_global_key_value_heads")
    newer = {key: value for key, value in gemma.config.items() if key not in older}
    wide = {str(layer): {"head_dim": 512, "num_key_value_heads": 4} for layer in range(5, 60, 6)}
    assert read(newer | {"per_layer_config": wide}).architecture == gemma.architecture


@pytest.mark.parametrize(
    ("name", "message"),
    [("org/missing", "was not found"), ("org/gated", "set HF_TOKEN"), ("org/empty", "'model_type' is missing")],
)
def test_a_hugging_face_id_is_fetched_or_refused(node, name, message):
    assert message in node.cli("capacity", name, "--context", "4k", "--kv-pool-gib", "1", code=2).stderr


def test_a_hugging_face_id_is_read_from_the_cache_when_offline(tmp_path):
    repository, commit = tmp_path / "hub/models--org--tiny", "a" * 40
    for path, text in {"refs/main": commit, f"snapshots/{commit}/config.json": json.dumps(LLAMA)}.items():
        (repository / path).parent.mkdir(parents=True)
        (repository / path).write_text(text)
    command = [*INFERBOOK, "capacity", "org/tiny", "--context", "1k", "--kv-pool-gib", "1", "--json"]
    env = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    assert json.loads(subprocess.check_output(command, env=env))["sessions"] == 512


def test_the_manual_lists_every_model_type():
    manual = (ROOT / "docs/catalogue.md").read_text()
    assert [name for name in families.MODEL_TYPES if f"`{name}`" not in manual] == []
