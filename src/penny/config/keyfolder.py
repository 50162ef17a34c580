"""Stored keys. Each is a one-line file, and a hidden file beside it names the one origin that it may go to."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from penny.config.presets import PRESETS
from penny.config.settings import PROFILE_NAME
from penny.errors import Fix, PennyError, Reason
from penny.paths import make_private_folder, replace_private_file, staged_private_file

# In place of an origin: the key was stored ahead of its profile, and takes the first address that the profile has.
FIRST_ADDRESS = "first"
# In place of an origin: the key was found with no profile, so nobody knows whose it is.
NO_ADDRESS = "none"


def origin_of(url: str) -> str:
    """The scheme, host and port, in one spelling."""
    parts = urlsplit(url)
    default_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(default_port)}"


class StoredKey(NamedTuple):
    text: str
    origin: str

    def may_go_to(self, origin: str) -> bool:
        return self.origin in (origin, FIRST_ADDRESS)


class KeyFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Turns read keys on the store's thread, and must not pair an old key with a new origin.
        self._lock = threading.RLock()
        # Origins that could not be written, as on a full disk.
        self._unsaved: dict[str, str] = {}

    def files(self) -> frozenset[str]:
        try:
            return frozenset(os.listdir(self._folder))  # noqa: PTH208 (every turn asks, and this is four times as fast)
        except (FileNotFoundError, NotADirectoryError):
            return frozenset()
        except OSError as error:
            raise _unreadable(error) from None

    def names(self) -> list[str]:
        return sorted(filter(PROFILE_NAME.fullmatch, self.files()))

    def get(self, name: str) -> StoredKey | None:
        with self._lock:
            text = _read(self._path(name))
            return None if text is None else StoredKey(text, self._origin(name) or NO_ADDRESS)

    def set(self, name: str, key: StoredKey) -> None:
        with self.staged(name, key) as commit:
            commit()

    @contextmanager
    def staged(self, name: str, key: StoredKey) -> Iterator[Callable[[], None]]:
        """Writes drafts, which is what a full disk refuses, and yields the step that puts them in place."""
        path = self._path(name)
        with self._lock, self._changing(name), ExitStack() as drafts:
            make_private_folder(self._folder)
            commit_key = drafts.enter_context(staged_private_file(path, key.text + "\n"))
            commit_origin = drafts.enter_context(staged_private_file(self._origin_path(name), key.origin + "\n"))

            def commit() -> None:
                if self._origin(name) != key.origin:
                    path.unlink(missing_ok=True)  # First, so that no crash leaves the old key with the new origin.
                commit_origin()
                self._unsaved.pop(name, None)
                commit_key()

            yield commit

    def remove(self, name: str) -> None:
        with self._lock, self._changing(name):
            if not self._path(name).exists():
                raise PennyError(Reason.NOT_FOUND, f"no key is stored for '{name}'.", Fix("list_keys"))
            self._path(name).unlink()
            self._unsaved.pop(name, None)
            self._origin_path(name).unlink(missing_ok=True)

    def bind(self, origins: Mapping[str, str]) -> None:
        """Give each key that has no origin yet that of its profile."""
        with self._lock:
            for name in self.names():
                origin = self._origin(name)
                if name in origins and origin in (None, FIRST_ADDRESS):
                    self._unsaved[name] = origins[name]
                elif origin is None:
                    vendor_url = PRESETS[name].base_url if name in PRESETS else ""
                    self._unsaved[name] = origin_of(vendor_url) if vendor_url else NO_ADDRESS
            for name, origin in list(self._unsaved.items()):
                with suppress(OSError):
                    replace_private_file(self._origin_path(name), origin + "\n")
                    del self._unsaved[name]

    def remove_drafts(self) -> None:
        """A daemon that was killed while it stored a key may have left one."""
        with self._lock, suppress(OSError):
            for draft in self._folder.glob(".*.new"):
                draft.unlink()

    def _origin(self, name: str) -> str | None:
        return self._unsaved.get(name) or _read(self._origin_path(name))

    def _origin_path(self, name: str) -> Path:
        return self._folder / f".{name}.origin"

    def _path(self, name: str) -> Path:
        if not PROFILE_NAME.fullmatch(name):
            raise PennyError(Reason.INVALID_INPUT, f"{name!r} is not a profile name.", Fix("list_profiles"))
        return self._folder / name

    @contextmanager
    def _changing(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PennyError(
                Reason.STORE_FAULT,
                f"cannot change the key of '{name}' in {self._folder}: {error.strerror}. Make sure that the folder "
                "can be written and its disk has room, then try again.",
            ) from None


def _read(path: Path) -> str | None:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise _unreadable(error) from None


def _unreadable(error: OSError) -> PennyError:
    return PennyError(Reason.KEY_UNAVAILABLE, f"cannot read {error.filename}: {error.strerror}. Repair or remove it.")
