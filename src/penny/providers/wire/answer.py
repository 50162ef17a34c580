"""Takes a provider's text as it comes, mends it, keeps it in bounds, and passes it on."""

import re
from collections.abc import Callable

from penny.limits import MAX_REASONING_CHARS
from penny.model.events import Ending, failed
from penny.model.parts import Part, Reasoning, Text

_SURROGATE = re.compile("[\ud800-\udfff]")
_THINK_OPEN, _THINK_CLOSE = "<think>", "</think>"


class Ended(Exception):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Answer:
    def __init__(self, max_chars: int, deliver: Callable[[Part], None], *, has_think_tags: bool) -> None:
        self._deliver = deliver
        self._limits = {Text: max_chars, Reasoning: MAX_REASONING_CHARS}
        self._sizes = {Text: 0, Reasoning: 0}
        self._half_characters = {Text: "", Reasoning: ""}
        self._pieces: list[str] = []
        # Some servers leave reasoning in the answer, as an opening <think> block.
        self._awaited_tag = _THINK_OPEN if has_think_tags else ""
        self._undecided = ""
        self._trim_start = False
        # Everything the provider has sent, for telling progress from keep-alives.
        self.chars = 0

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def add_output(self, text: str) -> None:
        self.chars += len(text)
        if self._awaited_tag:
            text = self._past_think_block(self._undecided + text)
        if self._trim_start:
            text = text.lstrip("\n")
            self._trim_start = not text
        self._add(Text, text)

    def add_reasoning(self, text: str) -> None:
        self.chars += len(text)
        self._add(Reasoning, text)

    def flush(self) -> None:
        """Nothing more will come: let go of what was held back to see what followed it."""
        undecided, self._undecided = self._undecided, ""
        self._add(Reasoning if self._awaited_tag == _THINK_CLOSE else Text, undecided)
        for kind in (Reasoning, Text):
            if self._half_characters[kind]:
                self._half_characters[kind] = ""
                self._add(kind, "\ufffd")

    def _past_think_block(self, text: str) -> str:
        self._undecided = ""
        if self._awaited_tag == _THINK_OPEN:
            if _THINK_OPEN.startswith(text):
                self._undecided = text
                return ""
            if not text.startswith(_THINK_OPEN):
                self._awaited_tag = ""
                return text
            self._awaited_tag, text = _THINK_CLOSE, text.removeprefix(_THINK_OPEN)
        thought, closed, rest = text.partition(_THINK_CLOSE)
        if closed:
            self._awaited_tag, self._trim_start = "", True
        elif (start := thought.rfind("<")) >= 0 and _THINK_CLOSE.startswith(thought[start:]):
            thought, self._undecided = thought[:start], thought[start:]
        self._add(Reasoning, thought)
        return rest

    def _add(self, kind: type[Part], text: str) -> None:
        text = self._half_characters[kind] + text
        if not text.isascii() and _SURROGATE.search(text):
            whole = len(text) - ("\ud800" <= text[-1] <= "\udbff")
            self._half_characters[kind] = text[whole:]
            text = text[:whole].encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        room = self._limits[kind] - self._sizes[kind]
        if kept := text[:room]:
            self._sizes[kind] += len(kept)
            if kind is Text:
                self._pieces.append(kept)
            self._deliver(kind(kept))
        if len(text) > room:
            raise Ended(self._overflow(kind))

    def _overflow(self, kind: type[Part]) -> Ending:
        if kind is Reasoning:
            return failed("REASONING_TOO_LONG", f"the model's reasoning passed {MAX_REASONING_CHARS} characters")
        return failed("OUTPUT_TOO_LONG", f"the answer passed the profile's max_output_chars of {self._limits[Text]}")
