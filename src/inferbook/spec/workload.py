"""The load that is put on a server."""

from typing import Annotated, Literal

from pydantic import Field

from inferbook.spec.values import Count, Tokens
from inferbook.spec.yamlfile import Strict

# The report knows these names: it sets them beside the published figures, and draws and prices them.
PREFILL, SINGLE, CONCURRENT = "prefill", "single-decode", "concurrent-decode"


class Workload(Strict):
    """Requests of one fixed shape, made of random tokens, with at most `concurrency` in flight."""

    kind: Literal["random"] = "random"
    input_len: Tokens
    output_len: Tokens
    requests: Annotated[Count, Field(le=1_000_000)]
    concurrency: Count

    @property
    def is_prefill(self) -> bool:
        """Whether its speed counts prompt tokens; otherwise it counts generated ones."""
        return self.output_len == 1

    def warm_up(self) -> "Workload":
        """One short wave of the same prompts' shape, so that the kernels for it are compiled before the clock runs."""
        wave = {"requests": min(self.requests, self.concurrency), "output_len": min(self.output_len, 8)}
        return self.model_copy(update=wave)
