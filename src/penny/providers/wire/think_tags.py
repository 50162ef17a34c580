"""Finds the reasoning that some servers leave at the start of the answer, in a <think> block."""

import re
from collections.abc import Callable
from enum import Enum, auto

from penny.config.loader import Profile
from penny.limits import MAX_REASONING_CHARS
from penny.model.parts import Part, Reasoning, Text

_OPEN, _CLOSE = "<think>", "</think>"
# Hosted presets send reasoning apart, so a tag in their answer is the answer. These models are the exceptions.
_HOSTED_WITH_TAGS = {
    "groq": re.compile("qwen|qwq|deepseek-r1|minimax", re.I),
    "azure": re.compile("deepseek-r1|mai-ds-r1|phi-4.*reasoning", re.I),
}
# These always reason, and their chat template ends with the opening tag, so they write only the closing one.
_OPENED_BY_TEMPLATE = re.compile(r"deepseek-r1|qwq|qwen3.*thinking|minimax-m2|exaone-deep|olmo-?3.*think", re.I)
# A closing tag that begins or ends a line, which a sentence about the tag seldom has.
_STRAY_CLOSE = re.compile(rf"^{_CLOSE}|{_CLOSE}\n", re.M)
_JSON_STARTS = '{["'
_MAX_LEADING_BLANKS = 64


class _Place(Enum):
    START = auto()
    IN_BLOCK = auto()
    # Reasoning if a closing tag comes. It is held back until then.
    IN_DOUBT = auto()
    AFTER_BLOCK = auto()
    ANSWER = auto()


def may_have_tags(profile: Profile) -> bool:
    if profile.preset.is_local or not profile.preset.name:
        return True
    models = _HOSTED_WITH_TAGS.get(profile.preset.name)
    return bool(models and models.search(profile.settings.model))


class ThinkTags:
    def __init__(self, profile: Profile, wants_json: bool, add: Callable[[type[Part], str], None]) -> None:
        settings = profile.settings
        self._is_opened = settings.reasoning_effort != "none" and bool(_OPENED_BY_TEMPLATE.search(settings.model))
        self._wants_json = wants_json
        self._add = add
        self._place = _Place.START
        self._is_reasoning_apart = False
        # What may be the start of a tag.
        self._tail = ""
        self._doubted: list[str] = []
        self._doubted_chars = 0

    def note_reasoning_apart(self) -> None:
        """The server has taken the block out itself."""
        self._is_reasoning_apart = True

    def feed(self, text: str) -> None:
        if self._place is not _Place.ANSWER:
            text, self._tail = self._tail + text, ""
            if self._place is _Place.START:
                text = self._start(text)
            if self._place in (_Place.IN_BLOCK, _Place.IN_DOUBT):
                text = self._past_block(text)
            if self._place is _Place.AFTER_BLOCK and (text := text.lstrip("\n")):
                self._place = _Place.ANSWER
        self._add(Text, text)

    def flush(self, *, is_whole: bool) -> None:
        """With no closing tag, doubted text was the answer, unless a model that always reasons was cut short."""
        was_reasoning = self._place is _Place.IN_DOUBT and self._is_opened and not is_whole
        kind = Reasoning if was_reasoning or self._place is _Place.IN_BLOCK else Text
        held = "".join([*self._doubted, self._tail])
        self._place, self._doubted, self._tail = _Place.ANSWER, [], ""
        self._add(kind, held)

    def _start(self, text: str) -> str:
        start = text.lstrip()
        if start.startswith(_OPEN):
            self._place = _Place.IN_BLOCK
            return start.removeprefix(_OPEN)
        if len(text) <= _MAX_LEADING_BLANKS and (_OPEN.startswith(start) or _CLOSE[:-1].startswith(start)):
            self._tail = text
            return ""
        if start.startswith(_CLOSE):
            self._place = _Place.AFTER_BLOCK
            return start.removeprefix(_CLOSE)
        if self._is_reasoning_apart or (self._wants_json and start[:1] in _JSON_STARTS):
            self._place = _Place.ANSWER
        elif self._wants_json or self._is_opened or _closes_unopened_block(text):
            self._place = _Place.IN_DOUBT
        else:
            self._place = _Place.ANSWER
        return text

    def _past_block(self, text: str) -> str:
        thought, closed, rest = text.partition(_CLOSE)
        if closed:
            thought = "".join([*self._doubted, thought])
            self._place, self._doubted = _Place.AFTER_BLOCK, []
        elif (start := thought.rfind("<")) >= 0 and _CLOSE.startswith(thought[start:]):
            thought, self._tail = thought[:start], thought[start:]
        if self._place is not _Place.IN_DOUBT:
            self._add(Reasoning, thought)
        elif thought:
            self._doubted.append(thought)
            self._doubted_chars += len(thought)
            if self._doubted_chars > MAX_REASONING_CHARS:
                self.flush(is_whole=False)
        return rest


def _closes_unopened_block(text: str) -> bool:
    before = text.partition(_CLOSE)[0]
    return bool(_STRAY_CLOSE.match(text, len(before))) and _OPEN not in before and before.count("```") % 2 == 0
