"""A question for the speed model: a deployment under a load."""

from dataclasses import dataclass, replace
from functools import cached_property

from inferbook.errors import InputError
from inferbook.sizing import capacity, checks, pool
from inferbook.sizing.architecture import Attention
from inferbook.sizing.cards import Card
from inferbook.sizing.models import Format, Model
from inferbook.sizing.serving import Serving
from inferbook.sizing.speed import work


class DoesNotFit(InputError):
    """No request of the load fits beside the weights."""


@dataclass(frozen=True)
class Load:
    """Requests of one size. Each that ends is followed by the next, so that `concurrency` are in flight."""

    input_len: int
    output_len: int
    concurrency: int
    requests: int | None = None  # None: so many that the start and the end do not count

    def __post_init__(self) -> None:
        checks.positive(**vars(self))

    @property
    def context(self) -> int:
        return self.input_len + self.output_len

    @property
    def total(self) -> int:
        return self.requests or 10_000 * self.concurrency


@dataclass(frozen=True)
class Case:
    model: Model
    card: Card
    format: Format
    serving: Serving
    load: Load
    max_num_seqs: int | None = None  # None: vLLM's default for the card
    acceptance: float | None = None  # the chance that a draft token is accepted, if the one before it was
    weights_gib: float | None = None

    def __post_init__(self) -> None:
        checks.positive(max_num_seqs=self.max_num_seqs, weights_gib=self.weights_gib)
        checks.share(acceptance=self.acceptance)
        object.__setattr__(self, "serving", s := replace(self.serving, card=self.card))
        s.check(self.model.architecture)
        if bool(s.mtp_tokens) != bool(self.acceptance):
            raise InputError("Speculation needs both --mtp-tokens and --acceptance, which depends on your prompts.")
        if not self.card.bf16_tflops:
            raise InputError(f"The speed of the {self.card.title} needs its `bf16_tflops` in the catalogue.")
        if self.shares_work and not (self.card.nvlink_gb_s or self.card.pcie_generation):
            raise InputError(f"Splitting over the {self.card.title} needs its `pcie_generation` in the catalogue.")

    @property
    def shares_experts(self) -> bool:
        return self.serving.ep and self.serving.dp > 1

    @property
    def shares_work(self) -> bool:
        return self.serving.tp > 1 or self.shares_experts

    @cached_property
    def size(self) -> pool.Weights:
        return pool.Weights(self.weights_gib, 0, "given") if self.weights_gib else pool.weights(self.model, self.format)

    @cached_property
    def left(self) -> pool.Pool:
        return pool.predict(self.model, self.serving, self.card, self.size)

    def resident(self, length: int, pool_gib: float) -> float:
        """Running requests in one copy. Unlike vLLM's worst case, they keep no spare state and no batch in a window."""
        running = replace(self.serving, dp=1, prefix_caching=False, max_num_batched_tokens=1)
        return capacity.sessions(self.model, running, length, pool_gib)

    @cached_property
    def cache_limit(self) -> float:
        """vLLM admits requests while they fit, so what counts is their mean length.

        The pool is the top of its predicted range: where it was tight, published runs held that many.
        """
        if self.resident(self.load.context, self.left.high_gib) < 1:
            raise DoesNotFit(
                f"{self.model.title} in {self.format} does not fit: its weights take {self.left.weights_gib:.1f} of "
                f"each card's {self.card.memory_gib:.1f} GiB, which leaves no room for a request of "
                f"{self.load.context:,} tokens. Split it over more cards, or use narrower weights."
            )
        return self.resident(self.load.input_len + self.load.output_len // 2, self.left.high_gib)

    @cached_property
    def sequence_limit(self) -> int:
        return self.max_num_seqs or (256 if self.serving.small_card else 1024)

    @cached_property
    def batch_tokens(self) -> int:
        return self.serving.batch_tokens

    @cached_property
    def tokens_per_step(self) -> float:
        return 1 + sum((self.acceptance or 0) ** n for n in range(1, self.serving.mtp_tokens + 1))

    @cached_property
    def weights(self) -> work.Weights:
        return work.weights(self.model, self.format, self.size, self.card, self.serving)

    @cached_property
    def answer_token(self) -> work.Work:
        return work.attention(self.model, self.serving, self.load.input_len + self.load.output_len / 2)

    @cached_property
    def prompt_token(self) -> work.Work:
        return work.attention(self.model, self.serving, self.load.input_len / 2, prompt=True)

    @cached_property
    def widens_cache(self) -> bool:
        """FP8 keys and values are widened as they are read. Latent caches have kernels that compute in FP8."""
        return capacity.kv_dtype(self.model, self.serving) == "fp8" and bool(self.model.architecture.caches(Attention))
