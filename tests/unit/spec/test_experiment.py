import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, experiment_text

from inferbook.engines import launch
from inferbook.errors import InputError
from inferbook.spec import prices
from inferbook.spec.experiment import load, load_all, select
from inferbook.spec.layout import Layout

MODEL = """\
models:
  m:
    architecture: dense
    attention_heads: 6
    checkpoints: {bf16: org/m, fp8: org/m-fp8}
"""


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "x.yml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "x.yml"

    return write


def names(experiment):
    return [c.name for c in experiment.configurations]


def test_axes_multiply_and_exclusions_remove(file):
    text = "matrix:\n- {weights: [bf16, FP8], layout: [1gpu, TP2]}\nexclude: [{weights: fp8, layout: tp2}, m/bf16/1gpu]"
    assert names(load(file(MODEL + text))) == ["m/bf16/tp2", "m/fp8/1gpu"]


def test_overlapping_blocks_and_idle_settings_add_nothing(file):
    text = "matrix:\n- {layout: [1gpu, tp2], pcie_workarounds: [false, true]}\n- {layout: tp2}"
    assert names(load(file(MODEL + text))) == ["m/bf16/1gpu", "m/bf16/tp2", "m/bf16/tp2/pcie_workarounds=true"]


def test_every_axis_reaches_the_command(file):
    block = {
        "layout": "dp2+tp2+pp2+ep",
        "speculation": "dflash",
        "kv_dtype": "fp8",
        "attention_backend": "flashinfer",
        "prefix_caching": True,
        "context": "128K",
        "pcie_workarounds": True,
        "engine": "0.25.1",
        "flags": {"--block_size": 256, "async-scheduling": False, "sizes": [1, 2], "hf-overrides": {"a": True}},
        "env": {"A": 1},
    }
    draft = {"method": "dflash", "model": "org/draft@v2", "num_speculative_tokens": 7}
    models = {"a": {"architecture": "moe", "checkpoints": {"bf16": "org/a"}, "speculation": {"dflash": draft}}}
    [c] = load(file(experiment_text(models=models, matrix=[block]))).configurations
    assert " ".join(launch(c).command()) == (
        "vllm serve org/a --host 127.0.0.1 --port 8000 --max-model-len 131072 --max-num-seqs 256 "
        "--gpu-memory-utilization 0.9 --kv-cache-dtype fp8 --enable-prefix-caching --tensor-parallel-size 2 "
        "--pipeline-parallel-size 2 --data-parallel-size 2 --enable-expert-parallel --attention-backend FLASHINFER "
        '--speculative-config {"method":"dflash","num_speculative_tokens":7,"model":"org/draft","revision":"v2"} '
        '--disable-custom-all-reduce --block-size 256 --no-async-scheduling --sizes 1 2 --hf-overrides {"a":true}'
    )
    assert launch(c).env == {"NCCL_P2P_DISABLE": "1", "A": "1"}
    assert (c.layout.gpus, c.settings.engine) == (8, "0.25.1")


def test_a_block_overrides_its_model_which_overrides_the_defaults(file):
    text = """\
    settings: {max_num_seqs: 2, context: 64k, flags: {b: 2}}
defaults: {max_num_seqs: 1, context: 32k, kv_dtype: fp8, flags: {a: 1, b: 1, c: 1}}
matrix: [{max_num_seqs: 3, flags: {c: null}}]"""
    flags = launch(load(file(MODEL + text)).configurations[0]).flags
    assert [flags.get(f) for f in ("max-num-seqs", "max-model-len", "kv-cache-dtype", *"abc")] == [
        *(3, 65536, "fp8"),
        *(1, 2, None),
    ]


