"""A quality workload's keys, and the user's file of items."""

import pytest
from support import experiment_text

from inferbook.errors import InputError
from inferbook.spec import question_file
from inferbook.spec.experiment import load

GOOD = '{"input": "Zürich?", "target": "4"}'


@pytest.fixture
def read(tmp_path):
    def written(content, scorer="exact"):
        (tmp_path / "items.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
        return question_file.read(tmp_path / "items.jsonl", scorer)

    return written


@pytest.fixture
def workload(tmp_path):
    def loaded(**keys):
        (tmp_path / "x.yml").write_text(experiment_text(workloads={"w": {"kind": "quality"} | keys}))
        return load(tmp_path / "x.yml").workloads["w"]

    return loaded


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeff{GOOD}\r\n\r\n  \r\n",
        GOOD.encode("utf-16"),
        '{"Input": "Z\\u00fcrich?", " TARGET ": 4, "note": "mine"}',
        '{"input": [{"role": "user", "content": "Zürich?"}], "target": [" 4 "], "scorer": "Exact"}',
    ],
)
def test_other_spellings_give_the_same_item(read, content):
    assert read(content) == read(GOOD)


def test_a_line_separator_in_a_prompt_ends_no_line(read):
    [question] = read('{"input": "a\u2028b", "target": "4"}')
    assert question.messages[0]["content"] == "a\u2028b"


def test_a_decimal_target_keeps_its_digits(read):
    assert read('{"input": "?", "target": 1.50}')[0].targets == ("1.50",)


def test_a_lines_scorer_overrides_the_workloads(read):
    questions = read(GOOD + '\n{"input": "?", "target": {"a": 1}, "scorer": "json"}', "numeric")
    assert [question.scorer for question in questions] == ["numeric", "json"]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"input": "private", "target": "4",}', "not valid JSON at column"),
        ('["private", "4"]', "not a JSON object"),
        ('{"input": "private"}', "`target` is missing"),
        ('{"input": " ", "target": "private"}', "`input` is empty"),
        ('{"input": 3, "target": "private"}', "`input` must be text"),
        ('{"input": [{"content": "private"}], "target": "4"}', "each message of `input` needs a `role`"),
        ('{"input": "private", "target": []}', "`target` is an empty list"),
        ('{"input": "private", "target": {"a": 1}}', "`target` must be text"),
        ('{"input": "private", "target": NaN}', "NaN is not valid JSON"),
        ('{"input": "?", "target": "private", "scorer": "numerc"}', "`scorer` is not known. Did you mean 'numeric'"),
        ('{"input": "?", "target": "private", "scorer": "numeric"}', "`target` is not a number"),
        ('{"input": "?", "target": "1,5", "scorer": "numeric"}', "`target` is not a number"),
        ('{"input": "?", "target": "(private", "scorer": "regex"}', "`target` is not a valid regular expression"),
        ('{"input": "?", "target": "private", "scorer": "json"}', "`target` is text that holds no JSON"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_line_is_refused_by_its_number_and_not_quoted(read, line, problem):
    with pytest.raises(InputError, match=f"items.jsonl:3: {problem}") as refusal:
        read(f"{GOOD}\n\n{line}\n{GOOD}")
    assert "private" not in str(refusal.value).partition("items.jsonl")[2]


def test_another_encoding_is_refused_and_not_misread(read):
    with pytest.raises(InputError, match=r"items\.jsonl:1: this line is not UTF-8"):
        read(GOOD.encode("cp1252"))


def test_the_key_follows_a_files_items_and_not_its_name_or_layout(workload, tmp_path):
    for name, text in {"a": GOOD, "b": f"\n{GOOD}\n", "c": GOOD.replace("4", "5")}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert workload(file="a") == workload(file="b", keep_outputs=True)
    assert workload(file="a") != workload(file="c")
    assert workload(file="a") != workload(file="a", scorer="numeric")


@pytest.mark.parametrize(("items", "expected"), [(None, 3), (2, 2), (9, 3)])
def test_items_takes_the_first_lines_of_a_file(workload, tmp_path, items, expected):
    (tmp_path / "a").write_text(f"{GOOD}\n" * 3, encoding="utf-8")
    assert workload(file="a", items=items).items == expected


def test_the_key_of_a_task_file_holds_neither_its_path_nor_its_arguments(workload, tmp_path):
    (tmp_path / "private.py").write_text("# a task")
    first = workload(task="private.py", task_args={"prompt": "private"})
    assert "private" not in first.model_dump_json()
    assert first != workload(task="private.py", task_args={"prompt": "other"})


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({}, "give either `file` or `task`"),
        ({"task": "arithmetic", "file": "a"}, "give either `file` or `task`"),
        ({"task": "arithmetik"}, "Did you mean 'arithmetic'"),
        ({"task": "gsm8k"}, "written as inspect_evals/gsm8k"),
        ({"task": "arithmetic", "scorer": "exact"}, "has a scorer of its own"),
        ({"task": "arithmetic", "task_args": {"a": 1}}, "only an Inspect task"),
        ({"task": "inspect_evals/gsm8k", "task_args": {"api_key": "abc"}}, "hold a secret"),
        ({"task": "arithmetic", "input_len": 512}, "have their own lengths"),
        ({"task": "retrieval", "input_len": 100}, "at least 256"),
        ({"task": "retrieval", "input_len": "32k"}, "Raise `context`"),
        ({"task": "retrieval", "items": 100_000}, "exceed the limit"),
        ({"task": "missing.py"}, "No such file"),
        ({"file": "missing.jsonl"}, "No such file"),
        ({"file": "/dev/zero"}, "limit of 200 MB"),
    ],
)
def test_keys_that_do_not_fit_are_refused(workload, keys, problem):
    with pytest.raises(InputError, match=problem):
        workload(**keys)
