"""What each model accepts in a request, as data.

Every row that matches applies, in order, so a family's row describes its newest models and later rows the exceptions.
"""

import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from penny.config.loader import Profile

# Ascending.
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
# For models that are told how many tokens to think for.
THINKING_BUDGETS = dict(zip(EFFORTS, (0, 1024, 2048, 4096, 16_384, 24_576, 24_576), strict=True))


class Rules(NamedTuple):
    """The defaults are for a model that nothing is known of: it gets the owner's settings, and no extras."""

    # The levels of reasoning that it has.
    efforts: tuple[str, ...] = EFFORTS
    reasons_by_default: bool = False
    # It has no levels, and is told a number of tokens in their place.
    needs_budget: bool = False
    # The `thinking.type` that turns reasoning off, where it has one.
    thinking_off: str = ""
    temperature: Literal["always", "without_reasoning", "never"] = "always"
    max_temperature: float = 2
    # The schemas that it can be held to. `json_mode` is none of them: it promises only some JSON object.
    schemas: Literal["any", "objects", "claude", "json_mode"] = "any"
    # `marked` caches only what is marked. `latest` caches up to the latest question, unless told otherwise.
    cache: Literal["automatic", "marked", "latest"] = "automatic"
    takes_cache_key: bool = False
    takes_store: bool = False
    takes_phase: bool = False
    takes_max_price: bool = False


class _Row:
    def __init__(self, presets: str, models: str = "", *, protocol: str = "", **changes: Any) -> None:
        """`models` matches the start of a name. The preset `other` is any host that has none."""
        self.presets, self.models, self.protocol, self.changes = presets.split(), models, protocol, changes


def _levels(lowest: str, highest: str) -> tuple[str, ...]:
    return EFFORTS[EFFORTS.index(lowest) : EFFORTS.index(highest) + 1]


def _off_or_low_to(highest: str) -> tuple[str, ...]:
    return ("none", *_levels("low", highest))


_GPT = "openai azure openrouter other"
_CLAUDE = "anthropic azure openrouter other"
_GEMINI = "gemini openrouter other"
_GROK = "xai openrouter other"
_GPT_6_WITH_OFF = r"gpt-6(-sol|(\.\d+)?-(luna|terra))"

