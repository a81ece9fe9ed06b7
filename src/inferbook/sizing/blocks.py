"""vLLM sorts the layers' pages into groups. A block of the KV cache holds one page for each layer of any one group."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from inferbook.sizing.architecture import Architecture, Compressed, Index, Latent, State
from inferbook.sizing.pages import Page, Pager, divide_up
from inferbook.sizing.serving import Serving, Version


class Slot(NamedTuple):
    """One page of one layer, and the pipeline stage that holds it."""

    stage: int  # of the pipeline
    page: Page


Group = Sequence[Slot]


@dataclass(frozen=True)
class Footprint:
    """What one request takes from the KV cache of the fullest GPU."""

    blocks: int
    block_bytes: int
    block_tokens: int  # of a full attention layer's page
    pages: Sequence[Page] = ()  # one for each group

    @property
    def gib(self) -> float:
        """The request's memory on that GPU, in GiB."""
        return self.blocks * self.block_bytes / 2**30


def _stages(depth: int, pp: int) -> list[int]:
    """Return each layer's pipeline stage. Layers left over go to the stages just before the last."""
    each, left_over = divmod(depth, pp)
    stages = []
    for stage in range(pp):
        takes_one_more = pp - 1 - left_over <= stage < pp - 1
        stages += [stage] * (each + 1 if takes_one_more else each)
    return stages


def _split_by(slots: Iterable[Slot], key: Callable[[Page], Hashable]) -> list[Group]:
    found = defaultdict(list)
    for slot in slots:
        found[key(slot.page)].append(slot)
    return list(found.values())


def _kinds(slots: Iterable[Slot]) -> list[Group]:
    """Layers that can share a table of blocks."""
    return _split_by(slots, lambda page: (page.kind, page.tokens, page.window, page.replicated))


def _size(group: Iterable[Slot]) -> int:
    return sum(slot.page.size for slot in group)


def _deal(slots: Group, groups: int) -> list[Group]:
    """Deal the slots into this many groups, in turn."""
    return [slots[first::groups] for first in range(groups)]


def _slack(version: Version) -> float:
    """Return how many times the rarest kind's layers the commonest may have, and still set the groups' width."""
    if version < (0, 12):
        return 1
    return 1.25 if version < (0, 18) else 1.5


def _equal_groups(slots: Group, version: Version) -> list[Group]:
    """Pages of one size, in groups as wide as the rarest kind of layer, or the commonest if that is not much more."""
    largest = max(slot.page.size for slot in slots)

    def enlarged(page: Page) -> Page:
        ratio, rest = divmod(largest, page.size)
        return replace(page, size=largest, tokens=page.tokens if rest else page.tokens * ratio)

    kinds = _kinds(Slot(stage, enlarged(page)) for stage, page in slots)
    fewest, most = min(map(len, kinds)), max(map(len, kinds))
    width = most if most < fewest * _slack(version) else fewest
    groups = []
    for kind in kinds:
        groups += _deal(kind, divide_up(len(kind), width))
    return groups


def _packed_groups(slots: Group) -> list[Group]:
    """Pages keep their sizes. Kinds that repeat one pattern of sizes are cut to the width that pads least."""
    kinds = _kinds(slots)
    by_size = [_split_by(kind, lambda page: page.size) for kind in kinds]
    repeats = [max(map(len, sizes)) for sizes in by_size]
    narrowest = max(count for count, kind in zip(repeats, kinds, strict=True) if kind[0].page.kind == "full")

    def padding(width: int) -> int:
        return sum(-count % width for count in repeats)

    width = min(range(max(repeats), narrowest - 1, -1), key=padding)  # of equals, the widest
    widest_full = max(_size(kind) for kind in kinds if kind[0].page.kind == "full")
    groups: list[Group] = []
    for sizes, count in zip(by_size, repeats, strict=True):
        page = sizes[0][0].page
        # States do not widen a block: they are spread over more groups instead.
        most = min(width, max(1, widest_full // page.size)) if page.kind == "state" else width
        dealt = [_deal(same_size, divide_up(count, most)) for same_size in sizes]
        groups += [list(chain(*parts)) for parts in zip(*dealt, strict=True)]
    return groups


def _before_0_27(slots: Group, context: int, serving: Serving) -> tuple[int, int]:
    """DeepSeek-V4's blocks and their size, while windows were padded to the others' pages and counted in bytes."""
    full = [slot for slot in slots if slot.page.kind == "full"]
    sizes = sorted({slot.page.size for slot in full})

    def padded(page: Page) -> Page:
        return replace(page, size=min((size for size in sizes if size >= page.size), default=page.size))

    groups = _packed_groups([Slot(stage, padded(page)) for stage, page in slots])
    widest = [Counter[int]() for _ in range(serving.pp)]
    for group in groups:
        for stage in range(serving.pp):
            widest[stage] |= Counter(slot.page.size for slot in group if slot.stage == stage)
    held = sum(_size(group) * group[0].page.per_request(context, serving) for group in groups)
    return divide_up(held, _size(full)), max(sum(counts.elements()) for counts in widest)


def _slots(model: Architecture, serving: Serving, pager: Pager) -> list[Slot]:
    """Return every page of every layer, including the draft layer's on the last stage."""
    layers = list(zip(_stages(len(model.layers), serving.pp), model.layers, strict=True))
    if serving.mtp_tokens and model.draft:
        layers.append((serving.pp - 1, model.draft))
    distinct = {layer for _, layer in layers}
    pages = {layer: pager.pages(layer) for layer in distinct}
    return [Slot(stage, page) for stage, layer in layers for page in pages[layer]]


def _groups(model: Architecture, slots: Group, version: Version) -> list[Group]:
    kinds = _kinds(slots)
    if len(kinds) <= 1:
        return kinds
    latents_and_states = bool(model.caches(Latent)) and bool(model.caches(State))
    if latents_and_states or bool(model.caches(Compressed)) or bool(model.caches(Index)):
        return _packed_groups(slots)
    return _equal_groups(slots, version)


@lru_cache(maxsize=256)
def _block(model: Architecture, serving: Serving, value_bytes: int) -> Footprint:
    """Return the size of a block, and each group's page. Neither depends on a request's length."""
    pager = Pager(model, serving, value_bytes)
    groups = _groups(model, _slots(model, serving, pager), serving.version)
    block_bytes = 0
    for group in groups:
        for stage in range(serving.pp):
            block_bytes = max(block_bytes, _size(slot for slot in group if slot.stage == stage))
    return Footprint(1, block_bytes, pager.block, tuple(group[0].page for group in groups))


def footprint(model: Architecture, serving: Serving, context: int, value_bytes: int) -> Footprint:
    """Return the blocks that a request of `context` tokens takes, when one cached value has `value_bytes` bytes."""
    if serving.version < (0, 27) and model.caches(Compressed):
        pager = Pager(model, serving, value_bytes)
        blocks, block_bytes = _before_0_27(_slots(model, serving, pager), context, serving)
        return Footprint(blocks, block_bytes, pager.block)
    block = _block(model, serving, value_bytes)
    return replace(block, blocks=sum(page.per_request(context, serving) for page in block.pages))
