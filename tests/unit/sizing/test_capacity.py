"""The capacity model against real starts, published ones, and its own monotonicities."""

import json
from dataclasses import replace

import pytest
from capacity_check import assert_capacity_agrees
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

import inferbook
from inferbook.analysis.tables import capacity as tables
from inferbook.errors import InputError
from inferbook.sizing import capacity, cards, models, pool
from inferbook.sizing.serving import Serving

MODELS = models.known()
CARD = cards.find("rtx-pro-6000-server")
# Each is the command of a real start of vLLM 0.33.0 on a CPU, with the tokens that it logged.
CPU_STARTS = [json.loads(line) for line in (ROOT / "tests/unit/sizing/cpu-starts.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("start", CPU_STARTS, ids=lambda start: start["command"][2].split("/")[-1])
def test_real_cpu_starts_agree_to_the_token(start):
    assert_capacity_agrees(start, ROOT)


def test_every_miniature_was_really_started():
    folders = {str(path.parent.relative_to(ROOT)) for path in ROOT.glob("tests/**/tiny-models/*/config.json")}
    assert folders == {start["command"][2] for start in CPU_STARTS}


def test_the_shipped_start_agrees_and_a_wrong_figure_would_not():
    start = json.loads(min(ROOT.glob("results/shipped/starts/*/start.json")).read_text())
    assert_capacity_agrees(start, ROOT)
    start["capacity"]["tokens"] += 128
    with pytest.raises(AssertionError):
        assert_capacity_agrees(start, ROOT)


def test_published_startups_are_within_one_percent():
    starts = tables.published_starts(inferbook.load(ROOT))
    error = starts["predicted"] / starts["max_concurrency"] - 1
    # That log does not state the smaller KV cache, so the prediction must be too high.
    unlike_gpus = starts["note"].str.contains("the smaller pool counts", na=False)
    assert len(starts) == len((ROOT / "results/published/kv-startups.csv").read_text().splitlines()) - 1
    assert (error[unlike_gpus] > 0.01).tolist() == [True]
    assert error[~unlike_gpus].abs().max() <= 0.01


def gib(name, context=32768, **settings):
    return capacity.footprint(MODELS[name], Serving(**settings), context).gib


@pytest.mark.parametrize(("kv_dtype", "tokens"), [("bf16", 784), ("fp8", 1568)])
def test_a_hybrids_page_grows_to_cover_a_state(kv_dtype, tokens):
    serving = Serving(kv_dtype=kv_dtype, prefix_caching=False)
    assert capacity.footprint(MODELS["qwen3.8-27b"], serving, 1).block_tokens == tokens


@pytest.mark.parametrize(
    ("name", "version", "states"),
    [
        *(("qwen3.8-27b", (0, 27), 1), ("qwen3.8-27b", (0, 28), 2), ("qwen3.8-27b", (0, 33), 3)),
        *(("nemotron-3-super", (0, 31), 2), ("nemotron-3-super", (0, 32), 3)),
    ],
)
def test_states_kept_by_default_follow_the_release(name, version, states):
    groups = {"qwen3.8-27b": 3, "nemotron-3-super": 5}[name]
    assert capacity.footprint(MODELS[name], Serving(version=version), 1).blocks == 1 + groups * states


def test_before_0_28_mambas_prefix_cache_keeps_a_state_for_every_block():
    on, off = (gib("nemotron-3-super", 2**18, version=(0, 27), prefix_caching=caching) for caching in (True, False))
    assert on > 5 * off


def test_from_0_26_windows_are_charged_two_batches_and_the_card_sets_the_batch():
    assert gib("gemma4-31b", version=(0, 26)) == gib("gemma4-31b", version=(0, 25), max_num_batched_tokens=16384)
    assert gib("gemma4-31b", card=cards.find("rtx-5090")) == gib("gemma4-31b", max_num_batched_tokens=2048)


def test_deepseek_v4_follows_its_published_start_and_vllms_planner():
    v4 = MODELS["deepseek-v4-flash"]
    assert capacity.sessions(v4, Serving(tp=4, version=(0, 25)), 2**18, 43.02) == pytest.approx(11.13, abs=0.005)
    # What vLLM 0.33.0's own grouping functions returned for these layers' pages.
    planned = capacity.footprint(v4, Serving(version=(0, 33)), 2**17)
    assert (planned.blocks, planned.block_bytes) == (7194, 1002240)


def test_what_tensor_and_pipeline_parallelism_divide():
    assert gib("llama-3.3-70b", tp=8) == gib("llama-3.3-70b", pp=8) == gib("llama-3.3-70b") / 8
    assert gib("llama-3.3-70b", tp=16) == gib("llama-3.3-70b", tp=8)  # it has 8 KV heads
    assert gib("deepseek-r1", tp=8) == gib("deepseek-r1") == 8 * gib("deepseek-r1", tp=8, dcp=8)
    assert gib("deepseek-r1", pp=2) == pytest.approx(gib("deepseek-r1") * 31 / 61)  # the fuller stage counts


def test_auto_means_fp8_where_the_checkpoint_declares_it():
    kinds = [capacity.kv_dtype(models.find(n), Serving()) for n in ("Qwen/Qwen3.6-27B", "nvidia/Qwen3.6-27B-NVFP4")]
    assert kinds == ["bf16", "fp8"]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("qwen3.8-27b", {"tp": 3}, "does not divide"),
        ("llama-3.3-70b", {"mtp_tokens": 3}, "no multi-token prediction"),
        ("llama-3.3-70b", {"tp": 8, "dcp": 2}, "needs tp 16"),
        ("gemma4-31b", {"tp": 2, "dcp": 2}, "sliding windows"),
        ("llama-3.1-8b", {"pp": 33}, "32 layers"),
        ("deepseek-v4-flash", {"version": (0, 19)}, "vLLM 0.20 and later"),
        ("llama-3.1-8b", {"tp": 0}, "tp: 0"),
        ("llama-3.1-8b", {"kv_dtype": "fp7"}, "Did you mean 'fp8'"),
    ],
)
def test_impossible_settings_are_refused(name, settings, message):
    with pytest.raises(InputError, match=message):
        gib(name, **settings)


