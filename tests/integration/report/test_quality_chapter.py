"""The chapter on quality, and what graded answers do to the recommendations of the report and of `plan`."""

import shutil

import pytest
import yaml
from graded import GARBAGE, SANE, add_answers, add_throughput, outcomes, run_for
from pictures import overlaps
from support import ROOT, answer, invoke, text_of

import inferbook
from inferbook.analysis.tables import quality
from inferbook.report.shipped import Notebook

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning", "error::RuntimeWarning")
CHECKPOINTS = {"bf16": "Qwen/Qwen3.8-27B", "fp8": "Qwen/Qwen3.8-27B-FP8", "nvfp4": "Inferact/Qwen3.8-27B-NVFP4"}
PLAN = "plan qwen3.8-27b --input-len 2k --output-len 512 --users 8 --gpus 1 --quantization bf16 --quantization fp8"
PLAN += " --quantization nvfp4"
# Of 500 items, BF16 gets the first 50 wrong.
WRONG = {"same": range(50), "unclear": range(55), "worse": range(90)}


@pytest.fixture(scope="module")
def shown(shipped):
    return Notebook("quality", shipped).outputs()


class Project:
    """One model in three formats, of which the smaller are faster, and an experiment that grades them."""

    def __init__(self, root):
        self.root, self.runs = root, root / "results/local"
        (root / "experiments").mkdir()
        (root / "results/published").mkdir(parents=True)
        shutil.copy(ROOT / "results/published/sources.csv", root / "results/published")
        shutil.copy(ROOT / "experiments/prices.yml", root / "experiments")
        shutil.copy(ROOT / "_toc.yml", root)
        load = {"input_len": 100, "output_len": 100, "requests": 100, "concurrency": 100}
        self.speed = self.write("speed", workloads={"concurrent-decode": load, "prefill": load | {"output_len": 1}})
        task = {"kind": "quality", "task": "arithmetic", "items": 500}
        self.graded = self.write("graded", workloads={"sums": task}, family=False, defaults={"context": "8k"})
        for weights, seconds in {"bf16": 10, "fp8": 5, "nvfp4": 4}.items():
            for workload in ("concurrent-decode", "prefill"):
                add_throughput(self.runs, run_for(self.speed, f"qwen3.8-27b/{weights}/1gpu", workload), seconds)

    def write(self, name, **keys):
        models = {"qwen3.8-27b": {"architecture": "dense", "checkpoints": CHECKPOINTS}}
        matrix = [{"model": "qwen3.8-27b", "weights": list(CHECKPOINTS), "layout": ["1gpu", "tp2"]}]
        file = self.root / f"experiments/{name}.yml"
        file.write_text(yaml.safe_dump({"models": models, "matrix": matrix} | keys))
        return file

    def grade(self, sanity=None, layout="1gpu", **kinds):
        for weights, kind in kinds.items():
            run = run_for(self.graded, f"qwen3.8-27b/{weights}/{layout}", "sums")
            add_answers(self.runs, [outcomes(500, WRONG[kind])], like=run, sanity=sanity)

    def results(self):
        return inferbook.run("experiments", self.runs, measure=False)

    def output(self, notebook, cell, **parameters):
        return Notebook(notebook, self.results(), **parameters).output(cell)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("basis", "376 comparisons"),
        ("cost-findings", f"Qwen3.6-27B INT4 ${1400 / 2.592 / 0.3 / 68.3:.2f}"),
        ("cost-findings", f"{1 - 26.095 / 68.3:.0%} −2.4"),
        ("takeaway", "11 of 17 quantized checkpoints lost at most one point"),
        ("measured-findings", "0 of 320 items flipped against BF16."),
        ("measured-findings", "the verdict is “no worse” for BF16 CPU ngram."),
        ("takeaway", "16 checkpoints score within noise of BF16, and a loss of one point is ruled out for none"),
        ("takeaway", f"scores {80.6 - 72.5:.1f} points below BF16, which is more than noise"),
    ],
)
def test_a_finding_follows_from_the_sources_figures(shown, cell, words):
    assert words in text_of(shown[cell])


def test_accuracy_is_set_against_cost_for_four_models_in_four_formats(shown):
    points = shown["accuracy-against-cost"].frame
    assert points.groupby("model")["format"].nunique().tolist() == [4] * 4


def test_a_total_leaves_out_the_task_that_the_harness_misread(shown):
    total = shown["totals-table"].frame.set_index("checkpoint").loc["Qwen/Qwen3.6-27B-FP8"]
    assert total["requests"] == 700 + 600 + 164 + 500


@pytest.mark.parametrize("cell", ["accuracy-against-cost", "published-differences", "formats"])
def test_no_texts_overlap_in_a_chart(shown, cell):
    assert overlaps(shown[cell]) == []


def test_the_first_page_has_the_finding(shipped):
    assert "11 of 17 quantized checkpoints lost at most one point" in Notebook("overview", shipped).output("takeaway")


def test_a_plan_states_the_published_accuracy_without_preferring_by_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    best = answer("plan qwen3.6-35b-a3b --input-len 2k --output-len 512 --users 32 --gpus 1")["ranked"][0]
    found = best["accuracy"]
    assert (best["quantization"], found["evidence"], found["verdict"]) == ("nvfp4", "published", "unclear")


