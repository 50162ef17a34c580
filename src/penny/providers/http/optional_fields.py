"""The fields that Penny adds to a request but can do without, for servers that reject them.

None of them bounds cost, retention or truncation. The owner's `extra_body` is added afterwards, and so always goes.
"""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from penny.config.settings import ProfileSettings
from penny.providers.wire.decoding import Json

_OPTIONAL = frozenset(
    {
        "stream_options",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_breakpoint",
        "cache_control",
        "display",
        "summary",
        "phase",
    }
)
# These hold someone's JSON Schema, whose properties may have any name.
_OPAQUE = frozenset({"response_format", "format", "responseJsonSchema", "tools"})
# The cap is never dropped, but it has two names.
_OTHER_CAP = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


def without(fields: Json, rejected: frozenset[str], settings: ProfileSettings) -> Json:
    if not rejected:
        return fields
    kept: Json = _pruned(fields, rejected & _OPTIONAL)
    renamed = {} if settings.output_cap_field else {old: new for old, new in _OTHER_CAP.items() if old in rejected}
    return {renamed.get(name, name): value for name, value in kept.items()}


def blamed_field(error_body: str, sent: Json, settings: ProfileSettings) -> str | None:
    """The field that the error names, if the request can be made without it."""
    complaint = error_body
    with contextlib.suppress(ValueError, RecursionError):
        # Pydantic's errors quote the request as `input`, innocent fields and all.
        complaint = json.dumps(json.loads(error_body, object_hook=lambda found: found | {"input": None}))
    for name, other in _OTHER_CAP.items():
        asks_for_other = re.search(rf"\b(use|try|mean)\W+{other}\b|\b{other}\W+instead\b(?! of)", complaint, re.I)
        if asks_for_other and name in sent and not settings.output_cap_field:
            return name
    droppable = _OPTIONAL.intersection(_names(sent)).difference(_names(settings.extra_body))
    return next((word for word in re.findall(r"\w+", complaint.replace("\\n", " ")) if word in droppable), None)


def _pruned(value: Any, names: frozenset[str]) -> Any:
    if isinstance(value, list):
        return [_pruned(item, names) for item in value]
    if isinstance(value, dict):
        return {
            key: item if key in _OPAQUE else _pruned(item, names) for key, item in value.items() if key not in names
        }
    return value


def _names(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _names(item)
    elif isinstance(value, dict):
        for key in value.keys() - _OPAQUE:
            yield key
            yield from _names(value[key])