# GLM-5.3-Flash is refused for the earlier of these releases.
any_model = st.sampled_from([model for model in MODELS.values() if model.id != "glm-5.3-flash"])
servings = st.builds(
    Serving,
    pp=st.integers(1, 4),
    kv_dtype=st.sampled_from(["bf16", "fp8"]),
    prefix_caching=st.booleans(),
    version=st.tuples(st.just(0), st.integers(20, 35)),
)
contexts, pools = st.integers(1, 2**20), st.floats(0, 200)


@given(any_model, servings, contexts, contexts, pools, pools)
def test_more_memory_and_shorter_contexts_never_fit_fewer(model, serving, a, b, x, y):
    more = capacity.sessions(model, serving, min(a, b), max(x, y))
    assert more >= capacity.sessions(model, serving, max(a, b), max(x, y))
    assert more >= capacity.sessions(model, serving, min(a, b), min(x, y)) >= 0


@given(any_model, servings, contexts, st.integers(1, 2**15), st.integers(1, 8))
def test_a_larger_batch_never_fits_more_and_copies_add_up(model, serving, context, batch, copies):
    def sessions(**changes):
        return capacity.sessions(model, replace(serving, **changes), context, 50)

    assert sessions(max_num_batched_tokens=batch) >= sessions(max_num_batched_tokens=2 * batch)
    assert sessions(dp=copies) == pytest.approx(copies * sessions())


@given(any_model, servings, st.integers(2**15, 2**20))
def test_a_long_session_is_cheaper_in_fp8_and_dearer_with_drafts(model, serving, context):
    def size(**changes):
        return capacity.footprint(model, replace(serving, prefix_caching=False, pp=1, **changes), context).gib

    assert size(kv_dtype="fp8") <= size(kv_dtype="bf16") or model.id == "deepseek-v4-flash"  # its scratch is FP32
    assert model.architecture.draft is None or size(mtp_tokens=3) >= size()


@given(any_model, st.floats(1, 500), st.floats(1, 500), st.floats(0.1, 1), st.floats(0.1, 1))
def test_lighter_weights_and_a_larger_share_never_shrink_the_pool(model, a, b, u, v):
    def left(weights_gib, share):
        return pool.predict(model, Serving(gpu_memory_utilization=share), CARD, pool.Weights(weights_gib, 1, "given"))

    best = left(min(a, b), max(u, v))
    assert best.high_gib >= best.gib >= best.low_gib >= 0
    assert best.gib >= max(left(max(a, b), max(u, v)).gib, left(min(a, b), min(u, v)).gib)


def test_shared_experts_leave_more_room_and_a_draft_layer_less():
    model = MODELS["qwen3.6-35b-a3b"]

    def loaded(**settings):
        return pool.predict(model, Serving(**settings), CARD, pool.weights(model, "bf16")).weights_gib

    assert loaded(tp=2) < loaded(dp=2, ep=True) < loaded(dp=2) == loaded() < loaded(mtp_tokens=1)
