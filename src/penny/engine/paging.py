"""Page sizes and tokens. A token is the position after the last item, in numbers that only its RPC can read."""

from typing import Protocol

from penny.errors import PennyError, Reason
from penny.limits import DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE


class Paged(Protocol):
    page_size: int
    page_token: str


def page_size(request: Paged) -> int:
    return min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)


def position(request: Paged, *start: int) -> tuple[int, ...]:
    """Where the page begins: `start` for the first."""
    if not request.page_token:
        return start
    numbers = request.page_token.split(".")
    if len(numbers) != len(start) or not all(number.isdecimal() and len(number) < 19 for number in numbers):
        raise PennyError(Reason.BAD_CURSOR, "page_token is not one that this call returned.")
    return tuple(map(int, numbers))


def token(*numbers: int) -> str:
    return ".".join(map(str, numbers))
