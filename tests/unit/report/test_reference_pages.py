"""The report's two Markdown pages: the glossary, and how to rebuild and cite it."""

import re

import pytest
import yaml
from support import ROOT

GLOSSARY = (ROOT / "book/glossary.md").read_text()
TERMS = re.findall(r"^(.+)\n: ", GLOSSARY, re.MULTILINE)


@pytest.mark.parametrize("word", ["TTFT", "TPOT", "ITL", "Expert parallel", "DP2+EP", "MTP", "DFlash", "Goodput"])
def test_the_glossary_defines_a_word_once(word):
    assert sum(word in term for term in TERMS) == 1


def test_the_glossary_names_every_standard_workload():
    names = yaml.safe_load((ROOT / "experiments/workloads/standard.yml").read_text())
    assert [name for name in names if f"`{name}`" not in " ".join(TERMS)] == []


def test_the_report_is_cited_as_its_citation_file_says():
    cited = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    reference = f"{cited['authors'][0]['name']}. *{cited['title']}*, version {cited['version']}."
    assert reference in (ROOT / "book/reproduce.md").read_text()
