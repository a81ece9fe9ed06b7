"""How one deployment is spread over GPUs: its parallelism, and its replicas."""

import re
from dataclasses import dataclass
from typing import Literal

from inferbook.spec.spelling import stored_spelling

MAX_GPUS = 16
Role = Literal["whole", "prefill", "decode"]  # which phases of a request a server does
_SIZE = re.compile(r"(tp|pp|dp|copies)([1-9]\d{0,5})")
_DISAGGREGATED = re.compile(r"([1-9]\d?)p([1-9]\d?)d")
_FORMS = (
    "1gpu, tpN (tensor), ppN (pipeline), dpN (data), ep (expert), replicasN (separate servers) or NpMd (N prefill "
    "and M decode servers). Join several with +, as in dp2+ep, but not replicasN with NpMd"
)


@dataclass(frozen=True)
class Layout:
    """One server; or behind a router, `copies` replicas, or `prefill` prefill servers and `decode` decode servers.

    `tp`, `pp` and `dp` are each server's tensor, pipeline and data parallel sizes, and `ep` is expert parallelism.
    """

    tp: int = 1
    pp: int = 1
    dp: int = 1
    ep: bool = False
    copies: int = 1
    prefill: int = 0
    decode: int = 0

    @classmethod
    def parse(cls, text: object) -> "Layout":
        """Return the layout that a name such as `dp2+ep` stands for. Raises ValueError, with the remedy."""
        fields = _fields(stored_spelling(str(text).lower().replace(" ", "")))
        if fields is None:
            raise ValueError(f"'{text}' is not a known parallelism. Write {_FORMS}.")
        expert_parallel = bool(fields.pop("ep", 0))
        layout = cls(**fields, ep=expert_parallel)
        if layout.ep and layout.tp * layout.dp == 1:
            raise ValueError(f"'{text}' has no second GPU to spread the experts over. Write dp2+ep or tp2+ep.")
        if layout.routed and layout.dp > 1:
            raise ValueError(f"'{text}' has replicas both inside its servers and behind a router. Drop dp{layout.dp}.")
        if layout.gpus > MAX_GPUS:
            raise ValueError(f"'{text}' needs {layout.gpus} GPUs in one machine. Use at most {MAX_GPUS}.")
        return layout

    @property
    def roles(self) -> list[Role]:
        """The role of each server."""
        if not self.prefill:
            return ["whole"] * self.copies
        prefill: list[Role] = ["prefill"] * self.prefill
        decode: list[Role] = ["decode"] * self.decode
        return prefill + decode

    @property
    def routed(self) -> str | None:
        """What stands behind the router, such as `1p1d`, or None if there is no router."""
        if self.prefill:
            return f"{self.prefill}p{self.decode}d"
        return f"copies{self.copies}" if self.copies > 1 else None

    @property
    def server_gpus(self) -> int:
        """The number of GPUs of each server."""
        return self.tp * self.pp * self.dp

    @property
    def gpus(self) -> int:
        """The number of GPUs of all servers together."""
        return self.server_gpus * len(self.roles)

    def __str__(self) -> str:
        parts = [self.routed] if self.routed else []
        for kind, size in (("tp", self.tp), ("pp", self.pp), ("dp", self.dp)):
            if size > 1:
                parts.append(f"{kind}{size}")
        if self.ep:
            parts.append("ep")
        return "+".join(parts) or "1gpu"


def _fields(name: str) -> dict[str, int] | None:
    """Return the fields that a layout's name sets, or None if a part is unknown, repeated or contradicts another."""
    fields: dict[str, int] = {}
    if name == "1gpu":
        return fields
    for word in name.split("+"):
        size = _SIZE.fullmatch(word)
        servers = _DISAGGREGATED.fullmatch(word)
        if size:
            stated = {size[1]: int(size[2])}
        elif servers:
            stated = {"prefill": int(servers[1]), "decode": int(servers[2])}
        elif word == "ep":
            stated = {"ep": 1}
        else:
            return None
        if stated.keys() & fields.keys():
            return None
        fields |= stated
    return None if "copies" in fields and "prefill" in fields else fields
