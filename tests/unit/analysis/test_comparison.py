"""`inferbook compare`, on runs written straight into stores."""

import json

import pytest
from support import invoke, run_of
from typer.testing import CliRunner

from inferbook.cli import application
from inferbook.errors import InputError
from inferbook.spec.traffic import Goodput
from inferbook.spec.workload import Workload
from inferbook.store.folder import Store
from inferbook.store.records import Counters, EngineId, Hardware, Machine, Offered, Probe, Start

NEWER = EngineId(version="0.34.0", build="official")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def add(
    folder, speeds, name="m/bf16/tp2", driver="580", restart=False, cached=0, experiment="e", fields=(), **identity
):
    """A speed of 0 stands for a run that lost a request."""
    store = Store(folder)
    machine = Machine(cpu="Chip", cores=2, memory_gib=8, os="Linux", python="3.11", driver=driver)
    for repeat, speed in enumerate(speeds):
        if restart or not repeat:
            store.add_start(start := Start(machine=machine, command=[], env={}, seconds=1), "")
        run = run_of(4 if speed else 3, **{"flags": {"name": name}} | identity)
        summary = run.summary.model_copy(update={"duration_s": 40 / (speed or 1000)})
        facts = {
            "repeat": repeat,
            "start": start.id,
            "experiment": experiment,
            "configuration": name,
            "summary": summary,
            **dict(fields),
        }
        store.add_run(run.model_copy(update=facts | {"counters": Counters(output_tokens=40, cached_tokens=cached)}))


def compare(*arguments):
    done = CliRunner().invoke(application(), ["compare", *arguments, "--json"], catch_exceptions=False)
    return done.exit_code, json.loads(done.stdout)


@pytest.mark.parametrize(
    ("base", "new", "verdict", "code"),
    [
        ([100, 101, 99], [110, 111, 109], "faster", 0),
        ([100, 101, 99], [99, 100, 98], "no worse", 0),
        ([100, 101, 99], [90, 91, 89], "slower", 1),
        ([100, 101, 99], [80, 100, 120], "unclear", 3),
        ([100, 101, 99], [50], "unclear", 3),
        ([100, 101, 99], [200, 0, 200], "broken", 1),
        ([100, 0, 99], [50, 51, 49], "repaired", 0),
        ([100, 0, 99], [100, 0, 99], "unclear", 3),
    ],
)
def test_the_exit_code_gates_an_upgrade(here, base, new, verdict, code):
    add(here / "results/local", base, restart=True)
    add(here / "results/local", new, restart=True, engine=NEWER)
    found, [pair] = compare("0.33.0", "engine=0.34*")
    assert (pair["verdict"], found, pair["differences"]) == (verdict, code, {"engine": ["0.33.0", "0.34.0"]})


def test_two_machines_and_the_tolerance(here):
    add(here / "old", [100, 101, 99], restart=True)
    add(here / "new", [90, 91, 89], restart=True, driver="590", hardware=Hardware(kind="gpu", name="Other", count=1))
    code, [pair] = compare("old", "new", "--tolerance", "15%")
    assert (code, pair["interval_covers"], pair["differences"].keys()) == (
        0,
        "restarts",
        {"gpu", "power_cap_w", "driver"},
    )
    expected = {"base": 100, "new": 90, "ratio": 0.9, "low": 0.8787, "high": 0.9218}
    assert pair["figures"]["tok_s"] == pytest.approx(expected, abs=1e-3)


def test_configurations_pair_up_by_the_rest_of_their_names(here):
    for name, speed in {
        "m/bf16/tp2": 100,
        "m/bf16/1gpu": 50,
        "m/fp8/1gpu": 75,
        "m/fp8/tp2": 200,
        "m/bf16/pp2": 9,
    }.items():
        add(here / "results/local", [speed, speed], name)
    code, pairs = compare("BF16", "fp8")
    assert {p["new"]: p["figures"].get("tok_s", {}).get("ratio") for p in pairs} == {
        "m/fp8/tp2": 2,
        "m/fp8/1gpu": 1.5,
        None: None,
    }
    assert (code, compare("bf16", "fp8", "--only", "tp2")[0]) == (3, 0)  # what was not measured does not pass
    assert compare("m/bf16/tp2", "m/fp8/1gpu")[1][0]["interval_covers"] == "repeats"


