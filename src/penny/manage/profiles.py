"""Describes and sets up profiles, limits and keys."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from penny.budget.pricing import prompt_token_bound, worst_case_micros
from penny.config.keyfolder import FIRST_ADDRESS, KeyFolder, StoredKey
from penny.config.loader import Config, Profile
from penny.config.presets import PRESETS
from penny.config.settings import KEY_SOURCES
from penny.errors import Fix, PennyError, Reason
from penny.manage import messages
from penny.money import MICROS_PER_DOLLAR
from penny.providers.resolve.keys import check_safe_to_send, clean_key
from penny.text import check_name
from penny.turns.resources import Resources
from penny.v1 import assistant_pb2 as pb

if TYPE_CHECKING:
    from penny.config.editing import Draft


async def list_profiles(resources: Resources, request: pb.ListProfilesRequest) -> pb.ListProfilesResponse:
    config = resources.config.current()
    if request.names_only:
        profiles = [_named(config, profile) for profile in config.profiles.values()]
    else:
        profiles = [await describe(resources, config, name) for name in config.profiles]
    return pb.ListProfilesResponse(profiles=profiles, config_path=str(resources.config.path))


async def list_presets() -> pb.ListPresetsResponse:
    return pb.ListPresetsResponse(
        presets=[
            pb.Preset(name=p.name, title=p.title, protocol=p.protocol, base_url=p.base_url, is_local=p.is_local)
            for p in PRESETS.values()
        ]
    )


async def add(resources: Resources, request: pb.AddProfileRequest) -> pb.Profile:
    draft = _draft_with(resources, request)
    config = draft.checked()
    _check_keys_stay_put(resources, config, request.name, has_new_key=bool(request.key))
    if not request.validate_only:
        if request.key:
            _save_with_key(resources, draft, config.profile(request.name), request.key)
        else:
            draft.save()
        resources.config.current()  # Binds a key that was stored ahead of this profile.
    return await describe(resources, config, request.name, has_key=bool(request.key))


def _save_with_key(resources: Resources, draft: "Draft", profile: Profile, key: str) -> None:
    """Both or neither. A crash between the two leaves the old key, which goes only to its own origin."""
    stored = StoredKey(clean_key(key, "the key", Reason.INVALID_INPUT), profile.origin)
    with resources.keys.staged(profile.name, stored) as commit_key:
        draft.save()
        try:
            commit_key()
        except (OSError, PennyError):
            draft.undo_save()
            raise


async def update(resources: Resources, request: pb.UpdateProfileRequest) -> pb.Profile:
    check_name("name", request.name, required=True)
    old = resources.config.current().profile(request.name)
    draft = _draft(resources)
    settings = _parsed(request.settings) | ({"enabled": request.enabled} if request.HasField("enabled") else {})
    if settings or request.unset:
        draft.change_profile(request.name, settings, request.unset)
    if request.make_default:
        draft.make_default(request.name)
    config = draft.checked()
    _check_keys_stay_put(resources, config, request.name)
    _check_named_keys_stay_put(old, config.profile(request.name), settings)
    draft.save()
    return await describe(resources, config, request.name)


async def remove(resources: Resources, request: pb.RemoveProfileRequest) -> pb.RemoveProfileResponse:
    check_name("name", request.name, required=True)
    resources.config.current().profile(request.name)
    draft = _draft(resources)
    draft.remove_profile(request.name)
    has_key = request.name in resources.keys.names()
    draft.save()
    if has_key:  # Last, since a config can be put back and a key cannot.
        try:
            resources.keys.remove(request.name)
        except PennyError:
            draft.undo_save()
            raise
    return pb.RemoveProfileResponse(removed_key=has_key, default_profile=draft.checked().default_profile)


async def set_limits(resources: Resources, request: pb.SetLimitsRequest) -> pb.SetLimitsResponse:
    given = {field.name: value for field, value in request.ListFields()}
    settings = {key.removesuffix("_micros"): n / MICROS_PER_DOLLAR for key, n in given.items() if "_micros" in key}
    if request.HasField("stopped"):
        if request.profile:
            raise PennyError(Reason.INVALID_INPUT, "`stopped` is one choice for all profiles. Set it without one.")
        settings["stopped"] = request.stopped
    draft = _draft(resources)
    draft.set_budget(settings, request.profile)
    draft.save()
    return pb.SetLimitsResponse()


async def models(resources: Resources, request: pb.ListModelsRequest) -> pb.ListModelsResponse:
    api_key = None
    if request.HasField("draft"):
        request.draft.model = request.draft.model or "unchosen"
        profile = _draft_with(resources, request.draft).checked().profile(request.draft.name)
        # Never a stored key: the draft's address may not be the one that it belongs to.
        api_key = request.draft.key and clean_key(request.draft.key, "the key")
        check_safe_to_send(profile, api_key)
    else:
        profile = resources.config.current().profile(request.profile)
    sizes = await resources.providers.server(profile).models(profile, api_key)
    return pb.ListModelsResponse(models=[pb.Model(name=name, download_bytes=size) for name, size in sizes.items()])


async def set_key(resources: Resources, request: pb.SetKeyRequest) -> pb.StoredKey:
    key, profile = clean_key(request.key, "the key", Reason.INVALID_INPUT), _find(resources, request.profile)
    resources.keys.set(request.profile, StoredKey(key, profile.origin if profile else FIRST_ADDRESS))
    return _stored_key(resources, request.profile)


async def remove_key(resources: Resources, request: pb.RemoveKeyRequest) -> pb.StoredKey:
    resources.keys.remove(request.profile)
    return _stored_key(resources, request.profile)


async def list_keys(resources: Resources) -> pb.ListKeysResponse:
    return pb.ListKeysResponse(keys=[_stored_key(resources, name) for name in resources.keys.names()])


async def describe(resources: Resources, config: Config, name: str, *, has_key: bool = False) -> pb.Profile:
    """Key commands are not run: that might make a password manager prompt."""
    profile = config.profile(name)
    described = _named(config, profile)
    described.key_source = "stored" if has_key else _key_source(resources.keys, profile)
    try:
        route = await resources.providers.route(profile, resources.now_ms())
        described.input_price, described.output_price = float(route.prices.base.input), float(route.prices.base.output)
        described.max_context_chars, described.max_output_tokens = route.max_context_chars, route.max_output_tokens
        shortest = prompt_token_bound([profile.settings.system, ""])
        described.least_hold_micros = worst_case_micros(route.prices, shortest, route.least_billable_tokens)
        if not (has_key or profile.settings.api_key_command):
            await resources.providers.server(profile).access(profile)
    except PennyError as error:
        described.MergeFrom(
            pb.Profile(problem=error.message, problem_reason=error.reason, problem_fix=messages.fix(error.fix))
        )
    return described


def _check_keys_stay_put(resources: Resources, config: Config, changed: str, *, has_new_key: bool = False) -> None:
    """A profile's new address is also that of the profiles that extend it."""
    for name, old in resources.config.current().profiles.items():
        new = config.profiles[name]
        if new.origin == old.origin or (name == changed and has_new_key):
            continue
        if (stored := resources.keys.get(name)) and not stored.may_go_to(new.origin):
            raise PennyError(
                Reason.INVALID_INPUT,
                f"the key stored for '{name}' would go to a new address. Remove it first.",
                Fix("remove_key", name),
            )
        names_key = new.settings.api_key_env or new.settings.api_key_command or new.secrets
        if name != changed and new.key_owner == name and names_key:
            raise PennyError(
                Reason.INVALID_INPUT,
                f"'{name}' extends this profile, so its own key would go to a new address. Change "
                f"[profiles.{name}] in {resources.config.path} first.",
            )


