"""What a request's choice of model and its options come to: a profile as it is for that one turn."""

import difflib
from collections.abc import Sequence
from typing import Any

import msgspec

from penny.config.loader import Config, Profile
from penny.config.settings import PRICE_KEYS, ProfileSettings
from penny.errors import Fix, PennyError, Reason

OPTIONS = ("temperature", "reasoning_effort", "max_output_tokens")


def choose_profile(config: Config, choice: str, options: Sequence[str] = ()) -> Profile:
    """`choice` is a profile's name, `PROFILE:MODEL`, or the model of one profile. Empty is the default."""
    name, colon, model = choice.partition(":")
    if choice not in config.profiles and (holders := _holders_of(config, choice)):
        profile = _the_one(holders, choice)
    elif colon and name in config.profiles:
        profile = _with_model(config.profiles[name], model.strip())
    else:
        profile = config.profile(choice)
    return _with_settings(profile, _read_options(options)) if options else profile


def choice_of(config: Config, profile: Profile) -> str:
    """The words that choose this profile and model again."""
    model = profile.settings.model
    return profile.name if model == config.profiles[profile.name].settings.model else f"{profile.name}:{model}"


def _holders_of(config: Config, model: str) -> list[Profile]:
    """Enabled ones, if there are any. A role does not count beside the profile that it extends."""
    having = [each for each in config.profiles.values() if each.settings.model == model]
    having = [each for each in having if each.settings.enabled] or having
    names = {each.name for each in having}
    return [each for each in having if names.isdisjoint(place.name for place in config.scopes[each.name].lineage[1:])]


def _the_one(holders: list[Profile], model: str) -> Profile:
    if len(holders) > 1:
        cause = f"several profiles have the model '{model}'. Choose one of: {', '.join(each.name for each in holders)}."
        raise PennyError(Reason.PROFILE_UNKNOWN, cause, Fix("choose_profile"))
    return holders[0]


def _with_model(profile: Profile, model: str) -> Profile:
    """Prices belong to one model. But a server on the owner's own hardware is as free for another."""
    settings = profile.settings
    if not model:
        raise PennyError(Reason.INVALID_INPUT, f"no model follows '{profile.name}:'.", field="profile")
    changed = _with_settings(profile, {"model": model})
    is_free = profile.preset.is_local and settings.input_price == settings.output_price == 0
    keeps_prices = model == settings.model or (is_free and not changed.is_ollama_cloud)
    return changed if keeps_prices else _with_settings(changed, dict.fromkeys(PRICE_KEYS))


def _read_options(options: Sequence[str]) -> dict[str, str]:
    read = {}
    for option in options:
        key, _, value = (word.strip() for word in option.partition("="))
        if key not in OPTIONS:
            close = difflib.get_close_matches(key.lower(), OPTIONS, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"They are {', '.join(OPTIONS)}."
            raise PennyError(Reason.INVALID_INPUT, f"there is no option '{key}'. {hint}", field="options")
        if not value:
            raise PennyError(
                Reason.INVALID_INPUT, f"the option {key} has no value: write {key}=VALUE.", field="options"
            )
        read[key] = value
    return read


def _with_settings(profile: Profile, changes: dict[str, Any]) -> Profile:
    try:
        settings = msgspec.convert(msgspec.structs.asdict(profile.settings) | changes, ProfileSettings, strict=False)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`$.", "`").replace(" | null", "")
        raise PennyError(Reason.INVALID_INPUT, f"an option is not valid: {cause}.", field="options") from None
    return profile._replace(settings=settings)
