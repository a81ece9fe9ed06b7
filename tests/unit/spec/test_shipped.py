"""The shipped matrix against the articles."""

import itertools
import re

import pytest
from support import ROOT

from inferbook.analysis.metrics import METRICS
from inferbook.engines import launch
from inferbook.spec.experiment import load, load_all, select
from inferbook.spec.spelling import readable
from inferbook.store import published

EXPERIMENTS = load_all(ROOT / "experiments")
FAMILIES = [e for e in EXPERIMENTS if e.family and e.name != "power"]
CONFIGURATIONS = [c for e in FAMILIES for c in e.configurations]
SOURCES = published.sources(ROOT / "results/published")
ARTICLES = {SOURCES[name].short: SOURCES[name] for name in ("two-cards", "4090s", "four-cards", "eight-cards")}
LINES = published.read_folder(ROOT / "results/published", METRICS)
FIGURES = [line for line in LINES if line.dataset == "figures"]


def test_the_matrix_reaches_the_articles_scale_on_two_cards():
    assert sum(c.layout.gpus <= 2 for c in CONFIGURATIONS) >= 85


def test_every_configuration_of_the_two_card_article_is_in_the_matrix_and_marked():
    def covers(c, f):
        axes = {"model": f.model, "weights": f.quantization, "layout": f.parallelism, "speculation": f.speculative}
        same = all(getattr(c.settings, axis) == value for axis, value in axes.items() if value)
        return same and f.gpus in (None, c.layout.gpus) and "two-cards" in c.named_by

    figures = [f for f in FIGURES if f.source == SOURCES["two-cards"].short and f.model]
    assert len(figures) > 50
    assert [f for f in figures if not any(covers(c, f) for c in CONFIGURATIONS)] == []


def test_marks_and_figures_refer_to_what_exists():
    assert {source for c in CONFIGURATIONS for source in c.named_by} == {source.id for source in ARTICLES.values()}
    assert {f.model for f in FIGURES if f.model} <= {c.settings.model for c in CONFIGURATIONS}


def test_every_model_has_one_headline_configuration_that_fits_two_cards():
    headlines = [c.settings.model for c in CONFIGURATIONS if c.headline and c.layout.gpus <= 2]
    assert sorted(headlines) == sorted({c.settings.model for c in CONFIGURATIONS})


def test_the_power_sweep_covers_its_range_and_shares_no_run_with_a_family():
    capped = load(ROOT / "experiments/power.yml").configurations
    cells = {(c.model.architecture, c.settings.speculation, c.settings.power_cap_w) for c in capped}
    assert cells == set(itertools.product(("dense", "moe"), ("none", "mtp"), range(300, 601, 50)))
    assert [c.name for c in CONFIGURATIONS if any(launch(c) == launch(other) for other in capped[::7])] == []


def test_the_workloads_keep_what_the_article_states():
    for e in FAMILIES:
        concurrent = e.workloads["concurrent-decode"]
        assert (len(e.workloads.keys() - e.for_speculation), e.workloads["prefill"].input_len) == (5, 4096)
        assert (concurrent.concurrency, concurrent.requests * (concurrent.input_len + concurrent.output_len)) == (
            *(1000, 1_200_000),
        )


def article(source):
    folder = ROOT.parent / "shared/articles"
    if not folder.is_dir():
        pytest.skip("the articles are not beside this checkout")
    return (folder / f"{source.replace('4090s', 'one-card-vs-two-4090s')}.txt").read_text().replace("\xa0", " ")


@pytest.mark.parametrize("dataset", ["figures", "traffic"])
def test_every_figure_of_the_articles_stands_in_its_article(dataset):
    lines = [line for line in LINES if line.dataset == dataset]
    assert lines
    for line in lines:
        source = ARTICLES[line.source]
        text = article(source.id)
        assert source.title in text
        assert line.section in text
        for metric, value in line.values.items():
            assert any(re.search(rf"(?<![\d,.]){re.escape(form)}(?![,.]?\d)", text) for form in forms(metric, value)), (
                line
            )


def forms(metric, value):
    """The ways in which an article may write a figure."""
    if (metric, value) == ("failed_fraction", 1):
        return ["all"]
    if metric.endswith("_fraction"):
        return [f"{100 * value:g}", f"{100 - 100 * value:g}"]  # it may give the fraction that was kept
    if metric.endswith("_ms"):
        return [f"{value:,g}", f"{value / 1000:g}", "a minute and a half" if value == 90_000 else f"{value / 60_000:g}"]
    return [f"{value:,.10g}", f"{value / 1e3:g}k", *(f"{value / 1e6:.{d}f} {u}" for d in (1, 2) for u in "Mm")]


def test_every_claim_names_a_section_of_its_article():
    for claim in published.claims(ROOT / "results/published"):
        assert claim.section in article(claim.source), claim


QUALITY = load(ROOT / "experiments/quality.yml").configurations


def test_the_quality_experiment_serves_every_model_with_its_parsers():
    assert [c.name for c in QUALITY if not {"reasoning-parser", "tool-call-parser"} <= launch(c).flags.keys()] == []


@pytest.mark.parametrize("family", ["qwen-moe", "qwen-dense", "gemma", "nemotron"])
def test_each_family_has_a_model_whose_every_checkpoint_is_graded(family):
    graded = {c.checkpoints["model"].name for c in QUALITY}
    models = [c.model for c in load(ROOT / f"experiments/{family}.yml").configurations]
    assert any(set(model.checkpoints.values()) <= graded for model in models)


@pytest.mark.parametrize("experiment", EXPERIMENTS, ids=lambda experiment: experiment.name)
def test_an_experiments_name_selects_it_alone(experiment):
    """Each chapter gives `--only NAME` as the command that measures it again."""
    assert select(EXPERIMENTS, [experiment.name]) == select([experiment], [])


def test_each_printed_name_selects_its_configuration_alone():
    experiment = load(ROOT / "experiments/disaggregation.yml")
    for configuration in experiment.configurations:
        printed = readable(f"{experiment.name}/{configuration.name}")
        assert select(EXPERIMENTS, [printed]) == [(experiment, configuration)]