@pytest.mark.parametrize(
    ("fp8", "nvfp4", "best"),
    [("same", "same", "nvfp4"), ("same", "unclear", "fp8"), ("same", "worse", "fp8"), ("unclear", "worse", "bf16")],
)
def test_the_cheapest_that_is_no_worse_is_recommended(project, fp8, nvfp4, best):
    project.grade(bf16="same", fp8=fp8, nvfp4=nvfp4)
    found = {
        "overview": project.output("overview", "choices").frame["quantization"].iloc[0],
        "benchmarks": project.output("overview", "benchmarked").frame["quantization"].iloc[0],
        "economics": project.output("economics", "by-utilization").frame["quantization"].iloc[0],
        "plan": answer(PLAN)["ranked"][0]["quantization"],
    }
    assert found == dict.fromkeys(found, best)


def test_before_any_grading_the_cheapest_is_recommended(project):
    assert project.output("overview", "benchmarked").frame["quantization"].iloc[0] == "nvfp4"


def test_a_card_states_the_accuracy_kept(project):
    project.grade(bf16="same", fp8="same", nvfp4="worse")
    cards = text_of(project.output("overview", "cards"))
    assert "100.0% of BF16's accuracy measured" in cards


def test_a_plan_ranks_the_unproven_before_the_worse_and_takes_a_tolerance(project):
    project.grade(bf16="same", fp8="unclear", nvfp4="worse")
    assert [one["quantization"] for one in answer(PLAN)["ranked"]] == ["bf16", "fp8", "nvfp4"]
    assert answer(f"{PLAN} --accuracy-tolerance 3%")["ranked"][0]["quantization"] == "fp8"
    assert f"{410 / 450:.1%}, worse (measured)" in invoke(PLAN).stdout


def test_a_plan_rejects_what_answered_garbage_in_any_parallelism_that_has_not_passed(project):
    def rejected():
        items = answer(PLAN.replace("--gpus 1", "--gpus 2"))["rejected"]
        return {(one["quantization"], one["parallelism"]) for one in items if "garbage" in one["reason"]}

    project.grade(nvfp4="same", layout="tp2", sanity=GARBAGE)
    assert rejected() == {("nvfp4", layout) for layout in ("1gpu", "dp2", "tp2", "pp2")}
    project.grade(nvfp4="same", sanity=SANE)
    assert rejected() == {("nvfp4", "tp2")}


def test_a_server_that_answers_garbage_is_worse_however_well_it_scores(project):
    project.grade(bf16="same")
    project.grade(nvfp4="same", sanity=GARBAGE)
    assert quality.against_baseline(project.results())["verdict"].tolist() == ["worse"]


def test_the_chapter_lists_a_failed_sanity_check(project):
    project.grade(nvfp4="same", sanity=GARBAGE)
    assert project.output("quality", "problems").frame["problem"].tolist() == ["garbage answers"]


def test_a_server_that_answers_garbage_is_no_baseline(project):
    project.grade(bf16="worse", sanity=GARBAGE)
    project.grade(nvfp4="same")
    assert quality.against_baseline(project.results()).empty


@pytest.mark.parametrize(("notebook", "cell"), [("overview", "benchmarked"), ("economics", "by-utilization")])
def test_the_fastest_server_wins_nothing_if_it_answers_garbage(project, notebook, cell):
    add_throughput(project.runs, run_for(project.speed, "qwen3.8-27b/nvfp4/1gpu", "concurrent-decode"), 1, GARBAGE)
    assert project.output(notebook, cell).frame["quantization"].iloc[0] == "fp8"


def test_a_correct_answer_pays_for_all_attempts(project):
    project.grade(bf16="same")
    [row] = project.output("economics", "correct-answers").frame.itertuples()
    assert row.cost == pytest.approx(1000 * 1400 / (0.3 * 2_592_000) * 20 / 450)
    assert row.cost_low < row.cost < row.cost_high


def test_accuracy_replaces_the_assumed_success_rate_where_it_is_on_record(project):
    project.grade(nvfp4="worse")
    rates = project.output("economics", "requests").frame.set_index("quantization")["success_rate"]
    assert rates.to_dict() == {"nvfp4": 0.82, "fp8": 0.7, "bf16": 0.7}


def test_the_chapter_shows_measured_verdicts_and_chooses_by_them(project):
    project.grade(bf16="same", fp8="unclear", nvfp4="worse")
    shown = Notebook("quality", project.results()).outputs()
    assert shown["paired"].frame.set_index("quantization")["verdict"].to_dict() == {"fp8": "unclear", "nvfp4": "worse"}
    assert "no cheaper configuration is shown to be as accurate as BF16" in shown["takeaway"]
    assert len(shown["correct-answers-chart"].frame) == 3


def test_the_takeaway_names_the_cheapest_configuration_that_is_no_worse(project):
    project.grade(bf16="same", layout="tp2")  # each run takes as long, so two GPUs cost more
    project.grade(fp8="same", nvfp4="worse")
    assert "FP8 1 GPU is the cheapest configuration" in project.output("quality", "takeaway")


def test_two_files_of_ones_own_are_not_taken_for_repeats_of_one(project):
    workloads = {}
    for name in "ab":
        lines = project.root / f"experiments/{name}.jsonl"
        lines.write_text("".join(f'{{"input": "{name}{n}", "target": "1"}}\n' for n in range(4)))
        workloads[name] = {"kind": "quality", "file": f"{name}.jsonl"}
    file = project.write("own", workloads=workloads, family=False)
    for weights in ("bf16", "fp8"):
        for name in workloads:
            add_answers(project.runs, [outcomes(4)], like=run_for(file, f"qwen3.8-27b/{weights}/1gpu", name))
    assert quality.against_baseline(project.results()).query("overall")["items"].tolist() == [8]
