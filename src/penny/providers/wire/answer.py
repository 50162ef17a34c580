"""Takes a provider's text as it comes, mends it, keeps it in bounds, and passes it on."""

import re
from collections.abc import Callable

from penny.limits import MAX_REASONING_CHARS
from penny.model.events import Ending, failed

_SURROGATE = re.compile("[\ud800-\udfff]")
_THINK_OPEN, _THINK_CLOSE = "<think>", "</think>"


class Ended(Exception):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Answer:
    def __init__(self, max_chars: int, deliver: Callable[[bool, str], None], *, has_think_tags: bool) -> None:
        """`deliver` takes whether the text is reasoning, and the text."""
        self._deliver = deliver
        self._limits = max_chars, MAX_REASONING_CHARS
        self._sizes = [0, 0]
        self._half_characters = ["", ""]
        self._parts: list[str] = []
        # Some servers leave reasoning in the answer, as an opening <think> block.
        self._awaited_tag = _THINK_OPEN if has_think_tags else ""
        self._undecided = ""
        self._trim_start = False
        # Everything the provider has sent, for telling progress from keep-alives.
        self.chars = 0

    @property
    def text(self) -> str:
        return "".join(self._parts)

    def add_output(self, text: str) -> None:
        self.chars += len(text)
        if self._awaited_tag:
            text = self._past_think_block(self._undecided + text)
        if self._trim_start:
            text = text.lstrip("\n")
            self._trim_start = not text
        self._add(False, text)

    def add_reasoning(self, text: str) -> None:
        self.chars += len(text)
        self._add(True, text)

    def flush(self) -> None:
        """Nothing more will come: let go of what was held back to see what followed it."""
        undecided, self._undecided = self._undecided, ""
        self._add(self._awaited_tag == _THINK_CLOSE, undecided)
        for is_reasoning in (True, False):
            if self._half_characters[is_reasoning]:
                self._half_characters[is_reasoning] = ""
                self._add(is_reasoning, "\ufffd")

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
        self._add(True, thought)
        return rest

    def _add(self, is_reasoning: bool, text: str) -> None:
        text = self._half_characters[is_reasoning] + text
        if not text.isascii() and _SURROGATE.search(text):
            whole = len(text) - ("\ud800" <= text[-1] <= "\udbff")
            self._half_characters[is_reasoning] = text[whole:]
            text = text[:whole].encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        room = self._limits[is_reasoning] - self._sizes[is_reasoning]
        if kept := text[:room]:
            self._sizes[is_reasoning] += len(kept)
            if not is_reasoning:
                self._parts.append(kept)
            self._deliver(is_reasoning, kept)
        if len(text) > room:
            raise Ended(self._overflow(is_reasoning))

    def _overflow(self, is_reasoning: bool) -> Ending:
        if is_reasoning:
            return failed("REASONING_TOO_LONG", f"the model's reasoning passed {MAX_REASONING_CHARS} characters")
        return failed("OUTPUT_TOO_LONG", f"the answer passed the profile's max_output_chars of {self._limits[0]}")
