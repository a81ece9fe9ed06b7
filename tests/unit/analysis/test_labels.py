"""The words for configurations and workloads."""

import pytest

from inferbook.analysis import labels
from inferbook.spec.workload import Workload


@pytest.mark.parametrize(
    ("layout", "method", "words"),
    [
        ("tp4", "none", "TP4 (tensor parallelism) splits every layer across 4 GPUs."),
        ("dp2+ep", "none", "runs 2 replicas in one server. EP (expert parallelism)"),
        ("1gpu", "mtp", "MTP (multi-token prediction) drafts with a head"),
        ("1gpu", "dflash", "DFlash drafts a whole block"),
    ],
)
def test_an_abbreviation_is_explained(layout, method, words):
    assert words in labels.explained([layout], [method])


def test_an_abbreviation_is_explained_once():
    assert labels.explained(["tp2", "tp2+dp2"], []).count("TP2") == 1


def test_one_gpu_without_speculative_decoding_needs_no_explanation():
    assert labels.explained(["1gpu", "copies2"], ["none"]) == ""


def test_a_workload_gives_its_lengths_and_concurrency():
    workload = Workload(input_len=200, output_len=1000, requests=1000, concurrency=1000)
    assert labels.workload(workload) == "200 tokens in, 1,000 out, concurrency 1,000"


@pytest.mark.parametrize(("parts", "text"), [("", ""), ("a", "a"), ("ab", "a and b"), ("abc", "a, b and c")])
def test_parts_are_listed_as_in_a_sentence(parts, text):
    assert labels.listed(parts) == text
