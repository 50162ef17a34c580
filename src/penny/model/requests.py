"""What a client asks for, and the fingerprint that tells whether a known request id asks for the same again."""

from hashlib import blake2b
from typing import NamedTuple

from penny.errors import PennyError, Reason
from penny.ids import is_conversation_id
from penny.limits import MAX_ATTACHMENTS
from penny.model.parts import Text, as_text
from penny.text import check_name, check_text


class Ask(NamedTuple):
    parts: tuple[Text, ...]


class Retry(NamedTuple):
    """Of the turn with this request id or, without one, of the conversation's newest."""

    request_id: str = ""
    of_newest: bool = False


class TurnRequest(NamedTuple):
    request_id: str
    input: Ask | Retry
    # At most one of these three chooses the conversation.
    conversation: str = ""
    continue_last: bool = False
    new_conversation_id: str = ""
    profile: str = ""
    # None leaves the conversation's as it is.
    system: str | None = None
    json_schema: str = ""
    # Each as `key=value`.
    options: tuple[str, ...] = ()
    # Replaces the limits on one turn. It is not part of the request's content.
    max_cost_micros: int | None = None
    # Whose "last used" it reads and moves. Empty is nobody's.
    caller: str = ""


def check_request(request: TurnRequest, *, is_preview: bool = False) -> None:
    check_name("request_id", request.request_id, required=not is_preview)
    check_name("conversation", request.conversation)
    check_name("profile", request.profile)
    for option in request.options:
        check_name("options", option, required=True)
    if (request.max_cost_micros or 0) < 0:
        raise PennyError(Reason.INVALID_INPUT, "max_cost_micros cannot be negative.", field="max_cost_micros")
    check_text("system", request.system or "")
    if isinstance(request.input, Retry):
        check_name("retry_of", request.input.request_id)
    else:
        check_question("text", request.input.parts, required=not is_preview)
    has_other_choice = isinstance(request.input, Retry) or request.conversation or request.continue_last
    if request.new_conversation_id and (has_other_choice or not is_conversation_id(request.new_conversation_id)):
        raise PennyError(
            Reason.INVALID_INPUT,
            "new_conversation_id must be twelve hexadecimal digits, with no other choice of conversation.",
            field="new_conversation_id",
        )


def check_question(field: str, parts: tuple[Text, ...], *, required: bool) -> None:
    if len(parts) > MAX_ATTACHMENTS + 1:
        message = f"{field} has {len(parts) - 1} attachments; the limit is {MAX_ATTACHMENTS}."
        raise PennyError(Reason.INPUT_TOO_LARGE, message, field=field)
    check_text(field, as_text(parts), required=required)


# A fingerprint is a run of pairs: a field's number, and the digest of its value. Stored ones outlive releases, so a
# number is never reused, and a field that is not set adds nothing.
_NUMBERS = {
    "conversation": 2,
    "profile": 3,
    "text": 4,
    "system": 6,
    "continue_last": 7,
    "retry": 8,
    "retry_of": 9,
    "json_schema": 10,
    "new_conversation_id": 11,
    "options": 13,
}
_DIGEST_BYTES = 15
# Opens every fingerprint but those of store format 1, whose clients made each piped line ending LF.
_EXACT_ENDINGS = bytes(1 + _DIGEST_BYTES)


def fingerprint(request: TurnRequest) -> bytes:
    retry = request.input if isinstance(request.input, Retry) else Retry()
    values = {
        "conversation": request.conversation or None,
        "profile": request.profile or None,
        "text": as_text(request.input.parts) if isinstance(request.input, Ask) else None,
        "system": request.system,
        "continue_last": "True" if request.continue_last else None,
        "retry": "True" if retry.of_newest else None,
        "retry_of": retry.request_id or None,
        "json_schema": request.json_schema or None,
        "new_conversation_id": request.new_conversation_id or None,
        "options": "\n".join(sorted(request.options, key=lambda option: option.partition("=")[0])) or None,
    }
    return _EXACT_ENDINGS + b"".join(
        bytes([_NUMBERS[name]]) + blake2b(value.encode(), digest_size=_DIGEST_BYTES).digest()
        for name, value in values.items()
        if value is not None
    )


def differing_fields(stored: bytes, stored_question: tuple[Text, ...], request: TurnRequest) -> list[str]:
    numbers = {pair[0] for pair in _pairs(stored) ^ _pairs(fingerprint(request))}
    ignores_endings = not stored.startswith(_EXACT_ENDINGS)
    if (
        ignores_endings
        and isinstance(request.input, Ask)
        and _with_lf(stored_question) == _with_lf(request.input.parts)
    ):
        numbers.discard(_NUMBERS["text"])
    return [name for name, number in _NUMBERS.items() if number in numbers]


def _pairs(encoded: bytes) -> set[bytes]:
    size = 1 + _DIGEST_BYTES
    return {encoded[start : start + size] for start in range(0, len(encoded), size)}


def _with_lf(parts: tuple[Text, ...]) -> str:
    return as_text(parts).replace("\r\n", "\n").replace("\r", "\n")