_ROWS = (
    _Row("openai azure", schemas="objects", takes_cache_key=True, takes_store=True, takes_phase=True),
    _Row("openrouter", takes_cache_key=True, takes_phase=True, takes_max_price=True),
    _Row("gemini", takes_store=True),
    _Row("mistral", takes_cache_key=True, max_temperature=1.5),
    _Row("deepseek", thinking_off="disabled"),
    _Row("deepseek", protocol="openai", schemas="json_mode"),
    _Row("ollama", efforts=(*_off_or_low_to("high"), "max")),
    # OpenAI
    _Row("openai azure openrouter", r"gpt-(5\.[6-9]|[6-9])", cache="latest"),
    _Row("openrouter", r"gpt-\d", schemas="objects"),
    _Row(_GPT, r"gpt-[34]", efforts=()),
    _Row(_GPT, r"gpt-[5-9]|o\d", reasons_by_default=True, temperature="without_reasoning"),
    _Row(_GPT, r"o\d", efforts=_levels("low", "high")),
    _Row(_GPT, r"gpt-5", efforts=_levels("minimal", "high")),
    _Row(_GPT, r"gpt-5\.", efforts=_off_or_low_to("xhigh")),
    _Row(_GPT, r"gpt-5\.1", efforts=_off_or_low_to("high")),
    _Row(_GPT, r"gpt-5\.[124]", reasons_by_default=False),
    _Row(_GPT, r"gpt-5\.\d-pro", efforts=_levels("medium", "xhigh"), reasons_by_default=True),
    _Row(_GPT, r"gpt-[6-9]", efforts=_levels("low", "max")),
    _Row(_GPT, _GPT_6_WITH_OFF, efforts=_off_or_low_to("max")),
    _Row("openrouter", r"gpt-(astra|sol|terra|luna)-latest", cache="latest", schemas="objects"),
    _Row("openrouter", r"gpt-(astra|sol)-latest", efforts=_levels("low", "max")),
    # A model that has `max` on Responses may refuse it on Chat Completions.
    _Row("openai azure", r"gpt-[6-9]", protocol="openai", efforts=_levels("low", "xhigh")),
    _Row("openai azure", _GPT_6_WITH_OFF, protocol="openai", efforts=_off_or_low_to("xhigh")),
    _Row(_GPT, r"chat-latest", efforts=("medium",), temperature="never"),
    # Anthropic, whose versions OpenRouter writes with a dot
    _Row("openrouter", r"claude-|qwen(3-max|-plus|3\.6-plus|3-coder-(plus|flash))$", cache="marked"),
    _Row(_CLAUDE, "claude-", efforts=_levels("low", "max"), reasons_by_default=True, temperature="never"),
    _Row(_CLAUDE, "claude-", schemas="claude", max_temperature=1),
    _Row(_CLAUDE, r"claude-((opus|sonnet)-5(?![-.]\d\b)|haiku-5[-.]5|opus-4)", efforts=_off_or_low_to("max")),
    _Row("anthropic", r"claude-sonnet-5-5", efforts=_off_or_low_to("max"), thinking_off="between_tools"),
    _Row(_CLAUDE, r"claude-(\w+-4|3)", reasons_by_default=False),
    _Row(_CLAUDE, r"claude-(\w+-4(?![-.][78]\b)|3)", temperature="without_reasoning"),
    _Row(_CLAUDE, r"claude-\w+-4[-.]6", efforts=(*_off_or_low_to("high"), "max")),
    _Row(_CLAUDE, r"claude-(\w+-4(?![-.][678]\b)|3)", efforts=EFFORTS, needs_budget=True),
    # Google
    _Row(_GEMINI, r"gemini-", efforts=_levels("low", "high")),
    _Row(_GEMINI, r"gemini-3(\.[156])?-flash|gemini-helium|gemini-4-helium", efforts=_levels("minimal", "high")),
    _Row(_GEMINI, r"gemini-3(\.5-flash-lite|\.[6-9]-flash)", temperature="never"),
    _Row(_GEMINI, r"gemini-4-(hydrogen|neon)", efforts=_levels("low", "xhigh")),
    _Row(_GEMINI, r"gemini-2\.5", efforts=EFFORTS, needs_budget=True),
    _Row(_GEMINI, r"gemini-2\.5-pro", efforts=_levels("minimal", "max")),
    _Row("gemini", r"gemini-2\.0|gemma-3", efforts=()),
    # xAI
    _Row(_GROK, r"grok-", efforts=_levels("low", "xhigh")),
    _Row(_GROK, r"grok-4\.3", efforts=_off_or_low_to("high")),
    _Row(_GROK, r"grok-4\.5", efforts=_levels("low", "high")),
    _Row("xai", r"grok-(4\.20(?!-multi-agent)|.*non-reasoning)", efforts=()),
    # Mistral and Groq
    _Row("mistral", r"ministral|codestral|voxtral|mistral-(tiny|large-(3|2\d))", efforts=()),
    _Row("mistral", r"mistral-(small|medium|vibe)", efforts=("none", "high")),
    _Row("mistral", r"mistral-large-(4|latest)", efforts=_levels("low", "high")),
    _Row("mistral", r"mistral-5|zai-glm", efforts=("low", "high", "max")),
    _Row("groq", efforts=_off_or_low_to("high")),
    _Row("groq", r"llama", efforts=()),
    _Row("groq openrouter", r"gpt-oss", efforts=_levels("low", "high")),
)


def rules_for(profile: Profile) -> Rules:
    return _rules(profile.preset.name or "other", profile.settings.protocol, profile.settings.model)


@lru_cache
def _rules(preset: str, protocol: str, model: str) -> Rules:
    name = model.lower().rpartition("/")[2]
    rules = Rules()
    for row in _ROWS:
        if preset in row.presets and row.protocol in ("", protocol) and re.match(row.models, name):
            rules = rules._replace(**row.changes)
    return rules


def nearest_effort(rules: Rules, asked: str | None, can_send_budget: bool) -> str | None:
    """Of two as near, the cheaper. A word that is not a level may be the provider's own, and stays."""
    if asked is None or not rules.efforts:
        return None
    if asked.isdecimal() and not (can_send_budget and asked.strip("0")):
        tokens = float(asked)
        asked = next((level for level, budget in THINKING_BUDGETS.items() if budget >= tokens), "max")
    if asked not in EFFORTS:
        return asked
    # Whoever asks for a little reasoning has not asked for none.
    levels = [level for level in rules.efforts if level != "none" or asked == "none"]
    return min(levels, key=lambda level: abs(EFFORTS.index(level) - EFFORTS.index(asked)))


def nearest_temperature(rules: Rules, asked: float | None, effort: str | None) -> float | None:
    is_reasoning = effort != "none" if effort else rules.reasons_by_default
    if asked is None or rules.temperature == "never" or (rules.temperature == "without_reasoning" and is_reasoning):
        return None
    return min(asked, rules.max_temperature)
