"""Page sizes and tokens. A token is the position after the last item, in numbers that only its RPC can read."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from penny.errors import PennyError, Reason
from penny.limits import DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE

# Past every key and time.
END = 2**62

_T = TypeVar("_T")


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


def cut(items: Sequence[_T], size: int, place: Callable[[_T], Sequence[int]]) -> tuple[Sequence[_T], str]:
    """Given one item more than a page, if there is one, returns the page and the next page's token."""
    return items[:size], token(*place(items[size - 1])) if len(items) > size else ""
