"""The load that is put on a server."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, model_validator

from inferbook.spec.slo import WithSlo
from inferbook.spec.values import Count, Rate, Tokens

# The report knows these names: it sets them beside the published figures, and draws and prices them.
PREFILL, SINGLE, CONCURRENT = "prefill", "single-decode", "concurrent-decode"
# Model-written requests for long outputs, one on each line. They are not in a run's key, so they never change.
PROMPTS = Path(__file__).with_name("prompts.txt")
_MOST_REQUESTS = 1_000_000
_LONGEST_PROMPT = 256  # tokens, with room for a chat template


class Workload(WithSlo):
    """Requests for outputs of one length, with at most `concurrency` in flight.

    Prompts are `input_len` random tokens, or else our own text in the model's chat template.
    """

    kind: Literal["random", "text"] = "random"
    input_len: Tokens | None = None
    output_len: Tokens
    requests: Annotated[Count, Field(le=_MOST_REQUESTS)]
    concurrency: Count

    @model_validator(mode="after")
    def _prompt_length(self) -> Self:
        if self.kind == "random" and self.input_len is None:
            raise ValueError("`input_len` is missing. Add it.")
        if self.kind == "text" and self.input_len is not None:
            raise ValueError("text prompts have their own lengths. Remove `input_len`.")
        return self

    @property
    def longest_prompt(self) -> int:
        """The most tokens in a prompt."""
        return self.input_len or _LONGEST_PROMPT

    @property
    def context(self) -> int:
        """The most tokens in a prompt and its output together."""
        return self.longest_prompt + self.output_len

    @property
    def at_once(self) -> int:
        """The concurrency that it can reach."""
        return min(self.requests, self.concurrency)

    @property
    def is_prefill(self) -> bool:
        """Whether its throughput counts prompt tokens; otherwise it counts generated ones."""
        return self.output_len == 1

    def warm_up(self) -> "Workload":
        """Return one short wave of like prompts, so that the kernels for them are compiled before the clock runs."""
        return self.model_copy(update={"requests": self.at_once, "output_len": min(self.output_len, 8)})


class WorkloadEntry(Workload):
    """A workload as a file gives it: with what decides where it runs, which is no part of a run's key."""

    rate: Rate | None = None
    for_speculation: StrictBool = False

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        """`waves` gives the requests as a multiple of the concurrency. With a rate, the latter is optional."""
        if not isinstance(data, dict):
            return data
        if "waves" not in data:
            unlimited = {} if data.get("rate") is None else {"concurrency": _MOST_REQUESTS}
            return cls.only_known(unlimited | data)
        rest = dict(data)
        waves = rest.pop("waves")
        if "requests" in rest or type(waves) is not int or type(rest.get("concurrency")) is not int:
            raise ValueError("give `waves` or `requests`, not both. `waves` and `concurrency` must be whole numbers.")
        return cls.only_known(rest | {"requests": waves * rest["concurrency"]})

    def workload(self) -> Workload:
        """Return the closed loop, which without a rate is the part that enters a run's key."""
        return Workload(**self.model_dump(exclude={"for_speculation", "rate"}))
