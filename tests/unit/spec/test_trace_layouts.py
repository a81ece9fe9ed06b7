"""Traces in the layouts of public data sets, gateways and providers."""

import json

import pytest
from support import experiment_text, invoke

from inferbook.errors import InputError
from inferbook.spec import trace
from inferbook.spec.traffic import Arrival

TWO = [Arrival(0, 700, 30), Arrival(2.5, 1200, 90)]
LOG = [
    {"startTime": "2026-05-04T08:00:00Z", "prompt_tokens": 700, "completion_tokens": 30},
    {"startTime": "2026-05-04T08:00:02.5Z", "prompt_tokens": 1200, "completion_tokens": 90},
]
SUMS = (
    "start_time,end_time,num_model_requests,input_tokens,output_tokens\n"
    "1777881600,1777881660,4.0,2001.0,400.0\n1777881660,1777881720,,,\n1777881720,1777881780,2.0,1000.0,200.0\n"
)


@pytest.fixture
def notes():
    return []


@pytest.fixture
def read(tmp_path, notes):
    def read(text, **keys):
        (tmp_path / "t").write_text(text)
        return trace.read(tmp_path / "t", trace.TraceEntry(kind="trace", file="t", **keys), notes)

    return read


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def hashed(blocks, input_len=320, times=(0, 90.5), **more):
    """Two requests with Mooncake's keys, which share their first block."""
    rows = [
        {"timestamp": time, "input_length": input_len, "output_length": 9, "hash_ids": [0, *range(at, at + blocks - 1)]}
        for time, at in zip(times, (1000, 2000), strict=True)
    ]
    return lines(*(row | more for row in rows))


@pytest.mark.parametrize(
    "text",
    [
        "arrived_at,num_prefill_tokens,num_decode_tokens\n1e-05,700,30\n2.5,1200,90\n",
        "time_s;ISL;OSL\n0;7,00E+02;30\n2,5;1 200;90\n",
        "time_s,in,out\n0,700,30\n2.5,1.200E+03,90\n",
        json.dumps({"data": LOG, "total": 2}),
        json.dumps({"page": 1, "filters": [{"team": "a"}], "result": {"logs": LOG}}, indent=2),
        lines({"data": LOG[:1]}, {"data": LOG[1:]}),
        "\n".join(json.dumps(row, indent=1) for row in LOG),
        lines(
            {"input_toks": 700, "output_toks": 30, "arrival_time": 1777881600.25, "queued_ts": 7.1},
            {"input_toks": 1200, "output_toks": 90, "arrival_time": 1777881602.75, "queued_ts": 9.7},
        ),
        lines(
            {"created": 1777881600, "prompt": "Hi", "usage": {"prompt_tokens": 700, "completion_tokens": 30}},
            {"created": 1777881602.5, "prompt": "Ho", "usage": {"prompt_tokens": 1200, "completion_tokens": 90}},
        ),
        lines(*(row | {"num_requests": 1} for row in LOG)),
    ],
    ids=range(10),
)
def test_every_layout_gives_the_same_requests_without_a_note(read, notes, text):
    assert read(text)[1] == TWO
    assert notes == []


def test_the_user_names_the_columns(read):
    text = "Wann;Frage;Antwort;input_tokens\n0;700;30;1\n2,5;1200;90;1\n"
    columns = {"time": "wann", "input": "Frage", "output": "Antwort"}
    assert read(text, columns=columns, time_unit="s")[1] == TWO
    with pytest.raises(InputError, match=r"no column gives the time.*columns: \{time: NAME\}"):
        read(text)
    with pytest.raises(InputError, match=r"no column 'Frag'.*Frage"):
        read(text, columns=columns | {"input": "Frag"})


def test_a_request_without_usage_is_left_out(read):
    answered = {"created": 1777881600, "usage": {"prompt_tokens": 7, "completion_tokens": 3}}
    found, _ = read(lines(answered, answered | {"usage": None}))
    assert (found.requests, found.left_out) == (1, 1)


def test_bailian_has_seconds_and_blocks_of_16_tokens(read):
    found, arrivals = read(hashed(20, chat_id=1, parent_chat_id=-1))
    assert (found.seconds, found.block_tokens) == (90.5, 16)
    assert len({*arrivals[0].blocks} & {*arrivals[1].blocks}) == 1