def _check_named_keys_stay_put(old: Profile, new: Profile, given: Collection[str]) -> None:
    """A key that the config names goes to a new address only if the same change names it again."""
    if new.origin == old.origin or new.key_owner != new.name:
        return
    kept = [key for key in KEY_SOURCES if getattr(new.settings, key)]
    kept += [f"extra_headers.{name}" for name, value in new.settings.extra_headers.items() if value in new.secrets]
    for key in kept:
        if key not in given and key.partition(".")[0] not in given:
            raise PennyError(
                Reason.INVALID_INPUT,
                f"the key in `{key}` would go to a new address. Unset that in the same change, or set it again.",
            )


def _named(config: Config, profile: Profile) -> pb.Profile:
    settings = profile.settings
    return pb.Profile(
        name=profile.name,
        protocol=settings.protocol,
        model=settings.model,
        base_url="" if profile.is_embedded else profile.base_url.partition("?")[0],
        enabled=settings.enabled,
        is_default=profile.name == config.default_profile,
    )


def _key_source(keys: KeyFolder, profile: Profile) -> str:
    if profile.settings.api_key_command:
        return "command"
    if profile.key_owner in keys.names():
        return "stored"
    return "environment" if profile.settings.api_key_env else ""


def _stored_key(resources: Resources, name: str) -> pb.StoredKey:
    profile, stored = _find(resources, name), resources.keys.get(name)
    is_used = profile and not profile.settings.api_key_command and (not stored or stored.may_go_to(profile.origin))
    return pb.StoredKey(profile=name, is_used=bool(is_used))


def _find(resources: Resources, name: str) -> Profile | None:
    with suppress(PennyError):
        return resources.config.current().profiles.get(name)
    return None


def _draft(resources: Resources, new_key: str = "") -> "Draft":
    from penny.config.editing import Draft  # tomlkit is slow to import, and rarely needed.

    return Draft(resources.config, new_key=new_key)


def _parsed(settings: Iterable[str]) -> dict[str, Any]:
    from penny.config.editing import parse_setting

    return {key: value for text in settings for key, value in parse_setting(text).items()}


def _draft_with(resources: Resources, request: pb.AddProfileRequest) -> "Draft":
    check_name("name", request.name, required=True)
    not_settings = ("name", "key", "settings", "make_default", "replace", "validate_only")
    settings: dict[str, Any] = {f.name: value for f, value in request.ListFields() if f.name not in not_settings}
    if not settings.keys() & {"preset", "protocol", "extends"}:
        settings = ({"preset": request.name} if request.name in PRESETS else {"protocol": "openai"}) | settings
    if "preset" in settings and settings["preset"] not in PRESETS:
        raise PennyError(Reason.INVALID_INPUT, f"the preset must be one of: {', '.join(PRESETS)}.")
    settings |= _parsed(request.settings)
    draft = _draft(resources, request.name if request.key else "")
    draft.add_profile(request.name, settings, replace=request.replace)
    if request.make_default:
        draft.make_default(request.name)
    return draft
