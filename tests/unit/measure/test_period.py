"""Production traffic from made-up samples, for what a short real scrape cannot show."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import invoke

from inferbook.analysis import production
from inferbook.errors import InputError
from inferbook.measure import period

T0 = 1_800_000_000


def engine(times, counts, created=None, running=1):
    def series(values):
        return np.column_stack([np.add(times, T0), np.broadcast_to(values, len(times))]).astype(float)

    found = {"output": series(counts), "input": series(np.multiply(counts, 3)), "running": series(running)}
    return found | ({} if created is None else {"created": series(np.add(created, T0))})


def read(*engines, begin=0, end=100, peak=None, labels=None):
    labels = labels or [(("pod", str(i)),) for i in range(len(engines))]
    return period.summarise(
        dict(zip(labels, engines, strict=True)), T0 + begin, T0 + end, name="p", gpus=None, peak_tok_s=peak
    )


EVERY_10 = np.arange(0, 101, 10)


def test_engines_add_up_and_only_the_range_counts():
    one = read(
        engine(EVERY_10, 500 + 2 * EVERY_10), engine(EVERY_10, 3 * EVERY_10, running=0), begin=15, end=95, peak=50
    )
    assert (one.output_tokens, one.input_tokens, one.engines, one.cached_tokens) == (400, 1200, 2, None)
    assert (production.utilization(one), one.busy_s, list(production.notes(one))) == (0.1, 80, [])
    assert production.cost_per_million_tokens(one, 2592) == pytest.approx(200)  # 5 tok/s, at a tenth of a cent a second
    assert {(span.decode_tok_s, span.prefill_tok_s, span.running) for span in one.spans} == {(5, 15, 1)}


@given(st.lists(st.tuples(st.integers(0, 50), st.booleans()), min_size=10, max_size=10))
def test_restarts_lose_no_scraped_token_even_when_the_counter_does_not_fall(steps):
    counts, created = [20], [-50]
    for i, (tokens, restarted) in enumerate(steps):
        counts.append(tokens + counts[-1] * (not restarted))
        created.append(10 * i + 5 if restarted else created[-1])
    one = read(engine(EVERY_10, counts, created))
    assert (one.output_tokens, one.resets) == tuple(map(sum, zip(*steps, strict=True)))


def test_a_falling_counter_is_a_restart_without_its_time_of_creation():
    one = read(engine([0, 10, 20, 30], [100, 150, 20, 60]), end=30)
    assert (one.output_tokens, one.resets) == (110, 1)


def test_a_new_pod_counts_from_zero_and_a_newly_scraped_one_does_not():
    old, later = engine(EVERY_10, 0, -50), EVERY_10[5:]
    new, found = (read(old, engine(later, 70 + later - 50, created)) for created in (45, -900))
    assert [(x.output_tokens, x.uncounted) for x in (new, found)] == [(120, 0), (50, 1)]


def test_a_gap_keeps_its_tokens_and_its_cost():
    times = np.array([*range(0, 21), *range(60, 101)])
    one = read(engine(times, 2 * times))
    assert (one.output_tokens, one.seconds, one.scraped_s) == (200, 100, pytest.approx(60))
    assert [span.decode_tok_s for span in one.spans] == [2] * 10 + [None] * 20 + [2] * 20
    assert "no samples for 40%" in " ".join(production.notes(one))


def test_time_before_prometheus_has_anything_is_not_charged():
    one = read(engine(EVERY_10, EVERY_10), begin=-900)
    assert (one.seconds, "span 10.0% of the range" in " ".join(production.notes(one))) == (100, True)


def test_an_idle_server_has_no_cost_for_a_token():
    assert production.describe(read(engine(EVERY_10, 7, running=0)), 2800)["cost_per_million_tokens"] is None


def test_what_cannot_be_added_up_is_refused():
    some = engine(EVERY_10, EVERY_10)
    with pytest.raises(InputError, match="Several models match: a, b"):
        read(some, some, labels=[(("model_name", name),) for name in "ab"])
    with pytest.raises(InputError, match="no vllm:generation_tokens_total"):
        read(some, begin=200, end=300)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--since yesterday", "is not a time"),
        ("--since 1h --until 2h", "before --until"),
        ("--since 2999-01-01", "in the past"),
    ],
)
def test_a_bad_range_is_refused(words, message):
    with pytest.raises(InputError, match=message):
        invoke(f"production http://127.0.0.1:1 {words}")
