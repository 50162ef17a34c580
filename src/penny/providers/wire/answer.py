"""Takes a provider's text as it comes, mends it, keeps it in bounds, and passes it on."""

import re
from collections.abc import Callable

from penny.config.loader import Profile
from penny.limits import MAX_REASONING_CHARS
from penny.model.events import Ending, failed
from penny.model.parts import Part, Reasoning, Text
from penny.providers.wire.think_tags import ThinkTags

_SURROGATE = re.compile("[\ud800-\udfff]")


class Ended(Exception):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Answer:
    def __init__(
        self, profile: Profile, deliver: Callable[[Part], None], *, has_think_tags: bool, wants_json: bool
    ) -> None:
        self._deliver = deliver
        self._limits = {Text: profile.settings.max_output_chars, Reasoning: MAX_REASONING_CHARS}
        self._sizes = {Text: 0, Reasoning: 0}
        self._half_characters = {Text: "", Reasoning: ""}
        self._pieces: list[str] = []
        self._tags = ThinkTags(profile, wants_json, self._add) if has_think_tags else None
        # Everything the provider has sent, for telling progress from keep-alives.
        self.chars = 0

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def add_output(self, text: str) -> None:
        self.chars += len(text)
        if self._tags:
            self._tags.feed(text)
        else:
            self._add(Text, text)

    def add_reasoning(self, text: str) -> None:
        self.chars += len(text)
        if text and self._tags:
            self._tags.note_reasoning_apart()
        self._add(Reasoning, text)

    def flush(self, *, is_whole: bool) -> None:
        """Nothing more will come: let go of what was held back to see what followed it."""
        if self._tags:
            self._tags.flush(is_whole=is_whole)
        for kind in (Reasoning, Text):
            if self._half_characters[kind]:
                self._half_characters[kind] = ""
                self._add(kind, "\ufffd")

    def _add(self, kind: type[Part], text: str) -> None:
        if not text:
            return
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
