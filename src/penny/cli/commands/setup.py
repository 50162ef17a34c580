"""Set up a provider, step by step: key, model, price and budget.

`penny profile add` and `penny key set` do the same without questions.

Examples:
  penny setup
"""

import argparse
import math
import os
from typing import Any

from penny.cli.commands.budget import STOPPED_CHOICES
from penny.cli.commands.profile import price_text
from penny.cli.connection import connect
from penny.cli.dialog import InputEnded, ask, ask_for, ask_secret, choose, confirm
from penny.cli.output import advised, note, warn
from penny.client import Client, PennyError, Reason
from penny.money import MICROS_PER_DOLLAR, counted_micros, dollars, parse_dollars
from penny.v1 import assistant_pb2 as pb

_NO_KEY, _OTHER = "none", "other"
# What an ordinary turn sends beyond the shortest one, as a hold counts it: some pages of text and history.
_ORDINARY_INPUT_TOKENS = 30_000


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(_: argparse.Namespace) -> int:
    client = connect()
    listed = client.profiles(names_only=True).first_page()
    presets = {preset.name: preset for preset in client.presets()}
    menu = {name: preset.title for name, preset in presets.items() if name != "local"}
    menu |= {_OTHER: "Another server that speaks OpenAI's protocol", _NO_KEY: "I have no key: run a model here"}
    choice = choose("Provider", menu)
    draft = _without_key(client) if choice == _NO_KEY else _with_provider(client, presets.get(choice))
    draft.name = _free_name(draft.name, {profile.name for profile in listed.profiles} - {"local"})
    profile = _settle_price(client, draft)
    limits = _ask_limits(client, profile) if profile.least_hold_micros else None
    is_first = [each.name for each in listed.profiles] == ["local"]
    draft.make_default = is_first or confirm("Make it the default?", True)
    if limits:
        limits |= _ask_stopped(client.budget().stopped or "hold")

    draft.validate_only = False
    profile = client.call(draft, pb.Profile)
    if limits:
        client.set_limits(**limits)
    option = "" if profile.is_default else f"-m {profile.name} "
    note(f"Saved profile '{profile.name}' in {listed.config_path}.\nTry: penny {option}\"Why is the sky blue?\"", "0")
    if profile.problem:
        warn(advised(profile.problem, profile.problem_fix))
    return 0


def _draft(preset: str) -> pb.AddProfileRequest:
    return pb.AddProfileRequest(name=preset or "custom", preset=preset, replace=True, validate_only=True)


def _models(client: Client, draft: pb.AddProfileRequest) -> dict[str, str]:
    models = client.models(draft=draft)
    return {m.name: f"({m.download_bytes / 1e6:,.0f} MB download)" if m.download_bytes else "" for m in models}


def _without_key(client: Client) -> pb.AddProfileRequest:
    ollama, embedded = _draft("ollama"), _draft("local")
    if host := os.environ.get("OLLAMA_HOST"):
        address = host if "://" in host else f"http://{host if ':' in host else f'{host}:11434'}"
        ollama.base_url = address.replace("//0.0.0.0", "//127.0.0.1")
    try:
        served = dict.fromkeys(_models(client, ollama), "(in the Ollama that is running)")
    except PennyError:
        served = {}
    options = served | dict(reversed(_models(client, embedded).items()))
    model = choose("Model", options, next(iter(options)))
    draft = ollama if model in served else embedded
    draft.model = model
    return draft


