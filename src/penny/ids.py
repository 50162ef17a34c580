"""Generated ids: random hexadecimal, which people may shorten to a unique prefix."""

import os

REQUEST_ID_CHARS = 20
CONVERSATION_ID_CHARS = 12
MIN_PREFIX_CHARS = 4


def new_request_id() -> str:
    return os.urandom(REQUEST_ID_CHARS // 2).hex()


def new_conversation_id() -> str:
    return os.urandom(CONVERSATION_ID_CHARS // 2).hex()
