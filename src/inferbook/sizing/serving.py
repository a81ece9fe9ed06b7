"""The settings of a vLLM server that decide its capacity, and what each release makes of those left out.

The rules were read in the wheels of 0.11.0 to 0.35.0, one of each minor release.
"""

import re
from dataclasses import dataclass

from inferbook.errors import InputError, suggest
from inferbook.sizing import checks
from inferbook.sizing.architecture import Architecture, Attention, Compressed, Latent, State
from inferbook.sizing.cards import Card

Version = tuple[int, int]
OLDEST, DEFAULT, NEWEST = (0, 6), (0, 33), (0, 35)
VALUE_BYTES = {"bf16": 2, "fp8": 1, "fp32": 4}
_SPELLINGS = {"bfloat16": "bf16", "float16": "bf16", "fp16": "bf16", "half": "bf16", "float32": "fp32"}
_SPELLINGS |= dict.fromkeys(("fp8_e4m3", "fp8_e5m2", "fp8_ds_mla"), "fp8")


def parse_version(text: str) -> Version:
    """Return the major and minor number of a vLLM version such as "v0.25.1rc1". Raises ValueError."""
    match = re.fullmatch(r"v?(\d{1,3})\.(\d{1,3})(\.\d+)?([.+a-z-].*)?", text.strip().lower())
    if not match or (int(match[1]), int(match[2])) < OLDEST:
        raise ValueError(f"is not a vLLM version from {version_text(OLDEST)} on. Write it like 0.25.1.")
    return int(match[1]), int(match[2])


def version_text(version: Version) -> str:
    """Return the version as in "0.33"."""
    major, minor = version
    return f"{major}.{minor}"


def parse_dtype(text: str) -> str:
    """Return "auto", "bf16", "fp8" or "fp32" for any of vLLM's spellings of that width. Raises ValueError."""
    name = _SPELLINGS.get(text.lower(), text.lower())
    if name not in ("auto", *VALUE_BYTES):
        raise ValueError(f"is not a known data type. {suggest(name, ['auto', *VALUE_BYTES])}")
    return name


@dataclass(frozen=True, kw_only=True)
class Serving:
    """A vLLM server's settings. None and "auto" stand for vLLM's default: on `card`, or on an RTX PRO 6000."""

    tp: int = 1
    pp: int = 1
    dp: int = 1
    dcp: int = 1
    ep: bool = False
    kv_dtype: str = "auto"
    state_dtype: str = "auto"
    prefix_caching: bool | None = None
    mtp_tokens: int = 0
    max_num_batched_tokens: int | None = None
    max_num_seqs: int | None = None
    block_size: int | None = None
    gpu_memory_utilization: float | None = None
    version: Version = DEFAULT
    card: Card | None = None
    cpu: bool = False

    def __post_init__(self) -> None:
        checks.positive(tp=self.tp, pp=self.pp, dp=self.dp, dcp=self.dcp, block_size=self.block_size)
        checks.positive(max_num_batched_tokens=self.max_num_batched_tokens, max_num_seqs=self.max_num_seqs)
        checks.not_negative(mtp_tokens=self.mtp_tokens)
        checks.share(gpu_memory_utilization=self.gpu_memory_utilization)
        for name, dtype in (("kv_dtype", self.kv_dtype), ("state_dtype", self.state_dtype)):
            if dtype not in ("auto", *VALUE_BYTES):
                raise InputError(
                    f"{name}: '{dtype}' is not a known data type. {suggest(dtype, ['auto', *VALUE_BYTES])}"
                )

    @property
    def gpus(self) -> int:
        """The GPUs of all replicas."""
        return self.tp * self.pp * self.dp

    @property
    def memory_share(self) -> float:
        """The fraction of each GPU's memory that vLLM uses."""
        if self.gpu_memory_utilization:
            return self.gpu_memory_utilization
        if self.version < (0, 20):
            return 0.9
        return 0.92 if self.version < (0, 34) else 1

    @property
    def small_card(self) -> bool:
        """Whether vLLM gives this GPU smaller batches by default."""
        return self.card is not None and (self.card.memory_gib < 70 or "a100" in self.card.title.lower())

    @property
    def on_sm120(self) -> bool:
        """Whether the GPU has the RTX PRO 6000's kernels, as one that is not given is taken to."""
        return self.card is None or int(self.card.compute_capability or 12) == 12

    @property
    def batch_tokens(self) -> int:
        """The most tokens in one engine step."""
        if self.max_num_batched_tokens:
            return self.max_num_batched_tokens
        if self.cpu:
            return 2048 * self.tp * self.pp
        if self.small_card:
            return 2048
        if self.card and self.card.memory_gib >= 160 and self.version >= (0, 28):
            return 16384
        return 8192

    @property
    def sequences(self) -> int:
        """The most requests in one engine step."""
        default = 256 if self.small_card or self.version < (0, 8) else 1024
        return min(self.max_num_seqs or default, self.batch_tokens)

    @property
    def tokens_in_flight(self) -> int:
        """The tokens being computed at once.

        From 0.26 every batch in the pipeline counts, and on a GPU the scheduler runs one batch ahead.
        """
        if self.version < (0, 26):
            return self.batch_tokens
        batches = self.pp if self.cpu else self.pp + 1
        return self.batch_tokens * batches

    def caches_prefixes(self, model: Architecture) -> bool:
        """Whether prefix caching is on. For hybrid models, support and default depend on the release."""
        kinds = {state.kind for state in model.caches(State)}
        if "delta" in kinds and self.version < (0, 15):
            return False
        if self.prefix_caching is not None:
            return self.prefix_caching
        return not kinds or self.version >= (0, 28)

    def check(self, model: Architecture) -> None:
        """Refuse what vLLM would refuse, and what it sized by rules that are not known here."""
        kv_heads = {cache.kv_heads for cache in model.caches(Attention)}
        # KV heads are either split evenly over the GPUs, or each is repeated on the same number of them.
        uneven = any(count % self.tp and self.tp % count for count in kv_heads)
        if model.attention_heads % self.tp or uneven:
            heads = [f"{model.attention_heads} attention heads", *(f"{count} KV heads" for count in sorted(kv_heads))]
            raise InputError(f"tp {self.tp} does not divide the model's heads ({', '.join(heads)}).")
        if self.pp > len(model.layers):
            raise InputError(f"pp {self.pp} is more than the model's {len(model.layers)} layers.")
        if self.mtp_tokens and model.draft is None:
            raise InputError("mtp-tokens: the model's config declares no multi-token prediction layer.")
        if self.tp % self.dcp:
            raise InputError(f"dcp {self.dcp} must divide tp {self.tp}.")
        if self.dcp > 1 and model.has_windows:
            raise InputError("dcp (decode context parallelism) cannot be predicted for a model with sliding windows.")
        if self.dcp > 1 and not model.caches(Latent) and self.dcp * max(kv_heads) > self.tp:
            raise InputError(
                f"dcp {self.dcp} needs tp {self.dcp * max(kv_heads)} or more for {max(kv_heads)} KV heads."
            )
        has_states = bool(model.caches(State))
        if has_states and model.caches(Latent) and self.version < (0, 30):
            raise InputError("vllm-version: this architecture can be predicted only for vLLM 0.30 and later.")
        for kind, first in ((State, (0, 11)), (Compressed, (0, 20))):
            if model.caches(kind) and self.version < first:
                raise InputError(
                    f"vllm-version: this architecture can be predicted only for vLLM {version_text(first)} and later."
                )