def test_two_experiments_that_use_the_same_names_each_pair_with_their_own(here):
    add(here / "old", [100, 100], experiment="chat", flags={"cache": True})
    add(here / "old", [10, 10], experiment="goodput")
    add(here / "new", [30, 30], experiment="goodput")

    def ratios(*sides):
        return {p["experiment"]: p["figures"].get("tok_s", {}).get("ratio") for p in compare(*sides)[1]}

    assert ratios("old", "new") == {"chat": None, "goodput": 3}
    add(here / "new", [200, 200], experiment="chat", flags={"cache": True})
    assert ratios("old", "new") == {"chat": 2, "goodput": 3}
    assert ratios("old,goodput", "old,chat") == {"goodput": 10}


def test_one_key_measured_twice_is_told_apart_by_what_changed(here):
    add(here / "results/local", [100, 101], restart=True)
    add(here / "results/local", [50, 51], restart=True, driver="590")
    assert compare("driver=580", "driver=590")[0] == 1


@pytest.mark.parametrize(
    "change", [{"cached": 30}, {"workload": Workload(input_len=16, output_len=10, requests=4, concurrency=4)}]
)
def test_an_inflated_speed_or_another_load_passes_nothing(here, change):
    add(here / "old", [100, 101])
    add(here / "new", [186, 187], **change)
    assert compare("old", "new")[0] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("results/local", "old"), r"engine is 0.33.0 in some and 0.34.0 in others.*'results/local,engine=0.33.0'"),
        (("old", "old"), "on both sides"),
        (("old", "old,tp22"), "Did you mean 'tp2'"),
        (("old", "nowhere"), "'nowhere' is not a folder of results"),
        (("old", "0.34.0", "--only", "fp8"), "together with --only"),
        (("old", "0.34.0", "--tolerance", "5"), "Write it as 5%"),
    ],
)
def test_bad_sides_are_refused(here, arguments, message):
    for folder, engine in (("old", {}), ("results/local", {}), ("results/local", {"engine": NEWER})):
        add(here / folder, [100, 101], **engine)
    with pytest.raises(InputError, match=message):
        compare(*arguments)


@pytest.mark.parametrize(("new", "verdict", "code"), [([264, 266, 262], "no worse", 0), ([50, 51, 49], "unclear", 3)])
def test_repeats_on_one_start_show_neither_a_gain_nor_a_loss(here, new, verdict, code):
    add(here / "old", [100, 101, 99])
    add(here / "new", new)
    found, [pair] = compare("old", "new")
    assert (pair["verdict"], found, "set `restart: true`" in pair["notes"][0]) == (verdict, code, True)


def test_a_busy_host_under_the_slower_side_leaves_it_open(here):
    add(here / "old", [100, 101, 99], restart=True, fields={"host_load": 0.6})
    add(here / "new", [264, 266, 262], restart=True)
    code, [pair] = compare("old", "new")
    assert (code, pair["notes"]) == (3, ["other programs on the host could explain the result", "base: host busy"])


def test_interleaved_restarts_cover_even_a_busy_host(here):
    for repeat in range(3):
        for folder, speed in (("old", 100), ("new", 200)):
            add(here / folder, [speed + repeat], fields={"host_load": 0.6, "repeat": repeat})
    assert compare("old", "new")[1][0]["verdict"] == "faster"


def add_searches(folder, tok_s, rate, missed_at):
    search = Goodput(kind="goodput", input_len=16, output_len=10, ttft_ms=100, tpot_ms=50)
    probes = [Probe(rate=rate, requests=4, met=4)] + ([Probe(rate=missed_at, requests=4, met=0)] if missed_at else [])
    offered = Offered(requests=4, probes=probes, peak_rate=10)
    add(folder, [tok_s] * 3, restart=True, workload=search, fields={"offered": offered})


