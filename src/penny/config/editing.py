"""Changes config.toml, and keeps the owner's comments and layout."""

import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from penny.config.document import Document, LayoutError
from penny.config.loader import BUILT_IN_PROFILES, Config, ConfigFile
from penny.config.presets import PRESETS
from penny.config.settings import PRICE_KEYS, ProfileSettings
from penny.errors import NO_FIX, Fix, PennyError, Reason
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
        self._document = Document(self._text_before or _HEADER)

    def add_profile(self, name: str, settings: Mapping[str, Any], *, replace: bool) -> None:
        if name in self._own_profiles() and not replace:
            raise PennyError(
                Reason.INVALID_INPUT,
                f"there is already a profile '{name}'. Choose another name, replace it, or edit {self._file.path}.",
                Fix("replace_profile"),
            )
        self._keep_default(otherwise=name)
        preset = PRESETS.get(settings.get("preset", ""))
        settings = {**({"protocol": preset.protocol} if preset else {}), **settings}
        if name not in self._own_profiles():
            with self._editing() as document:
                document.add_table("profiles", name, comment=_HINTS)
        stale = _REPLACED & self._own_profiles()[name].keys()
        self._put(("profiles", name), settings)
        self._remove(name, stale - settings.keys())
        is_server = preset and preset.is_local and not preset.is_embedded
        if is_server and "input_price" not in settings and not self.checked().profile(name).is_ollama_cloud:
            self._put(("profiles", name), {"input_price": 0, "output_price": 0})

    def change_profile(self, name: str, settings: Mapping[str, Any], unset: Collection[str] = ()) -> None:
        """A key with dots is one inside a table, such as `budget.daily`."""
        self._write_out(name)
        for key in unset:
            if key in settings:
                raise _refusal(f"`{key}` cannot be both set and unset.")
            if self._document.get("profiles", name, *key.split(".")) is None:
                own = ", ".join(self._own_profiles()[name])
                raise _refusal(f"[profiles.{name}] has no `{key}` to unset. Its own keys are {own}.")
        preset = PRESETS.get(str(settings.get("preset")))
        if preset and preset != self._before.profile(name).preset:
            settings = {"protocol": preset.protocol, **settings}
            unset = {"base_url", *unset} - settings.keys()
        self._put(("profiles", name), settings)
        self._remove(name, unset)
        self._drop_stale_prices(name, settings.keys())
        if self.checked().profile(name).origin != self._before.profile(name).origin:
            self._remove(name, {"allow_key_over_http"} - settings.keys())

    def remove_profile(self, name: str) -> None:
        own = self._own_profiles()
        if name not in own:
            raise _refusal(f"'{name}' is built in, so it can be disabled but not removed.")
        if heirs := ", ".join(f"'{each}'" for each, table in own.items() if table.get("extends") == name):
            raise _refusal(f"'{name}' is extended by {heirs}. Remove those first, or change their `extends`.")
        with self._editing() as document:
            document.remove("profiles", name, comment=_HINTS)
            if document.get("default_profile") == name:
                document.remove("default_profile")

    def make_default(self, name: str) -> None:
        self._put((), {"default_profile": name})

    def set_budget(self, settings: Mapping[str, Any], profile: str = "") -> None:
        if profile:
            self._write_out(profile)
        elif self._document.get("budget") is None:
            with self._editing() as document:
                document.add_table("budget")
        self._put(("profiles", profile, "budget") if profile else ("budget",), settings)

    def checked(self) -> Config:
        try:
            return self._file.parse(self._document.text, new_key=self._new_key)
        except PennyError as error:
            raise _refusal(error.message.removeprefix(f"{self._file.path}: "), error.fix) from None

    def save(self) -> None:
        self.checked()
        self._write(self._document.text)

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
        if self._document.get("default_profile") is None:
            default = self._before.default_profile if self._own_profiles() else otherwise
            if default:
                self.make_default(default)

    def _drop_stale_prices(self, name: str, given: Collection[str]) -> None:
        """Prices belong to one model at one address. Only a server of the owner's own stays free."""
        for each, new in self.checked().profiles.items():
            old, table = self._before.profiles[each], self._own_profiles().get(each, {})
            stale = [key for key in PRICE_KEYS if key in table and not (each == name and key in given)]
            if not stale or (new.settings.model, new.origin) == (old.settings.model, old.origin):
                continue
            if new.preset.is_local and not new.is_ollama_cloud and not any(table[key] for key in stale):
                continue
            if each != name:
                raise _refusal(
                    f"'{each}' extends this profile, and its own prices would pass to another model or address. "
                    "Unset its prices, or give it a model and an address of its own, first."
                )
            self._remove(name, stale)

    def _write_out(self, name: str) -> None:
        """A built-in profile has no table until it is first changed."""
        if self._before.profile(name).name not in self._own_profiles():
            self._keep_default(otherwise=name)
            with self._editing() as document:
                document.add_table("profiles", name)
            self._put(("profiles", name), BUILT_IN_PROFILES[name])

    def _own_profiles(self) -> dict[str, dict[str, Any]]:
        return self._document.get("profiles") or {}

    def _put(self, table: tuple[str, ...], settings: Mapping[str, Any]) -> None:
        with self._editing() as document:
            for key, value in settings.items():
                document.put((*table, *key.split(".")), value, _COMMENTS.get(key, ""))

    def _remove(self, profile: str, keys: Collection[str]) -> None:
        with self._editing() as document:
            for key in keys:
                document.remove("profiles", profile, *key.split("."))

    @contextmanager
    def _editing(self) -> Iterator[Document]:
        try:
            yield self._document
        except LayoutError:
            fix = "Give each table a header of its own, such as [profiles.NAME], or make the change by hand"
            raise self._file.invalid(f"Penny cannot make this change in the file's layout. {fix}") from None


def parse_setting(text: str) -> dict[str, Any]:
    """`key=value`, where a value that is not TOML is a string."""
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise PennyError(Reason.INVALID_INPUT, "write each setting as KEY=VALUE, such as temperature=0.2.")
    try:
        return {key.strip(): tomllib.loads(f"value = {value}")["value"]}
    except tomllib.TOMLDecodeError:
        return {key.strip(): value}


def _refusal(cause: str, fix: Fix = NO_FIX) -> PennyError:
    return PennyError(Reason.INVALID_INPUT, f"{cause} The config is unchanged.", fix)