@pytest.mark.parametrize(
    ("text", "where", "remedy"),
    [
        ("matirx: []", ":6: matirx", "Did you mean 'matrix'?"),
        ("matrix:\n- layuot: tp2", ":7: matrix[0].layuot", "from: model, quantization, parallelism, speculative, kv"),
        ("matrix:\n- weights: fp88", ":7: matrix[0].weights", "Did you mean 'fp8'?"),
        ("matrix:\n- model: n", ":7: matrix[0].model", "Choose from: m."),
        ("matrix:\n- kv_dtype: pf8", ":7: matrix[0].kv_dtype", "Did you mean 'fp8'?"),
        ("matrix:\n- attention_backend: flashinfr", ":7: matrix[0].attention_backend", "Did you mean 'flashinfer'?"),
        ("matrix:\n- speculation: dflash", ":7: matrix[0].speculation", "models.m.speculation"),
        ("matrix:\n- layout: tp4", ":7: matrix[0].layout", "Use tp2, tp3, tp6."),
        ("matrix:\n- layout: dp2+ep", ":7: matrix[0].layout", "Drop +ep"),
        ("matrix:\n- layout: ep", ":7: matrix[0].layout", "Write dp2+ep"),
        ("matrix:\n- layout: tp0", ":7: matrix[0].layout", "Write 1gpu"),
        ("matrix:\n- layout: tp2+tp2", ":7: matrix[0].layout", "Write 1gpu"),
        ("matrix:\n- layout: dp999", ":7: matrix[0].layout", "at most 16"),
        ("matrix:\n- layout: []", ":7: matrix[0].layout", "Give a value"),
        ("matrix:\n- context: -1", ":7: matrix[0].context", "greater than 0"),
        ("matrix:\n- context: 4k", ": workloads", "Raise `context`"),
        ("matrix:\n- gpu_memory_utilization: .nan", ":7: matrix[0].gpu_memory_utilization", "finite"),
        ("matrix:\n- engine: 0.30", ":7: matrix[0].engine", "whole version"),
        ("matrix:\n- flags: {tensor_parallel_size: 2}", ":7: matrix[0].flags", "Use `layout`."),
        ("matrix:\n- flags: {api-key: x}", ":7: matrix[0].flags", "Export it"),
        ("matrix:\n- flags: {hf-token: true}", ":7: matrix[0].flags.hf-token", "Remove it"),
        ("matrix: [{}]\ndefaults:\n  flags: {--no-enable_prefix_caching: true}", ":8: defaults.flags", "prefix_c"),
        ("matrix: [{}]\ncpu:\n  flags: {speculative-config.method: mtp}", ":8: cpu.flags", "Use `speculation`."),
        ("    settings: {flags: {port: 1}}\nmatrix: [{}]", ":6: models.m.settings.flags.port", "Remove it."),
        ("matrix:\n- engine: vlm", ":7: matrix[0].engine", "Did you mean 'vllm'?"),
        ("matrix:\n- quantization: fp88", ":7: matrix[0].quantization", "Did you mean 'fp8'?"),
        ("matrix:\n- parallelism: tp0", ":7: matrix[0].parallelism", "Write 1gpu"),
        ("matrix:\n- parallelism: replicas2+copies2", ":7: matrix[0].parallelism", "Write 1gpu"),
        ("matrix:\n- quantisation: fp8", ":7: matrix[0].quantisation", "Did you mean 'quantization'?"),
        ("matrix:\n- weights: fp8\n  quantization: fp8", ":8: matrix[0].quantization", "another name for `weights`"),
        ("matrix: [{}]\ndefaults: {layout: tp2, parallelism: tp2}", ":7: defaults.parallelism", "Keep one"),
        ("matrix: [{}]\ncpu:\n  speculative: mtp", ":8: cpu.speculative", "Move it"),
        ("matrix:\n- flags: --enforce-eager", ":7: matrix[0].flags", "`key: value`"),
        ("matrix:\n- env: {HF_TOKEN: x}", ":7: matrix[0].env", "Export it"),
        ("matrix:\n- layout: tp2\n  layout: dp2", ":8: matrix[0].layout", "already given on line 7"),
        ("matrix: [{}]\ndefaults: {kv_dtype: [bf16, fp8]}", ":7: defaults.kv_dtype", "into `matrix`"),
        ("matrix: [{}]\nexclude: [{weights: bf61}]", ":7: exclude[0].weights", "Did you mean 'bf16'?"),
        ("matrix: [{}]\nexclude: [{weights: bf16}]", ":7: exclude", "Narrow it"),
        ("matrix: [{}]\nheadline: [m/bf16/1gp]", ":7: headline[0]", "Did you mean 'm/bf16/1gpu'?"),
        ("matrix: [{}]\nworkloads: standrd", ":7: workloads", "Did you mean 'standard'?"),
        ("matrix: [{}]\nworkloads: {w: {input_len: 1}}", ":7: workloads.w.output_len", "Add it"),
        ("matrix: [{}]\ncpu: {layout: tp2}", ":7: cpu.layout", "Move it"),
        ("matrix: [{}]\nrepeats: 0", ":7: repeats", "greater than 0"),
        ("matrix: &a [*a]", ":6: matrix", "aliases"),
        ("matrix: [", ":6: not valid YAML", "Check indentation"),
        ("", ": matrix", "Add it"),
    ],
)
def test_a_mistake_is_refused_with_file_key_and_remedy(file, text, where, remedy):
    path = file(MODEL + text)
    with pytest.raises(InputError) as refusal:
        for configuration in load(path).configurations:
            launch(configuration)  # only an engine knows its own flags
    assert str(refusal.value).startswith(f"{path}{where}")
    assert remedy in str(refusal.value)


