"""A chat workload as an experiment file gives it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AliasChoices, Field

from inferbook.spec import chat_file
from inferbook.spec.chat_file import ChatFile
from inferbook.spec.slo import WithSlo
from inferbook.spec.traffic import Chat
from inferbook.spec.values import Count, NotNegative, Rate, Tokens

MOST_REQUESTS = 100_000
_DEFAULT_CONCURRENCY = 32
# Unless `requests` says otherwise, a run is this large at most. The client holds all of its text in memory.
_DEFAULT_REQUESTS, _DEFAULT_BYTES = 10_000, 50 * 10**6
# The keys that say what is sent, and that a goodput search takes too.
FILE_KEYS = ("file", "max_tokens", "output_len", "temperature", "think_s")


class ChatEntry(WithSlo):
    """The keys of a chat workload."""

    kind: Literal["chat"]
    file: str
    requests: Annotated[Count, Field(le=MOST_REQUESTS)] | None = None
    concurrency: Count | None = None
    rate: Rate | None = None
    think_s: NotNegative | None = None
    max_tokens: Tokens | None = Field(default=None, validation_alias=AliasChoices("max_tokens", "output_len"))
    temperature: Annotated[NotNegative, Field(le=2)] | None = None

    def resolve(self, folder: Path, notes: list[str]) -> tuple[Chat, ChatFile]:
        """Return what enters a run's key, and the file. `notes` is given what the user should be told."""
        file = chat_file.load(folder / Path(self.file).expanduser())
        held = file.requests
        fitting = max(1, min(_DEFAULT_REQUESTS, held * _DEFAULT_BYTES // file.text_bytes))
        requests = min(held, self.requests or fitting)
        if not self.requests and requests < held:
            notes.append(f"{file.path}: a run sends {requests:,} of its {held:,} requests. Set `requests` to choose.")
        if self.requests and self.requests > held:
            notes.append(f"{file.path}: it holds only {held:,} requests, fewer than the workload asks for.")
        if file.left_out:
            notes.append(f"{file.path}: conversations skipped because they have no user message: {file.left_out:,}.")
        if file.unsent_keys:
            notes.append(
                f"{file.path}: these keys are not sent: {', '.join(f'{key!r:.40}' for key in file.unsent_keys)}."
            )
        keys = self.model_dump(exclude={"file"}) | {
            "digest": file.digest,
            "conversations": len(file.turns),
            "requests": requests,
            "concurrency": self.concurrency or (None if self.rate else _DEFAULT_CONCURRENCY),
            "think_s": self.think_s or None,
        }
        return Chat(**keys), file
