"""What context assembly needs to know of a conversation. The store provides it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from penny.model.events import State

CUT_SHORT_MARK = "\n\n[This answer was cut short.]"


class Exchange(NamedTuple):
    """An earlier turn, as it appears in a prompt."""

    number: int
    text: str
    answer: str

    @classmethod
    def of(cls, number: int, text: str, answer: str, state: State) -> "Exchange":
        return cls(number, text, answer if state == State.COMPLETED else answer + CUT_SHORT_MARK)

    @property
    def chars(self) -> int:
        return len(self.text) + len(self.answer)


def exchange_chars(question_chars: int, answer_chars: int, state: State) -> int:
    return question_chars + answer_chars + (0 if state == State.COMPLETED else len(CUT_SHORT_MARK))


class Span(NamedTuple):
    """Part of a stored message. Spans sort in the order in which they were said."""

    turn: int
    from_assistant: bool
    start: int
    length: int


class History(Protocol):
    """Passages are numbered from 1 in the order said. Turns that are left out of context never appear."""

    turns: int
    chars: int

    def newest_first(self) -> Iterator[Exchange]: ...

    def read(self, span: Span) -> str: ...

    def most_salient(self, before_turn: int) -> Iterator[Span]: ...

    def passages_before(self, turn: int) -> int:
        """The number of the last passage that was said before this turn."""

    def matches(self, term: str, last_passage: int, limit: int, *, at_start: bool = False) -> list[int]:
        """The newest passages that hold the term, newest first."""

    def spans(self, passages: Iterable[int]) -> dict[int, Span]: ...