ALIASED = """\
    speculative: {mine: {method: ngram, num_speculative_tokens: 2}}
defaults: {quantization: fp8}
matrix: [{parallelism: [tp2, replicas2, replicas3], speculative: [none, mine]}]
exclude: [{parallelism: replicas3}, m/fp8/replicas2/mine]
"""


def test_aliases_give_the_configurations_of_the_stored_names(file):
    aliased = load(file(MODEL + ALIASED))
    text = ALIASED.replace("quantization", "weights").replace("parallelism", "layout").replace("replicas", "copies")
    assert aliased.configurations == load(file(MODEL + text.replace("speculative:", "speculation:"))).configurations
    assert names(aliased) == ["m/fp8/tp2", "m/fp8/tp2/mine", "m/fp8/copies2"]


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        ("replicas2", "m/fp8/copies2"),
        ("m/fp8/replicas2", "m/fp8/copies2"),
        ("parallelism=replicas*", "m/fp8/copies2"),
        ("fp8/replicas2", "m/fp8/copies2"),
        ("quantization=fp8,speculative=mine", "m/fp8/tp2/mine"),
    ],
)
def test_only_takes_the_aliases(file, only, expected):
    assert [c.name for _, c in select([load(file(MODEL + ALIASED))], [only])] == [expected]


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        ("fp8/tp2", ["m/fp8/tp2", "m/fp8/tp2/mine"]),
        ("FP8/TP2", ["m/fp8/tp2", "m/fp8/tp2/mine"]),
        ("tp2/mine", ["m/fp8/tp2/mine"]),
        ("fp8/tp*,mine", ["m/fp8/tp2/mine"]),
        ("m/fp8/tp2", ["m/fp8/tp2"]),
        ("{experiment}/m/fp8/tp2", ["m/fp8/tp2"]),
        ("{experiment}/m/fp8/replicas2", ["m/fp8/copies2"]),
        ("{experiment}/m", ["m/fp8/tp2", "m/fp8/tp2/mine", "m/fp8/copies2"]),
    ],
)
def test_only_takes_whole_parts_of_a_name(file, only, expected):
    experiment = load(file(MODEL + ALIASED))
    assert [c.name for _, c in select([experiment], [only.format(experiment=experiment.name)])] == expected


@pytest.mark.parametrize("only", ["p8/tp2", "fp8/tp", "tp2/fp8"])
def test_only_refuses_cut_or_swapped_parts(file, only):
    with pytest.raises(InputError, match="no configuration matches"):
        select([load(file(MODEL + ALIASED))], [only])


def test_a_misspelt_term_gets_a_hint_in_the_printed_spelling(file):
    with pytest.raises(InputError, match="Did you mean 'replicas2'"):
        select([load(file(MODEL + ALIASED))], ["replica2"])


@pytest.mark.parametrize(
    ("printed", "stored", "keys"),
    [("repeated", "resent", {}), ("interference", "intruder", {"concurrency": 2, "output_len": 8})],
)
def test_a_kind_of_workload_is_the_same_in_either_spelling(file, printed, stored, keys):
    def workloads(kind):
        return load(file(experiment_text(workloads={"w": {"kind": kind, "input_len": 64, **keys}}))).workloads

    assert workloads(printed) == workloads(stored)


def test_a_flag_with_the_name_of_an_alias_is_still_selected_as_a_flag(file):
    experiment = load(file(MODEL + "matrix: [{weights: fp8}, {flags: {quantization: fp8}}]"))
    assert [c.name for _, c in select([experiment], ["quantization=fp8"])] == ["m/bf16/1gpu/quantization=fp8"]


def test_an_absurd_matrix_is_refused_before_it_is_expanded(file):
    axis = list(range(40_000, 40_500))
    block = {"context": axis, "max_num_seqs": [*axis], "env": [{"A": n} for n in axis]}
    with pytest.raises(InputError, match="125,000,000 combinations"):
        load(file(experiment_text(matrix=[block])))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_alike(file, encoding):
    assert names(load(file((MODEL + "matrix: [{}]").replace("\n", "\r\n").encode(encoding)))) == ["m/bf16/1gpu"]


