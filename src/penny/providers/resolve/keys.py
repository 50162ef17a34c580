"""API keys: stored in private files, read from the daemon's environment, or printed by a command."""

import asyncio
import contextlib
import os
import shlex
import signal
from subprocess import DEVNULL, PIPE
from urllib.parse import urlsplit

from penny.config.keyfolder import NO_ADDRESS, KeyFolder
from penny.config.loader import Profile
from penny.config.presets import is_loopback
from penny.config.settings import is_header_text
from penny.errors import Fix, PennyError, Reason

COMMAND_TIMEOUT_S = 60
MAX_KEY_CHARS = 8192


class ApiKeys:
    def __init__(self, folder: KeyFolder) -> None:
        self._folder = folder
        # Simultaneous turns share one run of a command, so a password manager prompts once.
        self._commands: dict[tuple[str, str], asyncio.Task[str]] = {}

    async def get(self, profile: Profile) -> str:
        if profile.settings.api_key_command:
            key = await self._from_command(profile)
        else:
            key = _stored_or_environment_key(profile, self._folder)
        check_safe_to_send(profile, key)
        return key

    def forget(self, profile: Profile) -> None:
        """After the provider rejects a key, the next turn runs the command again."""
        self._commands.pop(_command(profile), None)

    async def _from_command(self, profile: Profile) -> str:
        run = self._commands.get(_command(profile))
        if run is None or (run.done() and run.exception()):
            run = self._commands[_command(profile)] = asyncio.create_task(_run_key_command(profile))
        return await asyncio.shield(run)  # One caller's leaving must not cancel the others.


def _command(profile: Profile) -> tuple[str, str]:
    """What a command printed for one origin is never kept for another."""
    return str(profile.settings.api_key_command), profile.origin


def clean_key(key: str, source: str, reason: Reason = Reason.KEY_UNAVAILABLE) -> str:
    key = key.strip()
    if not key or len(key) > MAX_KEY_CHARS or not is_header_text(key):
        raise PennyError(reason, f"{source} must be one line of printable ASCII, and not empty.")
    return key


def _stored_or_environment_key(profile: Profile, folder: KeyFolder) -> str:
    """Empty for a server that needs no key. A stored key wins: it is the same whoever started the daemon."""
    if (owner := profile.key_owner) and (stored := folder.get(owner)):
        if not stored.may_go_to(profile.origin):
            purpose = "left by an earlier profile" if stored.origin == NO_ADDRESS else f"given for {stored.origin}"
            raise PennyError(
                Reason.KEY_UNAVAILABLE,
                f"the key stored for '{owner}' was {purpose}, so it is not sent to {profile.origin}. Store a key "
                "for that address, or remove this one.",
                Fix("set_or_remove_key", owner),
            )
        return clean_key(stored.text, f"the key stored for '{owner}'")
    if variable := profile.settings.api_key_env:
        if key := os.environ.get(variable):
            return clean_key(key, "the variable that api_key_env names")
        # People paste the key itself here by mistake, and it must not be echoed.
        named = variable if variable.isidentifier() and variable.isupper() else "the variable in api_key_env"
        raise PennyError(
            Reason.KEY_UNAVAILABLE,
            f"profile '{profile.name}' has no key: {named} is not set where the daemon runs, and the daemon does "
            "not see its clients' environment. Store a key for it, or restart the daemon from a shell that has the "
            "variable.",
            Fix("set_key_or_restart", profile.name),
        )
    if profile.preset.price_provider and not profile.settings.extra_headers and not _on_loopback(profile):
        raise PennyError(
            Reason.KEY_UNAVAILABLE,
            f"profile '{profile.name}' has no key. Store one for it.",
            Fix("set_key", profile.name),
        )
    return ""


def check_safe_to_send(profile: Profile, key: str) -> None:
    has_secret = key or profile.secrets
    is_plain = profile.base_url.lower().startswith("http:") and not _on_loopback(profile)
    if has_secret and is_plain and not profile.settings.allow_key_over_http:
        raise PennyError(
            Reason.KEY_UNAVAILABLE,
            f"profile '{profile.name}' would send its key to another host over plain HTTP. Use https://, or set "
            "allow_key_over_http = true if you trust that network.",
        )


async def _run_key_command(profile: Profile) -> str:
    """The first line that the command prints. Nothing else it says is kept, since that may be secret too."""
    command = profile.settings.api_key_command
    source = f"the api_key_command of profile '{profile.name}'"
    process = await asyncio.create_subprocess_shell(
        command if isinstance(command, str) else shlex.join(command or ()),
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=DEVNULL,
        start_new_session=True,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), COMMAND_TIMEOUT_S)
    except TimeoutError:
        raise PennyError(Reason.KEY_UNAVAILABLE, f"{source} did not end in {COMMAND_TIMEOUT_S} s.") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise PennyError(
            Reason.KEY_UNAVAILABLE,
            f"{source} exited with status {process.returncode}. Run it yourself to see why; the daemon gives it "
            "no terminal.",
        )
    return clean_key(output.decode("utf-8-sig", "replace").partition("\n")[0], f"the output of {source}")


def _on_loopback(profile: Profile) -> bool:
    return is_loopback(urlsplit(profile.base_url).hostname or "")
