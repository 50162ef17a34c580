"""Messages, and the parts that they are made of."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from penny.text import inlined, is_blank

# The source of piped text, which a model reads with neither name nor fence.
PIPE = "-"
# Not one that a sentence or a piece of code mentions.
_LONE_THINK_END = re.compile(r"(?<![ `'\"])</think>\s*(?=[^\s`'\"])")


class Text(Struct, frozen=True):
    text: str
    # The file or pipe that it came from. Empty for what a person or a model wrote.
    source: str = ""


class Reasoning(Struct, frozen=True):
    text: str


Part = Text | Reasoning
Role = Literal["system", "user", "assistant"]


class Message(Struct, frozen=True):
    role: Role
    parts: tuple[Text, ...]

    @classmethod
    def of(cls, role: Role, text: str) -> "Message":
        return cls(role, (Text(text),))

    @property
    def text(self) -> str:
        return as_text(self.parts)


def as_text(parts: Sequence[Text]) -> str:
    """As a model reads them. Fingerprints and the search index rest on this, so it is part of the stored format."""
    if len(parts) == 1 and not parts[0].source:
        return parts[0].text
    texts = (part.text if part.source in ("", PIPE) else inlined(part.source, part.text) for part in parts)
    *leading, last = [text for text in texts if not is_blank(text)] or [""]
    return "".join([*(text.removesuffix("\n") + "\n\n" for text in leading), last])


def typed_text(parts: Sequence[Text]) -> str:
    """The question itself, without its attachments."""
    return "".join(part.text for part in parts if not part.source)


def subject(parts: Sequence[Text]) -> str:
    """What a conversation is titled by: the question or, without one, what was piped or the first file's name."""
    candidates = typed_text(parts), *(part.text if part.source == PIPE else part.source for part in parts)
    return next((text for text in candidates if not is_blank(text)), "")


class Output(NamedTuple):
    """What a model wrote: two whole texts, and the lengths that cut them up again as they were streamed."""

    answer: str = ""
    reasoning: str = ""
    # Those of reasoning are negative, as in an export. Only this class reads the sign.
    cuts: Sequence[int] = ()

    @classmethod
    def of(cls, deltas: Sequence[Part]) -> "Output":
        return cls(
            answer="".join([delta.text for delta in deltas if isinstance(delta, Text)]),
            reasoning="".join([delta.text for delta in deltas if isinstance(delta, Reasoning)]),
            cuts=[len(delta.text) if isinstance(delta, Text) else -len(delta.text) for delta in deltas],
        )

    @property
    def answer_start(self) -> int:
        """Past reasoning that was shown as the answer, because the chat template and not the model opened it."""
        end = _LONE_THINK_END.search(self.answer) if "</think>" in self.answer else None
        return end.end() if end and self.answer.find("<think>", 0, end.start()) < 0 else 0

    @property
    def is_cut_whole(self) -> bool:
        answered = sum(cut for cut in self.cuts if cut > 0)
        return (answered, answered - sum(self.cuts)) == (len(self.answer), len(self.reasoning))

    def deltas(self) -> Iterator[Part]:
        answered = reasoned = 0
        for cut in self.cuts:
            if cut < 0:
                yield Reasoning(self.reasoning[reasoned : reasoned - cut])
                reasoned -= cut
            else:
                yield Text(self.answer[answered : answered + cut])
                answered += cut
