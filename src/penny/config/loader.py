"""Reads config.toml into checked profiles and allowances."""

import difflib
import re
import tomllib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_args
from urllib.parse import parse_qsl, urlsplit

import msgspec

from penny.budget.limits import Allowance, Place, Scope
from penny.config.keyfolder import KeyFolder, origin_of
from penny.config.presets import (
    PRESETS,
    STARTER_MODEL,
    UNCAPPED_REASONING,
    Preset,
    is_among,
    is_loopback,
    preset_for_protocol,
    preset_for_url,
    skips_reasoning,
)
from penny.config.settings import (
    DEFAULT_BUDGET,
    KEY_SOURCES,
    PRICE_KEYS,
    PROFILE_NAME,
    Budget,
    OverallBudget,
    ProfileSettings,
    Protocol,
    Settings,
    Table,
)
from penny.errors import NO_FIX, Fix, PennyError, Reason
from penny.money import MICROS_PER_DOLLAR

BUILT_IN_PROFILES: dict[str, dict[str, Any]] = {"local": {"protocol": "local", "model": STARTER_MODEL}}

# A processor can take many minutes to read a long prompt.
_PROTOCOL_DEFAULTS: dict[str, dict[str, Any]] = {"local": {"first_output_timeout_s": 3600}}
_ADDRESS_KEYS = {"base_url", "preset"}
# The name of a header or a query field that may hold a credential.
_CREDENTIAL = re.compile("auth|key|token|secret|sig|code|cookie", re.IGNORECASE)
_T = TypeVar("_T", bound=Table)


class Profile(NamedTuple):
    name: str
    settings: ProfileSettings
    preset: Preset
    base_url: str
    # The profile that names its key: itself, or one that it extends. Empty if none does.
    key_owner: str

    @property
    def origin(self) -> str:
        return origin_of(self.base_url)

    @property
    def caps_reasoning(self) -> bool:
        """Whether the output cap covers all the reasoning that there will be."""
        is_capped = self.preset.caps_reasoning and not is_among(self.settings.model, UNCAPPED_REASONING)
        return is_capped or skips_reasoning(self.settings)

    @property
    def place(self) -> Place:
        url = urlsplit(self.origin)
        host = f"localhost:{url.port}" if is_loopback(url.hostname or "") else url.netloc
        return Place(self.name, host, self.settings.model)

    @property
    def is_embedded(self) -> bool:
        return preset_for_protocol(self.settings.protocol).is_embedded

    @property
    def is_ollama_cloud(self) -> bool:
        host = urlsplit(self.base_url).hostname or ""
        return self.settings.model.lower().endswith((":cloud", "-cloud")) or f".{host}".endswith(".ollama.com")

    @property
    def secrets(self) -> list[str]:
        """What else it sends that may be a credential."""
        query = parse_qsl(urlsplit(self.base_url).query)
        named = [*self.settings.extra_headers.items(), *query]
        return [value for name, value in named if _CREDENTIAL.search(name)]


class Config(NamedTuple):
    profiles: dict[str, Profile]
    # Empty when there are several profiles and the file names none.
    default_profile: str
    # The overall allowance comes first.
    allowances: list[Allowance]
    max_concurrent_turns: int
    # By profile.
    scopes: dict[str, Scope]
    stopped: Literal["hold", "estimate"]

    def profile(self, name: str) -> Profile:
        name = name or self.default_profile
        if name in self.profiles:
            return self.profiles[name]
        cause = f"there is no profile '{name}'" if name else "the config sets no default_profile"
        raise PennyError(
            Reason.PROFILE_UNKNOWN, f"{cause}. Choose one of: {', '.join(self.profiles)}.", Fix("choose_profile")
        )


class _CredentialInUrl(ValueError):
    def __init__(self, profile: str) -> None:
        super().__init__(
            f"[profiles.{profile}] `base_url` must not hold a user or password: store a key, or use `extra_headers`"
        )
        self.fix = Fix("set_key", profile)


