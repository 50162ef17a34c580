"""Generated ids: random hexadecimal, which people may shorten to a unique prefix."""

import os

REQUEST_ID_CHARS = 20
CONVERSATION_ID_CHARS = 12
MIN_PREFIX_CHARS = 4


def new_request_id() -> str:
    return os.urandom(REQUEST_ID_CHARS // 2).hex()


def new_conversation_id() -> str:
    return os.urandom(CONVERSATION_ID_CHARS // 2).hex()


def is_conversation_id(text: str) -> bool:
    return _is_hexadecimal(text, CONVERSATION_ID_CHARS)


def abbreviates(typed: str, request_id: str) -> bool:
    """Only generated ids can be shortened: ones that people chose, such as job-1 and job-10, match only whole."""
    is_generated = _is_hexadecimal(request_id, REQUEST_ID_CHARS)
    return is_generated and len(typed) >= MIN_PREFIX_CHARS and request_id.startswith(typed)


def _is_hexadecimal(text: str, chars: int) -> bool:
    return len(text) == chars and not text.strip("0123456789abcdef")
