"""What the readers share: a list of messages made into turns."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar

from penny.limits import MAX_NAME_CHARS, MAX_TEXT_CHARS
from penny.v1 import assistant_pb2 as pb

NO_TEXT = "[no text]"

# Far more than a title keeps. A long one would be sent again with each stretch of its conversation.
_MAX_TITLE_CHARS = 10_000
# A question, an answer and reasoning, each at the limit of a text. Sending more would only make copies of it.
_MAX_TURN_CHARS = 3 * MAX_TEXT_CHARS
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")

_Node = TypeVar("_Node")


class Skipped(NamedTuple):
    what: str
    why: str


Item = pb.ImportPart | Skipped


def skipped(what: str, why: str) -> Skipped:
    """For text from the file: every skip is kept until the end, so each must be small."""
    return Skipped(what[:MAX_NAME_CHARS], why[:MAX_NAME_CHARS])


class Said(NamedTuple):
    is_user: bool
    text: str
    at_ms: int = 0
    model: str = ""
    reasoning: str = ""


def transcript(origin: str, title: str, created_ms: int, messages: Iterable[Said], system: str = "") -> Item:
    """Neighbouring messages of one speaker are joined, since turns alternate."""
    exchanges: list[tuple[list[Said], list[Said]]] = []
    for said in messages:
        if said.text.strip() or said.reasoning:
            if not exchanges or (said.is_user and exchanges[-1][1]):
                exchanges.append(([], []))
            exchanges[-1][not said.is_user].append(said)
    if not exchanges:
        return skipped(title or origin, "it has no text")
    part = pb.ImportPart(conversation=pb.Conversation(origin=_name(origin), title=_joined([title[:_MAX_TITLE_CHARS]])))
    for number, (asked, answered) in enumerate(exchanges, 1):
        if sum(len(said.text) + len(said.reasoning) for said in (*asked, *answered)) > _MAX_TURN_CHARS:
            return skipped(title or origin, f"its turn {number} is too large")
        answer = _joined(said.text for said in answered)
        part.turns.add(
            number=number,
            text=_joined(said.text for said in asked) or NO_TEXT,
            answer=answer,
            reasoning=_joined(said.reasoning for said in answered),
            state=pb.COMPLETED if answer else pb.INTERRUPTED,
            model=_name(answered[-1].model) if answered else "",
            created_at_ms=(asked or answered)[0].at_ms or created_ms,
        )
    part.conversation.created_at_ms = created_ms or part.turns[0].created_at_ms
    part.conversation.updated_at_ms = max(turn.created_at_ms for turn in part.turns)
    if system:
        part.conversation.system = _joined([system])
    return part


def branch(nodes: Mapping[str, _Node], leaf: str | None, parent_of: Callable[[_Node], str | None]) -> list[_Node]:
    """The path from the root to a leaf."""
    path: dict[str, _Node] = {}
    while leaf is not None and leaf in nodes:
        if leaf in path:
            raise ValueError("its messages form a loop")
        path[leaf] = nodes[leaf]
        leaf = parent_of(nodes[leaf])
    return list(reversed(path.values()))


def time_ms(when: str | float | None) -> int:
    """From ISO text or Unix seconds. A time that cannot be read is not worth losing a conversation for."""
    try:
        moment = datetime.fromisoformat(when) if isinstance(when, str) else datetime.fromtimestamp(when or 0, UTC)
        return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    except (ValueError, OverflowError, OSError):
        return 0


def _joined(texts: Iterable[str]) -> str:
    # JSON can hold half a character, which nothing else can.
    text = "\n\n".join(text for text in texts if text.strip())
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace") if _HALF_CHARACTER.search(text) else text


def _name(text: str) -> str:
    return "".join(filter(str.isprintable, text[:MAX_NAME_CHARS])).strip()