class ConfigFile:
    """Rereads the file on every call, which costs microseconds and cannot miss an edit as timestamps can."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._keys: KeyFolder | None = None
        self._parsed: tuple[object, Config] | None = None

    def use_keys(self, keys: KeyFolder) -> None:
        """From now on, stored keys count in what a profile inherits, and each is bound as soon as it can be."""
        self._keys = keys
        keys.remove_drafts()
        with suppress(PennyError):  # A broken config is reported to whoever needs it.
            self.current()

    def text(self) -> str:
        try:
            return self.path.read_text(encoding="utf-8-sig")
        except FileNotFoundError:
            return ""
        except UnicodeDecodeError:
            raise self.invalid("the file is not UTF-8 text. Save it as UTF-8") from None
        except OSError as error:
            raise self.invalid(f"cannot be read: {error.strerror}") from None

    def current(self) -> Config:
        text, parsed = self.text(), self._parsed
        inputs = text, self._keys and self._keys.files()
        if parsed is None or parsed[0] != inputs:
            self._parsed = None
            config = self.parse(text)
            if self._keys:
                self._keys.bind({name: profile.origin for name, profile in config.profiles.items()})
            parsed = self._parsed = inputs, config
        return parsed[1]

    def parse(self, text: str, *, new_key: str = "") -> Config:
        """`new_key` names a profile that is about to have a stored key."""
        stored_keys = {new_key, *(self._keys.names() if self._keys else ())}
        try:
            return _build(_check(tomllib.loads(text), Settings, ""), stored_keys)
        except _CredentialInUrl as error:
            raise self.invalid(str(error), error.fix) from None
        except ValueError as error:
            raise self.invalid(str(error)) from None

    def invalid(self, cause: str, fix: Fix = NO_FIX) -> PennyError:
        return PennyError(Reason.CONFIG_INVALID, f"{self.path}: {cause}.", fix)


def _build(settings: Settings, stored_keys: Collection[str]) -> Config:
    tables = settings.profiles | {k: v for k, v in BUILT_IN_PROFILES.items() if k not in settings.profiles}
    lineages = {name: _lineage(name, tables) for name in tables}
    default = settings.default_profile or (next(iter(tables)) if len(settings.profiles) <= 1 else "")
    if default and default not in tables:
        raise ValueError(f"`default_profile` is '{default}', which is not among: {', '.join(tables)}")
    overall = _check(msgspec.structs.asdict(DEFAULT_BUDGET) | settings.budget, OverallBudget, "budget")
    # Parents first, so that a mistake is reported in the table that holds it.
    order = sorted(tables, key=lambda name: len(lineages[name]))
    built = {name: _profile(lineages[name], tables, stored_keys) for name in order}
    places = {name: built[name].place for name in tables}
    scopes = {name: Scope(tuple(places[each] for each in lineages[name]), tuple(places.values())) for name in tables}
    enabled = frozenset(place for name, place in places.items() if built[name].settings.enabled)
    allowances = [_allowance(overall)]
    for owner, table in tables.items():
        if "budget" in table:
            members = frozenset(places[name] for name, lineage in lineages.items() if owner in lineage)
            own = _allowance(_check(table["budget"], Budget, f"profiles.{owner}.budget"))
            allowances.append(own._replace(owner=owner, members=members, places=enabled))
    return Config(
        {name: built[name] for name in tables},
        default,
        allowances,
        settings.max_concurrent_turns,
        scopes,
        overall.stopped,
    )


def _allowance(budget: Budget) -> Allowance:
    per_turn, daily, monthly = (
        None if amount is None else int(amount * MICROS_PER_DOLLAR)
        for amount in (budget.per_turn, budget.daily, budget.monthly)
    )
    return Allowance(per_turn, daily, monthly)


def _lineage(name: str, tables: dict[str, dict[str, Any]]) -> list[str]:
    """The profile, then each one that it extends."""
    if not PROFILE_NAME.fullmatch(name):
        raise ValueError(f"the profile name {name!r} must be up to 64 letters, digits, dots, dashes or underscores")
    lineage = [name]
    while (parent := tables[lineage[-1]].get("extends")) is not None:
        if not isinstance(parent, str) or parent not in tables or parent in lineage:
            raise ValueError(f"[profiles.{lineage[-1]}] `extends` must name another profile, and form no loop")
        lineage.append(parent)
    return lineage


def _profile(lineage: list[str], tables: dict[str, dict[str, Any]], stored_keys: Collection[str]) -> Profile:
    merged: dict[str, Any] = {}
    key_owner = ""
    for ancestor in reversed(lineage):
        own = {key: value for key, value in tables[ancestor].items() if key not in ("extends", "budget")}
        changed = {key for key, value in own.items() if merged.get(key) != value}
        # Secrets belong to one address, and prices to one model at that address.
        stale: list[str] = [*PRICE_KEYS] if "model" in changed else []
        if changed & _ADDRESS_KEYS or ("protocol" in changed and not merged.keys() & _ADDRESS_KEYS):
            stale = [*PRICE_KEYS, *KEY_SOURCES, *_ADDRESS_KEYS, "extra_headers", "allow_key_over_http"]
            key_owner = ""
        merged = {key: value for key, value in merged.items() if key not in stale}
        if ancestor in stored_keys or _without_credentials(own) != own:
            merged, key_owner = _without_credentials(merged), ancestor
        merged |= own
    name = lineage[0]
    settings = _check(
        _PROTOCOL_DEFAULTS.get(str(merged.get("protocol")), {}) | merged, ProfileSettings, f"profiles.{name}"
    )
    try:
        profile = Profile(name, settings, *_address(settings), key_owner)
    except ValueError as error:
        raise ValueError(f"[profiles.{name}] {error}") from None
    if urlsplit(profile.base_url).username is not None:
        raise _CredentialInUrl(name)
    return profile


def _without_credentials(table: dict[str, Any]) -> dict[str, Any]:
    """The table is not checked yet, so its values may be of any type."""
    kept = {key: value for key, value in table.items() if key not in KEY_SOURCES}
    if isinstance(headers := kept.get("extra_headers"), dict):
        kept["extra_headers"] = {name: value for name, value in headers.items() if not _CREDENTIAL.search(name)}
    if isinstance(url := kept.get("base_url"), str) and "?" in url:
        address, _, query = url.partition("?")
        fields = [field for field in query.split("&") if not _CREDENTIAL.search(field.partition("=")[0])]
        kept["base_url"] = f"{address}?{'&'.join(fields)}" if fields else address
    return kept


def _address(settings: ProfileSettings) -> tuple[Preset, str]:
    if settings.preset and settings.preset not in PRESETS:
        raise ValueError(f"`preset` must be one of: {', '.join(PRESETS)}")
    if (own := preset_for_protocol(settings.protocol)).is_embedded:
        return own, own.base_url
    named = PRESETS[settings.preset] if settings.preset else None
    if named and not (named.base_url or settings.base_url):
        raise ValueError(f"{named.title} has an address for each account, so it needs a `base_url`")
    base_url = (settings.base_url or (named or own).base_url).rstrip("/")
    url = urlsplit(base_url)
    if (
        url.scheme not in ("http", "https")
        or not url.hostname
        or url.port == 0
        or re.search(r"[\s\x00-\x1f\x7f]", base_url)
    ):
        raise ValueError("`base_url` must be an http:// or https:// address")
    if endpoint := re.search("/(chat/completions|responses|messages|api/chat)$", url.path):
        raise ValueError(f"`base_url` must end before {endpoint[0]}, which Penny adds")
    return named or preset_for_url(base_url), base_url


def _check(table: object, schema: type[_T], title: str) -> _T:
    where = f"[{title}] " if title else ""
    known = schema.__struct_fields__
    for key in table if isinstance(table, dict) else ():
        if key not in known:
            close = difflib.get_close_matches(key.lower(), known, n=1)
            hint = f"did you mean `{close[0]}`?" if close else f"the keys here are {', '.join(known)}"
            raise ValueError(f"{where}unknown key `{key}` ({hint})")
    try:
        return msgspec.convert(table, schema)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`$.", "`").replace("Object missing", "missing").replace(" | null", "")
        if "`protocol`" in cause:
            cause += f" (one of: {', '.join(get_args(Protocol))})"
        raise ValueError(where + cause.replace("Invalid decimal string", "Expected a plain number")) from None
