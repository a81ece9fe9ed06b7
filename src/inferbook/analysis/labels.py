"""Words for a deployment, made from its columns. They are for readers only: nothing groups or filters by them."""

import re
from collections.abc import Iterable

from inferbook.spec.quality import Quality
from inferbook.spec.traffic import AnyWorkload, Chat, Conversations, Goodput, Intruder, Poisson, Resent, Trace
from inferbook.spec.workload import Workload
from inferbook.store.observation import Observation
from inferbook.store.records import Scores

_SPECULATIVE = {"mtp": "MTP", "dflash": "DFlash", "dspark": "DSpark"}
_ENGINES = {"vllm": "vLLM", "sglang": "SGLang", "trtllm": "TensorRT-LLM"}
_LAYOUT_MEANINGS = {
    "tp": "TP{0} (tensor parallelism) splits every layer across {0} GPUs.",
    "pp": "PP{0} (pipeline parallelism) divides the layers into {0} stages.",
    "dp": "DP{0} (data parallelism) runs {0} replicas in one server.",
    "ep": "EP (expert parallelism) gives each GPU some of the experts.",
    "dcp": "DCP{0} (decode context parallelism) splits each request's KV cache across {0} GPUs.",
}
_DRAFTERS = {
    "mtp": "MTP (multi-token prediction) drafts with a head that comes with the model",
    "dflash": "DFlash drafts a whole block of tokens with a small extra model",
    "dspark": "DSpark is one kind of drafter",
    "ngram": "ngram drafts by copying from the context",
}


def engine(name: str | None) -> str | None:
    """Return an engine's name as people write it."""
    return _ENGINES.get(str(name), name)


def speculative(method: str | None) -> str | None:
    """Return a method of speculative decoding as people write it, or None for none."""
    if method in (None, "none"):
        return None
    return _SPECULATIVE.get(str(method), method)


def parallelism(layout: str | None, gpus: int | None) -> str | None:
    """Return a layout as people write it, or else the number of GPUs."""
    if layout and layout != "1gpu":
        return re.sub(r"COPIES(\d+)", r"\1 replicas", layout.upper().replace("+COPIES", ", COPIES"))
    if gpus is None:
        return None
    return {0: "CPU", 1: "1 GPU"}.get(gpus, f"{gpus} GPUs")


def listed(parts: Iterable[str]) -> str:
    """Return the parts as they stand in a sentence: "a, b and c"."""
    items = list(parts)
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def explained(layouts: Iterable[str], methods: Iterable[str]) -> str:
    """Return what the abbreviations of these layouts and methods of speculative decoding mean, each once."""
    parts = dict.fromkeys(part for layout in layouts for part in re.findall(r"([a-z]+)(\d*)", layout))
    sentences = [_LAYOUT_MEANINGS[kind].format(size) for kind, size in parts if kind in _LAYOUT_MEANINGS]
    drafters = [_DRAFTERS[method] for method in dict.fromkeys(methods) if method in _DRAFTERS]
    if drafters:
        sentences.append(f"Speculative decoding checks several drafted tokens in one step: {'; '.join(drafters)}.")
    return " ".join(sentences)


def label(one: Observation) -> str:
    """Return the configuration in a few words, without the model: "NVFP4 TP2 MTP"."""
    quantization = one.quantization.upper() if one.quantization else None
    words = [quantization, parallelism(one.parallelism, one.gpus), speculative(one.speculative)]
    cap = f"{one.power_cap_w} W" if one.capped else None
    return ", ".join(filter(None, [" ".join(filter(None, words)), one.variant, cap]))


def unstated(one: Observation) -> str:
    """Return which of the three main settings the source does not give, or an empty string."""
    settings = {
        "quantization": one.quantization,
        "parallelism": one.parallelism,
        "speculative decoding": one.speculative,
    }
    return ", ".join(name for name, value in settings.items() if value is None)


def scores(totals: Scores) -> str:
    """Return a quality run's result in a few words: "31 of 40 correct (77.5%); 2 truncated"."""
    counts = {"truncated": totals.truncated, "empty": totals.empty, "failed": totals.failed}
    apart = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
    text = f"{totals.correct:,} of {totals.items:,} correct ({totals.accuracy:.1%})"
    return f"{text}; {apart}" if apart else text


def attainment(fraction: float, met: bool | None) -> str:
    """Return how a run did against its SLO in a few words: "SLO missed (82.0% attained)"."""
    return f"SLO {'met' if met else 'missed'} ({fraction:.1%} attained)"


def workload(load: AnyWorkload) -> str:
    """Return a workload's token counts, concurrency and SLO in a few words."""
    return f"{_requests(load)}; {load.slo}" if load.slo else _requests(load)


def _pace(rate: float | None, concurrency: int | None) -> str:
    words = [rate and f"{rate:,g} requests/s", concurrency and f"concurrency {concurrency:,}"]
    return ", ".join(word for word in words if word)


def _chat_file(chat: Chat) -> str:
    limit = f", at most {chat.max_tokens:,} tokens out" if chat.max_tokens else ""
    return f"chat file {chat.digest[:8]}{limit}"


def _lengths(input_len: int | None, output_len: int | None) -> str:
    if input_len:
        return f"{input_len:,} tokens in, {output_len:,} out"
    return f"text prompts, {output_len:,} tokens out"


def _requests(load: AnyWorkload) -> str:
    match load:
        case Workload() | Poisson():
            rate = load.rate if isinstance(load, Poisson) else None
            return f"{_lengths(load.input_len, load.output_len)}, {_pace(rate, load.concurrency)}"
        case Chat():
            return f"{load.requests:,} requests from {_chat_file(load)}, {_pace(load.rate, load.concurrency)}"
        case Goodput():
            return _chat_file(load.chat) if load.chat else _lengths(load.input_len, load.output_len)
        case Resent():
            return f"{_lengths(load.input_len, load.output_len)}, with the same prompt sent twice"
        case Intruder():
            others = f"{load.concurrency:,} other requests that each decode {load.output_len:,} tokens"
            return f"one prompt of {load.input_len:,} tokens, sent {load.after_s:g} s after {others}"
        case Conversations():
            sessions = f"{load.sessions:,} conversations of {load.turns} turns, {_pace(load.rate, load.at_once)}"
            opening = f"the first prompt has {load.first_len or load.input_len:,} tokens"
            if load.system_len:
                opening += f" after a shared system prompt of {load.system_len:,}"
            turn = f"each turn adds {_lengths(load.input_len, load.output_len)}"
            return f"{sessions}; {opening}; {turn}, after a mean pause of {load.think_s:g} s"
        case Quality():
            limit = f"at most {load.max_tokens:,} tokens out"
            return f"{load.items:,} items of {load.title}, {limit}, concurrency {load.at_once:,}"
        case Trace():
            text = f"{load.requests:,} requests in {load.seconds:,.0f} s"
            if load.left_out:
                text += f"; rows left out for lack of a prompt or an output: {load.left_out:,}"
            return text
