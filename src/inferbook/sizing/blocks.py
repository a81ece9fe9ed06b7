"""vLLM sorts the layers' pages into groups. One block of its pool holds one page for each layer of any one group."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from inferbook.sizing.architecture import Architecture, Compressed, Index
from inferbook.sizing.pages import Page, Pager, up
from inferbook.sizing.serving import Serving, Version


class Slot(NamedTuple):
    stage: int  # of the pipeline
    page: Page


Group = Sequence[Slot]


@dataclass(frozen=True)
class Footprint:
    """What one session takes from the pool of the fullest GPU."""

    blocks: int
    block_bytes: int
    block_tokens: int  # of a full attention layer's page
    pages: Sequence[Page] = ()  # one for each group

    @property
    def gib(self) -> float:
        return self.blocks * self.block_bytes / 2**30


def _stages(depth: int, pp: int) -> list[int]:
    """Each layer's stage. Layers left over go to the stages before the last."""
    sizes = [depth // pp + (pp - 1 - depth % pp <= stage < pp - 1) for stage in range(pp)]
    return [stage for stage, size in enumerate(sizes) for _ in range(size)]


def _by(slots: Iterable[Slot], key: Callable[[Page], Hashable]) -> list[Group]:
    found = defaultdict(list)
    for slot in slots:
        found[key(slot.page)].append(slot)
    return list(found.values())


def _kinds(slots: Iterable[Slot]) -> list[Group]:
    """Layers that can share a table of blocks."""
    return _by(slots, lambda page: (page.kind, page.tokens, page.window, page.replicated))


def _size(group: Iterable[Slot]) -> int:
    return sum(slot.page.size for slot in group)


def _equal_groups(slots: Group, version: Version) -> list[Group]:
    """Pages of one size, in groups as wide as the rarest kind of layer, or the commonest if that is not much more."""
    largest = max(slot.page.size for slot in slots)

    def enlarged(page: Page) -> Page:
        ratio, rest = divmod(largest, page.size)
        return replace(page, size=largest, tokens=page.tokens * (1 if rest else ratio))

    kinds = _kinds(Slot(stage, enlarged(page)) for stage, page in slots)
    fewest, most = min(map(len, kinds)), max(map(len, kinds))
    slack = 1 if version < (0, 12) else 1.25 if version < (0, 18) else 1.5
    width = most if most < fewest * slack else fewest
    return [kind[i :: up(len(kind), width)] for kind in kinds for i in range(up(len(kind), width))]


def _packed_groups(slots: Group) -> list[Group]:
    """Pages keep their sizes. Kinds that repeat one pattern of sizes are cut to the width that pads least."""
    kinds = [_by(kind, lambda page: page.size) for kind in _kinds(slots)]
    repeats = [max(map(len, sizes)) for sizes in kinds]
    least = max(n for n, sizes in zip(repeats, kinds, strict=True) if sizes[0][0].page.kind == "full")
    width = min(range(max(repeats), least - 1, -1), key=lambda width: sum(-n % width for n in repeats))
    cuts = [(sizes, up(n, width)) for sizes, n in zip(kinds, repeats, strict=True)]
    return [[slot for same in sizes for slot in same[i::parts]] for sizes, parts in cuts for i in range(parts)]


def _before_0_27(slots: Group, context: int, s: Serving) -> tuple[int, int]:
    """DeepSeek-V4's blocks and their size, while windows were padded to the others' pages and counted in bytes."""
    full = [slot for slot in slots if slot.page.kind == "full"]
    sizes = sorted({slot.page.size for slot in full})
    padded = (replace(page, size=next((n for n in sizes if n >= page.size), page.size)) for _, page in slots)
    groups = _packed_groups([Slot(slot.stage, page) for slot, page in zip(slots, padded, strict=True)])
    widest = [Counter[int]() for _ in range(s.pp)]
    for group in groups:
        for stage in range(s.pp):
            widest[stage] |= Counter(slot.page.size for slot in group if slot.stage == stage)
    held = sum(_size(group) * group[0].page.per_session(context, s) for group in groups)
    return up(held, _size(full)), max(sum(counts.elements()) for counts in widest)


def footprint(model: Architecture, s: Serving, context: int, value_bytes: int) -> Footprint:
    pager = Pager(model, s, value_bytes)
    layers = list(zip(_stages(len(model.layers), s.pp), model.layers, strict=True))
    if s.mtp_tokens and model.draft:
        layers.append((s.pp - 1, model.draft))
    pages = {layer: pager.pages(layer) for layer in {layer for _, layer in layers}}
    slots = [Slot(stage, page) for stage, layer in layers for page in pages[layer]]
    if model.caches(Compressed) and s.version < (0, 27):
        return Footprint(*_before_0_27(slots, context, s), pager.block)
    if len(groups := _kinds(slots)) > 1:
        packs = bool(model.caches(Compressed)) or bool(model.caches(Index))
        groups = _packed_groups(slots) if packs else _equal_groups(slots, s.version)
    block_bytes = max(_size(slot for slot in group if slot.stage == stage) for group in groups for stage in range(s.pp))
    firsts = [group[0].page for group in groups]
    return Footprint(sum(page.per_session(context, s) for page in firsts), block_bytes, pager.block, firsts)
