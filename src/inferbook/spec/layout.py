"""How one deployment is spread over GPUs."""

import re
from dataclasses import dataclass
from typing import Literal

MAX_GPUS = 16
Role = Literal["whole", "prefill", "decode"]
_PART = re.compile(r"(?P<kind>tp|pp|dp|copies)(?P<n>[1-9]\d{0,5})|(?P<prefill>[1-9]\d?)p(?P<decode>[1-9]\d?)d|ep")


@dataclass(frozen=True)
class Layout:
    """One server; or behind a router, `copies` like ones, or `prefill` that read prompts and `decode` that answer."""

    tp: int = 1
    pp: int = 1
    dp: int = 1
    ep: bool = False
    copies: int = 1
    prefill: int = 0
    decode: int = 0

    @classmethod
    def parse(cls, text: object) -> "Layout":
        words = str(text).lower().replace(" ", "").split("+")
        if words == ["1gpu"]:
            return cls()
        parts = [match for word in words if (match := _PART.fullmatch(word))]
        sizes = {part["kind"]: int(part["n"]) for part in parts if part["kind"]}
        split = {role: int(part[role]) for part in parts for role in ("prefill", "decode") if part[role]}
        if len(sizes) + ("ep" in words) + bool(split) != len(words) or (split and "copies" in sizes):
            forms = "1gpu, or join tpN, ppN, dpN, ep and one of copiesN and NpNd with +: tp2, dp2+ep, 1p1d"
            raise ValueError(f"'{text}' is not a layout. Write {forms}.")
        layout = cls(**sizes, **split, ep="ep" in words)
        if layout.ep and layout.tp * layout.dp == 1:
            raise ValueError(f"'{text}' has no second GPU to spread the experts over. Write dp2+ep or tp2+ep.")
        if layout.routed and layout.dp > 1:
            raise ValueError(f"'{text}' has replicas both inside its servers and behind a router. Drop dp{layout.dp}.")
        if layout.gpus > MAX_GPUS:
            raise ValueError(f"'{text}' needs {layout.gpus} GPUs in one machine. Use at most {MAX_GPUS}.")
        return layout

    @property
    def roles(self) -> list[Role]:
        """One for each server."""
        counts: dict[Role, int] = {
            "prefill": self.prefill,
            "decode": self.decode,
            "whole": self.copies * (not self.prefill),
        }
        return [role for role, n in counts.items() for _ in range(n)]

    @property
    def routed(self) -> str | None:
        """What stands behind the router, if there is one."""
        return f"{self.prefill}p{self.decode}d" if self.prefill else f"copies{self.copies}" if self.copies > 1 else None

    @property
    def server_gpus(self) -> int:
        return self.tp * self.pp * self.dp

    @property
    def gpus(self) -> int:
        return self.server_gpus * len(self.roles)

    def __str__(self) -> str:
        sized = [f"{kind}{n}" for kind, n in (("tp", self.tp), ("pp", self.pp), ("dp", self.dp)) if n > 1]
        return "+".join(filter(None, [self.routed, *sized, "ep" * self.ep])) or "1gpu"