_KEYS = st.sampled_from(["model", "layout", "flags", "env", "context", "speculation", "engine", "weights", "x"])
_LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
_JUNK = st.recursive(_LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=2))


@given(st.sampled_from(["matrix", "defaults", "exclude", "models", "workloads", "named_by", "cpu"]), _JUNK)
def test_junk_loads_or_is_refused_by_name(tmp_path_factory, key, junk):
    path = tmp_path_factory.getbasetemp() / "junk.yml"
    path.write_text(experiment_text(**{key: junk}))
    try:
        assert load(path).configurations
    except InputError as refusal:
        assert str(refusal).startswith(str(path))


@given(st.integers(1, 4), st.integers(1, 2), st.integers(1, 2))
def test_a_layout_reads_back_from_its_name(tp, pp, dp):
    layout = Layout(tp, pp, dp, ep=tp * dp > 1)
    assert Layout.parse(str(layout)) == layout


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        (["qwen3.6-35b-a3b/bf16/tp2"], ["qwen3.6-35b-a3b/bf16/tp2"]),
        (["FP8,mtp,*35b*,tp2"], ["qwen3.6-35b-a3b/fp8/tp2/mtp"]),
        (["pp2", "ngram"], ["qwen3.6-35b-a3b/nvfp4/pp2", "qwen3.6-35b-a3b/nvfp4/tp2/ngram"]),
        (["headline,layout=tp2"], ["qwen3.5-122b-a10b/nvfp4/tp2"]),
    ],
)
def test_only_selects(only, expected):
    assert [c.name for _, c in select(load_all(ROOT / "experiments/qwen-moe.yml"), only)] == expected


@pytest.mark.parametrize(("only", "remedy"), [("nvpf4", "Did you mean 'nvfp4'"), ("fp8,bf16", "Repeat --only")])
def test_only_that_selects_nothing_is_refused(only, remedy):
    with pytest.raises(InputError, match=remedy):
        select(load_all(ROOT / "experiments/qwen-moe.yml"), [only])


@pytest.mark.parametrize("value", ["2800.5", "'2800.5'", "2 800.5", "2.8005E+03"])
def test_a_price_as_people_type_it(file, value):
    assert prices.load(file(f"monthly_cost: {value}\ngpus: '2'")).monthly_cost == 2800.5


def test_a_no_break_space_is_named(file):
    with pytest.raises(InputError, match="no-break spaces"):
        prices.load(file("monthly_cost:\xa02800\ngpus: 2"))


@pytest.mark.parametrize("value", ["0", "-5", ".nan", "2,800", "$2800", "true"])
def test_a_bad_price_is_refused(file, value):
    with pytest.raises(InputError, match=r"x\.yml:1: monthly_cost"):
        prices.load(file(f"monthly_cost: {value}\ngpus: 2"))


@pytest.mark.parametrize(
    "settings",
    [
        {"flags": {"model-loader-extra-config": {"aws_secret_access_key": "X"}}},
        {"flags": {"kv-transfer-config": {"extra": [{"password": "X"}]}}},
        {"flags": {"additional-config": {"remote": {"apiKey": "X"}}}},
        {"flags": {"additional-config": '{"remote": {"token": "X"}}'}},
        {"flags": {"additional-config.api_key": "X"}},
        {"env": {"LOADER": '{"Authorization": "X"}'}},
    ],
)
def test_a_credential_is_refused_at_any_depth(file, settings):
    with pytest.raises(InputError, match="holds a secret"):
        load(file(experiment_text(matrix=[settings])))


def test_a_tokenizers_tokens_are_no_credentials(file):
    flags = {"hf-overrides": {"eos_token": "</s>", "max_tokens": 5}, "tokenizer-mode": "hf"}
    assert load(file(experiment_text(matrix=[{"flags": flags}]))).configurations[0].settings.flags == flags


def test_a_credential_in_a_speculative_config_is_refused(file):
    config = "    speculation: {mine: {method: ngram, num_speculative_tokens: 3, extra: {client-secret: X}}}\n"
    with pytest.raises(InputError, match="`client-secret` holds a secret"):
        load(file(MODEL + config + "matrix: [{}]"))