def test_other_blocks_than_mooncakes_do_not_imply_its_unit(read):
    with pytest.raises(InputError, match="Set `time_unit`"):
        read(hashed(5))
    assert read(hashed(5), time_unit="s")[0].block_tokens == 64


def test_a_block_size_that_cannot_be_told_is_asked_for(read):
    with pytest.raises(InputError, match=r"line 1 has 7 hash_ids for 320 prompt tokens.*Set `block_size`"):
        read(hashed(7), time_unit="s")
    assert read(hashed(7), time_unit="s", block_size=48)[0].block_tokens == 48
    with pytest.raises(InputError, match="too many for blocks of 128"):
        read(hashed(7), time_unit="s", block_size=128)


def test_a_wrapper_states_the_block_size(read):
    requests = [
        {"t": 0.0, "in": 130, "out": 5, "hash_ids": [1, 2]},
        {"t": 7.0, "in": 140, "out": 5, "hash_ids": [1, 2]},
    ]
    found, _ = read(json.dumps({"block_size": 64, "hash_id_scope": "local", "requests": requests}))
    assert (found.seconds, found.block_tokens) == (7, 64)


def test_mooncake_keeps_the_identity_that_the_first_release_gave_it(read):
    found, _ = read(hashed(3, input_len=1100, times=(0, 1500)))
    identity = {"kind": "trace", "digest": "944fd70ed2c6f957", "requests": 2, "left_out": 0, "seconds": 1.5}
    assert found.model_dump(exclude_none=True) == identity


def test_sums_are_refused_until_their_period_is_given(read):
    with pytest.raises(InputError, match=r"line 2: num_model_requests is 4.0, so its rows are sums.*`bucket_s`"):
        read(SUMS)
    found, arrivals = read(SUMS, bucket_s=60)
    assert [arrival.time_s for arrival in arrivals] == [0, 15, 30, 45, 120, 150]
    assert [arrival.input_len for arrival in arrivals] == [500, 500, 500, 501, 500, 500]
    assert {arrival.output_len for arrival in arrivals} == {100}
    assert found.left_out == 0
    assert read(SUMS, bucket_s=0)[0].requests == 2


def test_sums_past_the_limit_are_refused(read, monkeypatch):
    monkeypatch.setattr(trace, "MAX_REQUESTS", 5)
    with pytest.raises(InputError, match="over the limit"):
        read(SUMS, bucket_s=60)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (lines(LOG[0], LOG[1] | {"messages": [{"role": "user"}], "tools": [{}]}), "`messages` and `tools` are not"),
        (json.dumps({"data": LOG, "total": 900}), "one page of a longer log"),
        (hashed(1), "read as Mooncake's milliseconds"),
        (hashed(2, input_len=4096, times=(0, 10)), "do not cover whole prompts"),
        ("time,input_tokens,output_tokens\n1777881600,9000,900\n1777881660,8000,800\n", "whole minutes apart"),
        ("time_s,input_tokens,cache_read_input_tokens,output_tokens\n0,4,9000,50\n", "without `cache_read_input"),
        ("time_s,input_tokens,output_tokens\n0,4,50\n1,,50\n", "lack of a prompt or an output: 1"),
    ],
    ids=range(7),
)
def test_what_is_left_out_or_assumed_is_said(read, notes, text, note):
    read(text)
    assert len(notes) == 1
    assert note in notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines({"timestamp": 0, "messages": [{"role": "user", "content": "Hi"}]}), "not `messages`"),
        (json.dumps({"data": [{"start_time": 1777881600, "results": [{"input_tokens": 5}]}]}), "sums over time"),
        (json.dumps({"sent": LOG, "retried": LOG}), "both 'sent' and 'retried'"),
        (json.dumps({"data": LOG}, indent=1)[:-20], "line 11 is not valid JSON"),
        ("time,in,out\n1.77788E+09,5,5\n1.77788E+09,6,6\n", "a spreadsheet has rounded its times"),
        ("time_s,in,out\n0,1.2345E+02,5\n", "not a whole number"),
    ],
    ids=range(6),
)
def test_a_fault_is_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_run_prints_a_note_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.jsonl").write_text(lines(*(row | {"messages": [{"role": "user"}]} for row in LOG)))
    workloads = {"mine": {"kind": "trace", "file": "t.jsonl", "speed": [1, 2]}}
    (tmp_path / "x.yml").write_text(experiment_text(workloads=workloads))
    assert invoke("run x.yml --dry-run").stderr.count("`messages` are not replayed") == 1