def _with_provider(client: Client, preset: pb.Preset | None) -> pb.AddProfileRequest:
    draft = _draft(preset.name if preset else "")
    if not preset or preset.is_local or not preset.base_url:
        example = "https://RESOURCE.openai.azure.com/openai/v1" if preset else "http://127.0.0.1:8080/v1"
        draft.base_url = (
            ask("Address", preset.base_url) if preset and preset.base_url else ask(f"Address, as {example}")
        )
        while not draft.base_url.lower().startswith(("http://", "https://")):
            draft.base_url = ask("The address must start with http:// or https://")
    if not (preset and preset.is_local):
        draft.key = _key_from_environment(draft.preset) or _ask_key(is_needed=preset is not None)
    models: dict[str, str] | None = None
    while models is None:
        try:
            models = _models(client, draft)
        except PennyError as error:
            if error.reason not in (Reason.KEY_UNAVAILABLE, Reason.MODEL_UNAVAILABLE):
                raise
            warn(error.message)
            if error.reason == Reason.KEY_UNAVAILABLE and confirm("Enter another key?", True):
                draft.key = _ask_key(is_needed=False)
            else:
                models = {}
    if draft.preset == "azure":  # It lists what could be deployed, and wants what was.
        draft.model = ask("The name of your deployment")
    else:
        draft.model = choose("Model", models, allow_other=True) if models else ask("Model")
    return draft


def _key_from_environment(preset: str) -> str:
    variable = f"{'AZURE_OPENAI' if preset == 'azure' else preset.upper()}_API_KEY"
    key = os.environ.get(variable, "")
    return key if key and confirm(f"Store the key that is in {variable}?", True) else ""


def _ask_key(*, is_needed: bool) -> str:
    while not (key := ask_secret("API key" if is_needed else "API key, if it needs one")) and is_needed:
        warn("this provider needs a key.")
    return key


def _free_name(name: str, taken: set[str]) -> str:
    while name in taken and not confirm(f"Replace the profile '{name}'?", False):
        name = ask("A name for the new one")
    return name


def _settle_price(client: Client, draft: pb.AddProfileRequest) -> pb.Profile:
    profile = client.call(draft, pb.Profile)
    if not profile.HasField("input_price"):
        note("Penny knows no price for this model, and never assumes that one is free.", "0")
        for field, what in (("input_price", "input"), ("output_price", "output")):
            micros = ask_for(f"Dollars per million {what} tokens (0 if free)", parse_dollars)
            setattr(draft, field, micros / MICROS_PER_DOLLAR)
        profile = client.call(draft, pb.Profile)
    note(f"Price per million tokens: {price_text(profile)}.", "0")
    return profile


def _ask_limits(client: Client, profile: pb.Profile) -> dict[str, Any]:
    budget = client.budget()
    ordinary = math.ceil(profile.least_hold_micros * 1.1 + profile.input_price * _ORDINARY_INPUT_TOKENS)
    note(f"A short turn holds {dollars(profile.least_hold_micros)} until its real cost is known.", "0")

    def limit(period: str, current: int, *, used: int = 0, turns: int = 1) -> int:
        """A limit that has to rise anyway is given room for that many turns."""
        raised = math.ceil((used + turns * ordinary) / MICROS_PER_DOLLAR) * MICROS_PER_DOLLAR
        suggested = current if current >= used + ordinary else raised
        chosen = ask_for(f"Most to spend {period}", parse_dollars, dollars(suggested).replace(",", ""))
        if chosen < used + profile.least_hold_micros:
            warn("that leaves no room for a turn on this model. `penny budget set` changes it later.")
        return chosen

    return {
        "per_turn_micros": limit("on one turn", budget.per_turn_micros),
        "daily_micros": limit("in a day", budget.daily.limit_micros, used=counted_micros(budget.daily), turns=2),
        "monthly_micros": limit(
            "in a month", budget.monthly.limit_micros, used=counted_micros(budget.monthly), turns=4
        ),
    }


def _ask_stopped(current: str) -> dict[str, str]:
    """It is the last question, so that piped answers may leave it out."""
    note("Providers do not say what a turn cost if you stop it.", "0")
    try:
        chosen = choose("For a stopped turn", STOPPED_CHOICES, current)
    except InputEnded:
        note(current, "0")
        return {}
    return {} if chosen == current else {"stopped": chosen}
