"""A user's chat file. Only an index of it is held in memory; a run reads the text that it sends from the file."""

import hashlib
import json
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from inferbook.errors import InputError
from inferbook.spec import chat_lines, json_stream
from inferbook.spec.chat_lines import ChatLine

MOST_LINES, MOST_GB = 1_000_000, 10
_MOST_NOTED_KEYS = 8
_canonical = json.JSONEncoder(sort_keys=True, ensure_ascii=False, allow_nan=False).encode


class Session(NamedTuple):
    """The first `turns` requests of one of a file's conversations."""

    conversation: int
    turns: int


class Turn(NamedTuple):
    """One request."""

    session: int  # its place among the sessions that were asked for
    number: int  # its place in that session, from 0
    line: int
    body: dict[str, Any]


class ChatFile:
    """The conversations in a file, numbered in the order in which they begin."""

    def __init__(self, path: Path) -> None:
        """Check every line. Raises InputError with the first bad one."""
        self.path = path
        self.turns = array("I")  # of each conversation
        self.text_bytes = 0  # of all requests together
        self.has_tools = False
        self.left_out = 0  # lines in which the user says nothing
        self.unsent_keys: dict[str, None] = {}
        # For each line: its conversation (-1: none), how many of its messages an earlier line had, and its checksum.
        self._conversations, self._repeated, self._checksums = array("i"), array("I"), array("I")
        self.digest = self._index()

    @property
    def requests(self) -> int:
        """How many requests it holds."""
        return sum(self.turns)

    def _index(self) -> str:
        digest = hashlib.sha256()
        by_session: dict[str, int] = {}
        by_messages: dict[bytes, list[int]] = {}  # conversations, by the hash of all that they have so far
        for number, value in json_stream.values(self.path):
            if len(self._checksums) == MOST_LINES:
                raise InputError(f"{self.path}:{number}: the file exceeds the limit of {MOST_LINES:,} lines. Split it.")
            line, parts = self._parse(number, value)
            conversation, repeated = self._link(line, parts, by_session, by_messages) if line.ends else (-1, 0)
            self._conversations.append(conversation)
            self._repeated.append(repeated)
            self._checksums.append(zlib.crc32(b"".join(parts)))
            ends = [end for end in line.ends if end > repeated]
            if not ends:
                self.left_out += conversation < 0
                continue
            self.turns[conversation] += len(ends)
            self.text_bytes += sum(len(part) for end in ends for part in parts[: end + 1])
            self.has_tools |= "tools" in line.parameters
            if len(self.unsent_keys) < _MOST_NOTED_KEYS:
                self.unsent_keys |= dict.fromkeys(line.unsent[:_MOST_NOTED_KEYS])
            digest.update(f"{conversation} {ends}".encode() + b"".join(parts[: ends[-1] + 1]))
        if not self.turns:
            raise InputError(f"{self.path} holds no request. Give JSON lines, each with `messages` from a user.")
        return digest.hexdigest()[:16]

    def _parse(self, number: int, value: object) -> tuple[ChatLine, list[bytes]]:
        """Return a line, and its parameters followed by each of its messages in one spelling."""
        try:
            line = chat_lines.parse(value)
        except ValueError as problem:
            raise InputError(f"{self.path}:{number}: {problem}") from None
        try:
            return line, [_canonical(part).encode() for part in (line.parameters, *line.messages)]
        except UnicodeError:
            cause = "this line is not UTF-8 text, or holds half of a character. Save the file as UTF-8."
        except (ValueError, RecursionError):
            cause = "it holds NaN or Infinity, or is nested too deeply. Correct or remove the line."
        raise InputError(f"{self.path}:{number}: {cause}")

    def _link(
        self, line: ChatLine, parts: Sequence[bytes], by_session: dict[str, int], by_messages: dict[bytes, list[int]]
    ) -> tuple[int, int]:
        """Return a line's conversation, and how many of its messages that already has.

        A line continues the conversation that it names, or else one whose messages it begins with.
        """
        running = hashlib.blake2b(ascii(line.session).encode(), digest_size=12)
        hashes = []
        for part in parts[1:]:
            running.update(part)
            hashes.append(running.digest())
        repeated = next((count for count in range(len(hashes) - 1, 0, -1) if hashes[count - 1] in by_messages), 0)
        conversation = len(self.turns)
        if repeated:
            conversation = by_messages[hashes[repeated - 1]].pop()
            if not by_messages[hashes[repeated - 1]]:
                del by_messages[hashes[repeated - 1]]
        elif line.session is not None:
            conversation = by_session.setdefault(line.session, conversation)
        if conversation == len(self.turns):
            self.turns.append(0)
        by_messages.setdefault(hashes[-1], []).append(conversation)
        return conversation, repeated

    def sessions(self, first: int, requests: int) -> list[Session]:
        """Return the conversations from number `first` on that make so many requests. They wrap around at the end."""
        found: list[Session] = []
        while requests:
            conversation = (first + len(found)) % len(self.turns)
            found.append(Session(conversation, min(requests, self.turns[conversation])))
            requests -= found[-1].turns
        return found

    def sessions_of_repeat(self, repeat: int, requests: int) -> list[Session]:
        """Return a repeat's conversations. They follow the previous repeat's, or start over if too few are left."""
        first = 0
        for _ in range(repeat):
            first += len(self.sessions(first, requests))
            if sum(self.turns[first:]) < requests:
                first = 0
        return self.sessions(first, requests)

    def read(self, sessions: Sequence[Session]) -> Iterator[Turn]:
        """Yield these sessions' requests, in the file's order. Raises InputError if the file has changed."""
        places = defaultdict(list)  # a conversation may be wanted more than once
        for place, session in enumerate(sessions):
            places[session.conversation].append(place)
        sent = [0] * len(sessions)
        left = sum(session.turns for session in sessions)
        indexed = zip(self._conversations, self._repeated, self._checksums, json_stream.values(self.path), strict=False)
        for conversation, repeated, checksum, (number, value) in indexed:
            if conversation not in places:
                continue
            line, parts = self._parse(number, value)
            if zlib.crc32(b"".join(parts)) != checksum:
                break
            for place in places[conversation]:
                for end in [end for end in line.ends if end > repeated][: sessions[place].turns - sent[place]]:
                    yield Turn(place, sent[place], number, {"messages": line.messages[:end], **line.parameters})
                    sent[place] += 1
                    left -= 1
            if not left:
                return
        raise InputError(f"{self.path} has changed since the sweep began. Run the command again.")


def load(path: Path) -> ChatFile:
    """Return the index of a chat file. Workloads that share a file read it once."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if status.st_size > MOST_GB * 10**9:
        raise InputError(f"{path} is larger than the limit of {MOST_GB} GB. Split it.")
    return _load(path.absolute(), status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=4)
def _load(path: Path, size: int, changed_ns: int) -> ChatFile:
    return ChatFile(path)
