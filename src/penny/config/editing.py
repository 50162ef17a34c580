"""Changes config.toml, and keeps the owner's comments and layout."""

import re
import tomllib
from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from penny.config.loader import BUILT_IN_PROFILES, Config, ConfigFile
from penny.config.presets import PRESETS
from penny.config.settings import ProfileSettings
from penny.errors import Fix, PennyError, Reason
from penny.paths import make_private_folder, replace_private_file

_HEADER = "# Penny's config. An edit applies from the next turn; Penny's doctor checks it.\n"
_COMMENTS = {
    "input_price": "dollars per million tokens",
    "per_turn": "US dollars; the most that one turn may hold",
    "daily": "US dollars, by the local calendar",
    "api_key_env": "read where the daemon runs",
}
_HINTS = 'Also: system = "...", max_context_chars, max_output_tokens, temperature, reasoning_effort'
# A profile that is set up anew keeps only its system text and its budget.
_REPLACED = set(ProfileSettings.__struct_fields__) - {"system"} | {"extends"}


class Draft:
    """The config with some changes, which reach the file only when they are saved whole and valid."""

    def __init__(self, file: ConfigFile, *, new_key: str = "") -> None:
        self._file, self._new_key = file, new_key
        self._before, self._text_before = file.current(), file.text()
        try:
            self._document: Any = tomlkit.parse(self._text_before or _HEADER)
        except TOMLKitError as error:
            raise file.invalid(str(error)) from None

    def add_profile(self, name: str, settings: Mapping[str, Any], *, replace: bool) -> None:
        own = self._document.get("profiles", {})
        if name in own and not replace:
            raise PennyError(
                Reason.INVALID_INPUT,
                f"there is already a profile '{name}'. Choose another name, replace it, or edit {self._file.path}.",
                Fix("replace_profile"),
            )
        self._keep_default(otherwise=name)
        preset = PRESETS.get(settings.get("preset", ""))
        table = self._profile_table(name)
        for key in _REPLACED:
            table.pop(key, None)
        _put(table, {**({"protocol": preset.protocol} if preset else {}), **settings})
        is_server = preset and preset.is_local and not preset.is_embedded
        if is_server and "input_price" not in settings and not self.checked().profile(name).is_ollama_cloud:
            _put(table, {"input_price": 0, "output_price": 0})
        if name not in own and hasattr(table, "add"):
            table.add(tomlkit.comment(_HINTS))

    def enable(self, name: str, is_enabled: bool) -> None:
        name = self._before.profile(name).name
        self._keep_default(otherwise=name)
        is_built_in = name not in self._document.get("profiles", {})
        _put(self._profile_table(name), (BUILT_IN_PROFILES[name] if is_built_in else {}) | {"enabled": is_enabled})

    def make_default(self, name: str) -> None:
        self._document["default_profile"] = name

    def set_budget(self, limits: Mapping[str, float]) -> None:
        _put(self._document.setdefault("budget", tomlkit.table()), limits)

    def checked(self) -> Config:
        try:
            return self._file.parse(tomlkit.dumps(self._document), new_key=self._new_key)
        except PennyError as error:
            cause = error.message.removeprefix(f"{self._file.path}: ")
            raise PennyError(Reason.INVALID_INPUT, f"{cause} The config is unchanged.", error.fix) from None

    def save(self) -> None:
        self.checked()
        self._write(tomlkit.dumps(self._document))

    def undo_save(self) -> None:
        self._write(self._text_before)

    def _write(self, text: str) -> None:
        path = self._file.path.resolve()  # It may be a link into a dotfiles repository.
        try:
            if not path.parent.exists():
                make_private_folder(path.parent)
            replace_private_file(path, text)
        except OSError as error:
            fix = "Make sure that its folder can be written and its disk has room, then try again"
            raise self._file.invalid(f"cannot be written: {error.strerror}. {fix}") from None

    def _keep_default(self, otherwise: str) -> None:
        """A lone profile is the default without being named, and must stay so beside a second."""
        if "default_profile" not in self._document:
            default = self._before.default_profile if self._document.get("profiles") else otherwise
            if default:
                self.make_default(default)

    def _profile_table(self, name: str) -> Any:
        headers = re.findall(r"""^\s*\[\s*profiles\s*\.\s*["']?([\w.-]+)["']?\s*\]""", self._file.text(), re.MULTILINE)
        for inline in self._document.get("profiles", {}).keys() - headers:  # tomlkit cannot edit around those.
            raise self._file.invalid(f"Penny edits only profiles that have a header, such as [profiles.{inline}]")
        if "profiles" not in self._document:
            self._document["profiles"] = tomlkit.table(is_super_table=True)
        if name not in self._document["profiles"]:
            self._document["profiles"][name] = {}
        return self._document["profiles"][name]  # Looked up anew: tables that are out of order come as copies.


def parse_setting(text: str) -> dict[str, Any]:
    """`key=value`, where a value that is not TOML is a string."""
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise PennyError(Reason.INVALID_INPUT, "write each setting as KEY=VALUE, such as temperature=0.2.")
    try:
        return {key.strip(): tomllib.loads(f"value = {value}")["value"]}
    except tomllib.TOMLDecodeError:
        return {key.strip(): value}


def _put(table: Any, settings: Mapping[str, Any]) -> None:
    for key, value in settings.items():
        item = tomlkit.item(int(value) if isinstance(value, float) and value.is_integer() else value)
        if key in _COMMENTS and key not in table and not isinstance(table, tomlkit.items.InlineTable):
            item.comment(_COMMENTS[key])
        table[key] = item