@pytest.mark.parametrize(
    ("rate", "missed_at", "verdict"),
    [(2, 2.1, "slower"), (8, 8.4, "faster"), (2, None, "unclear"), (8, None, "faster")],
)
def test_a_goodput_search_is_judged_by_its_rate(here, rate, missed_at, verdict):
    add_searches(here / "old", 100, 4, 4.2)
    add_searches(here / "new", 400 / rate, rate, missed_at)  # its tok/s go the other way
    [pair] = compare("old", "new")[1]
    assert (pair["verdict"], pair["figures"]["goodput"]["ratio"]) == (verdict, rate / 4)


@pytest.mark.parametrize(
    ("base", "new", "verdict", "notes"),
    [
        (4, 4, "no worse", []),
        (4, 2, "worse", ["the new side misses the SLO"]),
        (2, 4, "no worse", ["only the new side meets the SLO"]),
        (2, 2, "no worse", ["both miss the SLO"]),
        (2, 0, "worse", ["both miss the SLO"]),
    ],
)
def test_equal_throughput_does_not_pass_a_side_that_attains_less(here, base, new, verdict, notes):
    workload = Workload(input_len=16, output_len=10, requests=4, concurrency=2, ttft_ms=100)
    add(here / "old", [100, 101, 99], restart=True, workload=workload, fields={"met": base})
    add(here / "new", [100, 101, 99], restart=True, workload=workload, fields={"met": new})
    _, [pair] = compare("old", "new")
    assert (pair["verdict"], pair["notes"]) == (verdict, notes)
    attainment = {"base": base / 4, "new": new / 4, "difference": (new - base) / 4, "required": 0.9}
    assert pair["figures"]["slo_attainment"] == attainment


def test_a_miss_within_the_tolerance_is_unclear(here):
    workload = Workload(input_len=16, output_len=10, requests=4, concurrency=2, ttft_ms=100)
    add(here / "old", [100, 101, 99], restart=True, workload=workload, fields={"met": 4})
    add(here / "new", [100, 101, 99], restart=True, workload=workload, fields={"met": 3})
    assert compare("old", "new", "--tolerance", "30%")[0] == 3


@pytest.mark.parametrize("sides", [("bf16/tp2", "fp8/tp2"), ("bf16", "fp8", "--only", "*/tp2")])
def test_sides_that_are_parts_of_names_pair_up_by_the_rest(here, sides):
    for name in ("m/bf16/tp2", "m/fp8/tp2", "n/bf16/tp2", "n/fp8/tp2", "m/bf16/1gpu", "m/fp8/1gpu"):
        add(here / "results/local", [100, 101], name)
    _, pairs = compare(*sides)
    assert {pair["base"]: pair["new"] for pair in pairs} == {"m/bf16/tp2": "m/fp8/tp2", "n/bf16/tp2": "n/fp8/tp2"}


def test_a_side_may_have_the_experiment_in_front(here):
    for name in ("m/bf16/copies2", "m/fp8/tp2"):
        add(here / "results/local", [100, 101], name)
    _, [pair] = compare("e/m/bf16/replicas2", "e/m/fp8/tp2")
    assert (pair["base"], pair["new"]) == ("m/bf16/copies2", "m/fp8/tp2")


@pytest.mark.parametrize(
    ("new", "finding"),
    [
        ([100, 101, 99], "The new runs are no worse than the baseline in 1 of 1 comparison"),
        ([50, 51, 49], "The new runs are worse than the baseline in 1 of 1 comparison"),
        ([50], "The result is unclear"),
    ],
)
def test_the_first_line_says_what_the_exit_code_means(here, new, finding):
    add(here / "old", [100, 101, 99], restart=True)
    add(here / "new", new, restart=True)
    assert invoke("compare old new").stdout.startswith(finding)


@pytest.mark.parametrize("line", ["runs --results old --only bf16/replicas2", "compare old new --only e/m/bf16"])
def test_names_are_printed_with_replicas_for_copies(here, line):
    for folder in ("old", "new"):
        add(here / folder, [100, 101], "m/bf16/copies2")
    assert "m/bf16/replicas2" in invoke(line).stdout
