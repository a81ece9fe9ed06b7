"""How one deployment is spread over GPUs."""

import re
from dataclasses import dataclass

MAX_GPUS = 16


@dataclass(frozen=True)
class Layout:
    tp: int = 1
    pp: int = 1
    dp: int = 1
    ep: bool = False

    @classmethod
    def parse(cls, text: object) -> "Layout":
        parts = str(text).lower().replace(" ", "").split("+")
        if parts == ["1gpu"]:
            return cls()
        sized = [re.fullmatch(r"(tp|pp|dp)([1-9]\d{0,5})", part) for part in parts if part != "ep"]
        sizes = {match[1]: int(match[2]) for match in sized if match}
        if len(sizes) + ("ep" in parts) != len(parts):
            raise ValueError(f"'{text}' is not a layout. Write 1gpu, or join tpN, ppN, dpN and ep with +: tp2, dp2+ep.")
        layout = cls(**sizes, ep="ep" in parts)
        if layout.ep and layout.tp * layout.dp == 1:
            raise ValueError(f"'{text}' has no second GPU to spread the experts over. Write dp2+ep or tp2+ep.")
        if layout.gpus > MAX_GPUS:
            raise ValueError(f"'{text}' needs {layout.gpus} GPUs in one machine. Use at most {MAX_GPUS}.")
        return layout

    @property
    def gpus(self) -> int:
        return self.tp * self.pp * self.dp

    def __str__(self) -> str:
        sized = [f"{kind}{n}" for kind, n in (("tp", self.tp), ("pp", self.pp), ("dp", self.dp)) if n > 1]
        return "+".join(sized + ["ep"] * self.ep) or "1gpu"
