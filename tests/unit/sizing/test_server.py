"""Layouts, the room and fine-tuning. The expected figures are from the articles on 4 and 8 GPUs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inferbook.errors import InputError
from inferbook.sizing import cards, finetune, layouts, links, models, pool, room, rules
from inferbook.sizing.serving import Serving

CARD = cards.find("rtx-pro-6000-server")
LLAMA, SMALL = models.find("llama-3.3-70b"), models.find("llama-3.1-8b")
TENANT = (SMALL, pool.weights(SMALL, "fp8"))


def test_the_users_per_card_rule_reproduces():
    def conversations(**settings):
        return rules.users_per_card_rule(LLAMA, Serving(**settings), 8192, CARD, pool.weights(LLAMA, "fp8").gib)

    assert round(rules.card_budget_gib(CARD), 2) == 83.04
    assert (conversations(), conversations(tp=4), conversations(tp=4, kv_dtype="fp8")) == (6, 105, 211)


@pytest.mark.parametrize(("name", "gib"), [("gpt-oss-120b", 1.125), ("qwen3.8-27b", 2.14)])
def test_its_cache_for_a_conversation_reproduces(name, gib):
    assert rules.conversation_gib(models.find(name), Serving(), 32768) == pytest.approx(gib, abs=0.005)


def test_power_feeds_air_and_host_reproduce():
    kw, single_phase = room.wall_kw(4, 600), room.Feed(230, 16)
    assert (round(kw, 1), round(room.airflow_cfm(kw), -1), round(single_phase.planned_kw, 2)) == (3.4, 540, 2.94)
    assert [feed.servers(kw) > 0 for feed in room.FEEDS] == [False, True, True, True]
    assert single_phase.servers(room.wall_kw(4, 450)) == 1
    assert room.Feed(400, 16, 3).planned_kw == pytest.approx(3 * single_phase.planned_kw, rel=0.01)
    assert (room.host_cores(4), room.host_memory_gb(CARD, 4)) == (24, 768)


def test_fine_tuning_a_70b_on_eight_cards_reproduces():
    full, offloaded, qlora, _ = finetune.needs(70e9, 8, adapter_share=0)
    assert (offloaded.card_gb, offloaded.host_gb, qlora.card_gb) == (35, 840, 35)
    assert (full.fits(CARD), offloaded.fits(CARD)) == (False, True)


def test_fewer_copies_hold_more_and_lose_more():
    found = layouts.options(LLAMA, pool.weights(LLAMA, "fp8"), CARD, 4, 8192, Serving())
    assert [(str(o), o.share_lost) for o in found] == [
        ("4 replicas", 0.25),
        ("2 replicas of TP2", 0.5),
        ("1 replica of TP4", 1),
    ]
    assert found[0].sessions < found[1].sessions < found[2].sessions
    assert [o.sessions_after_failure for o in found] == [found[0].sessions * 3 / 4, found[1].sessions / 2, 0]


def test_a_split_that_the_heads_forbid_is_left_out_and_one_that_does_not_fit_holds_none():
    found = layouts.options(LLAMA, pool.weights(LLAMA, "bf16"), CARD, 6, 8192, Serving())
    assert [(o.tp, o.sessions > 0) for o in found] == [(1, False), (2, True)]


@given(st.integers(1, 12))
def test_each_further_tenant_leaves_less_and_the_shares_fill_the_card(n):
    fewer, more = (layouts.stack([TENANT] * count, CARD, 4096, Serving()) for count in (n, n + 1))
    assert sum(t.sessions for t in more) <= sum(t.sessions for t in fewer)
    assert not fewer[0].pool_gib or sum(t.gpu_memory_utilization for t in fewer) == pytest.approx(0.92)


def test_a_mig_slice_holds_a_small_model_but_not_a_large_one():
    small, large = layouts.mig([TENANT, (LLAMA, pool.weights(LLAMA, "nvfp4"))], CARD, 4, 4096, Serving())
    assert (small.sessions > 0, large.sessions) == (True, 0)
    for slices, tenants, message in ((3, 1, "It takes 1, 2, 4"), (2, 3, "3 models")):
        with pytest.raises(InputError, match=message):
            layouts.mig([TENANT] * tenants, CARD, slices, 4096, Serving())


def test_an_exchange_is_two_all_reduces_a_layer():
    sent = 1000 * 8192 * 2  # a pair's cards each send all the activations once
    assert links.exchange_ms(LLAMA.architecture, links.Link("", 1, 10), 2, 1000) == pytest.approx(
        160 * (0.01 + sent / 1e6)
    )
    assert links.exchange_ms(LLAMA.architecture, links.LINKS[0], 1, 1000) == 0


@given(st.integers(2, 16), st.integers(1, 10**5), st.floats(50, 1000))
def test_more_cards_draw_and_exchange_more_and_each_trains_on_less(gpus, tokens, watts):
    assert room.airflow_cfm(room.wall_kw(gpus + 1, watts)) > room.airflow_cfm(room.wall_kw(gpus, watts))
    pcie, *nvlinks = (links.exchange_ms(LLAMA.architecture, link, gpus, tokens) for link in links.LINKS)
    assert links.exchange_ms(LLAMA.architecture, links.LINKS[0], gpus + 1, tokens) > pcie > max(nvlinks)
    assert all(
        a.card_gb >= b.card_gb for a, b in zip(finetune.needs(7e9, gpus), finetune.needs(7e9, gpus + 1), strict=True)
    )
