"""Where Penny keeps its files, and the checks that keep them private."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from penny.errors import PennyError, Reason

# The smallest sun_path among Unix systems, less its terminator.
MAX_SOCKET_PATH_BYTES = 103
# pennyd's exit codes (sysexits.h), which clients and the systemd unit act on.
EXIT_ALREADY_RUNNING = 75
EXIT_CANNOT_START = 78
# Set by a client that starts the daemon, and reads why it could not from its standard output.
REPORT_VARIABLE = "PENNY_REPORT_TO_STDOUT"


class Paths(NamedTuple):
    config: Path
    # Holds the socket as well as the store: unlike XDG_RUNTIME_DIR, it is the same under cron.
    data: Path
    log: Path

    @classmethod
    def of_home(cls, home: Path) -> "Paths":
        return cls(home / "config.toml", home, home / "penny.log")

    @classmethod
    def from_environment(cls) -> "Paths":
        if home := os.environ.get("PENNY_HOME"):
            return cls.of_home(Path(home).expanduser().absolute())
        return cls(
            config=xdg_folder("XDG_CONFIG_HOME", ".config") / "penny/config.toml",
            data=xdg_folder("XDG_DATA_HOME", ".local/share") / "penny",
            log=xdg_folder("XDG_STATE_HOME", ".local/state") / "penny/penny.log",
        )

    @property
    def store(self) -> Path:
        return self.data / "penny.db"

    @property
    def socket(self) -> Path:
        return self.data / "penny.sock"

    @property
    def lock(self) -> Path:
        """The daemon holds an exclusive flock on this file, and on its folder, for as long as it lives."""
        return self.data / "penny.lock"

    @property
    def start_lock(self) -> Path:
        """Clients that find no daemon queue on this."""
        return self.data / "penny.start"

    @property
    def keys(self) -> Path:
        """Kept out of the config folder, which people publish with their dotfiles."""
        return self.data / "keys"


def xdg_folder(variable: str, default: str) -> Path:
    folder = Path(os.environ.get(variable, ""))
    return folder if folder.is_absolute() else Path.home() / default


def model_cache() -> Path:
    return xdg_folder("XDG_CACHE_HOME", ".cache") / "penny/models"


def make_private_folder(folder: Path) -> None:
    """Create the folder, or close an existing one to other users. Refuse one that is not ours."""
    if not folder.parent.exists():
        make_private_folder(folder.parent)
    if not os.path.lexists(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
    check_own_folder(folder)
    if stat.S_IMODE(folder.stat().st_mode) != 0o700:
        folder.chmod(0o700)


def check_own_folder(folder: Path) -> None:
    """The owner's own symlink to the owner's own folder is fine, and so is no folder yet."""
    if os.path.lexists(folder):
        _require_ours(folder, folder.lstat())
        if not folder.is_dir():
            raise _unsafe(f"{folder} is not a folder")
        _require_ours(folder, folder.stat())


def check_own_file(path: Path) -> None:
    """Refuse a symlink, or another user's file, where Penny expects a file of its own or none."""
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return
    if stat.S_ISLNK(found.st_mode):
        raise _unsafe(f"{path} is a symbolic link")
    _require_ours(path, found)


def open_private(path: Path, flags: int) -> int:
    """Open a 0600 file, creating it if need be, and return its descriptor."""
    check_own_file(path)
    descriptor = os.open(path, flags | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    os.fchmod(descriptor, 0o600)
    return descriptor


def replace_private_file(path: Path, text: str) -> None:
    """Write a 0600 file so that a crash leaves either the old text or the new."""
    with staged_private_file(path, text) as commit:
        commit()


@contextmanager
def staged_private_file(path: Path, text: str) -> Iterator[Callable[[], object]]:
    """Write a synced draft, and yield the step that puts it in place. No draft is left, whatever fails."""
    draft = path.with_name(f".{path.name}.new")
    descriptor = open_private(draft, os.O_WRONLY | os.O_TRUNC)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        yield lambda: draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def grpc_address(socket: Path) -> str:
    path = os.fsencode(socket.absolute())
    if len(path) > MAX_SOCKET_PATH_BYTES:
        raise PennyError(
            Reason.DAEMON_UNREACHABLE,
            f"the socket path {socket} is longer than the {MAX_SOCKET_PATH_BYTES} bytes that Unix allows. "
            "Set PENNY_HOME to a shorter path.",
        )
    # gRPC reads the address as a URI.
    return "unix://" + "".join(chr(b) if 32 < b < 127 and b not in b"%?#" else f"%{b:02X}" for b in path)


def _require_ours(path: Path, found: os.stat_result) -> None:
    if found.st_uid != os.geteuid():
        raise _unsafe(f"{path} belongs to another user (uid {found.st_uid})")


def _unsafe(cause: str) -> PennyError:
    return PennyError(
        Reason.DAEMON_UNREACHABLE,
        f"{cause}, so Penny will not use it. Remove it, or set PENNY_HOME to a folder of your own.",
    )
