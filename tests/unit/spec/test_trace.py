"""Traces as people save them."""

import json

import pytest
from support import experiment_text

from inferbook.errors import InputError
from inferbook.spec import trace
from inferbook.spec.experiment import load
from inferbook.spec.traffic import Arrival

ARRIVALS = [Arrival(0, 4808, 10), Arrival(1.5, 110, 27), Arrival(62, 34, 12)]
AZURE = (
    "TIMESTAMP,ContextTokens,GeneratedTokens\n2026-03-01 23:59:00.0000000,4808,10\n"
    "2026-03-01 23:59:01.5000000,110,27\n2026-03-02 00:00:02.0000000,34,12\n"
)
MOONCAKE = [{"timestamp": 1000 * t + 7, "input_length": i, "output_length": o} for t, i, o, _ in ARRIVALS]


def gateway(*times, head="time,input_tokens,output_tokens", separator=","):
    rows = (
        separator.join([time, str(a.input_len), str(a.output_len)]) for time, a in zip(times, ARRIVALS, strict=True)
    )
    return "\n".join([head.replace(",", separator), *rows])


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **keys):
        (tmp_path / "t").write_bytes(text.encode(encoding))
        return trace.read(tmp_path / "t", trace.TraceEntry(kind="trace", file="t", **keys))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + AZURE.replace("\n", "\r\n\r\n"),
        "Export of 1 March\n\n" + AZURE.replace(",", ";").upper(),
        AZURE.replace(",", "\t").replace("4808", "4,808") + "\t\t\n",
        "\n".join(AZURE.splitlines()[i] for i in (0, 3, 1, 0, 2)),
        "\n".join(map(json.dumps, MOONCAKE)),
        json.dumps(MOONCAKE, indent=1),
        gateway("1772409540", "1772409541.5", "1772409602", head="created_at,Prompt Tokens,Completion Tokens"),
        gateway("1772409540000", "1772409541500", "1772409602000", head="timestamps,input,output"),
        gateway("10", "11,5", "72", head="Time (s),in,out", separator=";"),
        gateway("0", "1500", "62000", head="timestamp_ms,input_len,output_len"),
        gateway("2026-03-01T23:59:00Z", "2026-03-02T00:59:01.5+01:00", "2026-03-02T00:00:02Z"),
        gateway("13/03/2026 23:59:00", "13/03/2026 23:59:01.5", "14/03/2026 00:00:02"),
        gateway("3/13/26 11:59:00 PM", "3/13/26 11:59:01.5 PM", "3/14/26 12:00:02 AM"),
        gateway("1 Mar 2026 23:59:00", "1 Mar 2026 23:59:01.5", "2 Mar 2026 00:00:02"),
        gateway("2026/03/01 23:59:00", "2026/03/01 23:59:01.5", "2026/03/02 00:00:02"),
    ],
    ids=range(15),
)
def test_every_spelling_gives_the_same_replay_and_the_same_key(read, text):
    assert read(text) == (read(AZURE, "utf-16")[0], ARRIVALS)


def test_what_is_ambiguous_is_asked_for(read):
    dates = gateway("01/03/2026 23:59:00", "01/03/2026 23:59:01.5", "02/03/2026 00:00:02")
    for text, key, value in ((dates, "day_first", True), (gateway("0", "1.5", "62"), "time_unit", "s")):
        with pytest.raises(InputError, match=f"Set `{key}`"):
            read(text)
        assert read(text, **{key: value})[1] == ARRIVALS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no column gives the time"),
        (AZURE.splitlines()[0], "holds no request"),
        (AZURE.replace("GeneratedTokens", "Cost"), "no column gives the output"),
        ("time,input_tokens,prompt_tokens,output_tokens\n", "both 'input_tokens' and 'prompt_tokens'"),
        (AZURE.replace("4808", "4.808"), "line 2: ContextTokens is '4.808'"),
        (AZURE.replace("110", "-110"), "line 3: ContextTokens is '-110'"),
        (AZURE.replace("4808", "4,808"), "line 2 has 4 cells"),
        (AZURE + "Total,4952,49\n", "line 5: 'Total' is not a time"),
        (AZURE.replace(":00.0000000", ""), "line 2: .* not a time with hours, minutes and seconds"),
        (AZURE.replace("1.5000000", "1.5Z"), "line 3: some times have a zone"),
        (json.dumps(MOONCAKE[0]) + '\n{"timestamp": 3', "line 2 is not valid JSON"),
        (json.dumps(MOONCAKE[0]) + '\n{"timestamp": 3}', "line 2 has no input_length"),
        (json.dumps(MOONCAKE[0] | {"hash_ids": "x"}), "hash_ids must be"),
        (json.dumps(MOONCAKE[0] | {"input_length": 2 * 10**8}), "Set `seconds`"),
    ],
    ids=range(14),
)
def test_a_fault_is_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_part_at_another_speed_and_rows_without_an_answer(read):
    found, arrivals = read(AZURE + "2026-03-01 23:59:01.9,50,0\n2026-03-01 23:59:01.9,50,\n", seconds=10, speed=3)
    assert (arrivals, found.left_out) == ([ARRIVALS[0], Arrival(0.5, 110, 27)], 2)


def test_an_experiment_names_the_workload_whose_file_is_missing(tmp_path):
    (tmp_path / "x.yml").write_text(experiment_text(workloads={"mine": {"kind": "trace", "file": "no.csv"}}))
    with pytest.raises(InputError, match=r"workloads\.mine\.file: .*no\.csv: No such file"):
        load(tmp_path / "x.yml")
