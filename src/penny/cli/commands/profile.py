"""List, add, change and choose profiles: a model, with its address, prices and bounds.

Examples:
  penny profile add anthropic --model claude-sonnet-5-6    # then `penny key set anthropic`
  penny profile add box --preset llamacpp --base-url http://127.0.0.1:8081/v1 --model qwen3
  penny profile add reviewer --extends anthropic --system "Review code. Be blunt."
  penny profile set reviewer temperature=0.2 budget.daily=1 --unset system
  penny profile models anthropic
  penny profile default box
"""

import argparse
import json
from typing import Any

from penny.cli import parsing
from penny.cli.connection import connect
from penny.cli.output import advised, note, one_line, warn
from penny.cli.protojson import print_json
from penny.cli.tables import print_table
from penny.money import MICROS_PER_DOLLAR, dollars
from penny.v1 import assistant_pb2 as pb

_TEXT_OPTIONS = {
    "preset": "a known provider; a new profile with such a name needs none",
    "model": "the provider's name for the model",
    "protocol": "openai, openai-responses, anthropic, gemini, ollama or local",
    "base_url": "the address, as the provider's own SDK takes it",
    "extends": "another profile, whose settings, key and budget this one shares",
    "system": "system text",
    "api_key_env": "the variable that holds the key, where the daemon runs",
    "api_key_command": "a command that prints the key",
}


def configure(parser: parsing.Parser) -> None:
    parsing.add_json(parser)
    parser.set_defaults(act=_list)
    parser.add_subcommand("list", "list the profiles, as giving no command does", _list, with_json=True)

    add = parser.add_subcommand("add", "add a profile to the config", _add, with_json=True)
    add.add_argument("name", metavar="NAME", help="what -m will call it")
    _add_settings(add)
    add.add_argument("--replace", action="store_true", help="replace a profile, but for its system text and budget")

    summary = "change a profile; with a new model or address, its own prices go unless you give them again"
    edit = parser.add_subcommand("set", summary, _set, with_json=True)
    edit.add_argument("name", metavar="PROFILE", help="its name")
    edit.add_argument("settings", nargs="*", default=[], metavar="KEY=VALUE", help="keys of the config")
    edit.add_argument("--unset", action="append", default=[], metavar="KEY", help="take this key out of the profile")
    _add_settings(edit)
    remove = parser.add_subcommand("remove", "remove a profile and its stored key", _remove, with_json=True)
    remove.add_argument("name", metavar="PROFILE", help="its name")

    for name, summary, change in (
        ("enable", "let a profile run turns", {"enabled": True}),
        ("disable", "refuse new turns on a profile", {"enabled": False}),
        ("default", "use a profile when none is named", {"make_default": True}),
    ):
        command = parser.add_subcommand(name, summary, _update, with_json=True)
        command.add_argument("name", metavar="PROFILE", help="its name")
        command.set_defaults(change=change)
    models = parser.add_subcommand("models", "ask a profile's provider for its models", _models, with_json=True)
    models.add_argument("name", nargs="?", metavar="PROFILE", help="default: the default profile")


def _add_settings(parser: parsing.Parser) -> None:
    for field, meaning in _TEXT_OPTIONS.items():
        parser.add_argument(f"--{field.replace('_', '-')}", metavar=field.rpartition("_")[2].upper(), help=meaning)
    for side in ("input", "output"):
        parser.add_argument(f"--{side}-price", type=parsing.amount, metavar="DOLLARS", help="per million tokens")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="any other key, such as budget={daily=1}"
    )
    parser.add_argument("--default", action="store_true", help="make it the default")


def price_text(profile: pb.Profile) -> str:
    if not profile.HasField("input_price"):
        return "unknown"
    prices = [dollars(round(price * MICROS_PER_DOLLAR)) for price in (profile.input_price, profile.output_price)]
    return "{} in, {} out".format(*prices) if profile.input_price or profile.output_price else "free"


def _list(arguments: argparse.Namespace) -> None:
    listed = connect().profiles().first_page()
    if arguments.json:
        print_json(listed)
        return
    rows = [["", "profile", "protocol", "model", "per million tokens", "key", ""]]
    for p in listed.profiles:
        state = "disabled" if not p.enabled else "not ready: see `penny doctor`" if p.problem else ""
        rows.append(["*" * p.is_default, p.name, p.protocol, p.model, price_text(p), p.key_source, state])
    print_table(rows)


def _add(arguments: argparse.Namespace) -> None:
    profile = connect().add_profile(
        name=arguments.name,
        settings=arguments.set,
        make_default=arguments.default,
        replace=arguments.replace,
        **_flagged(arguments),
    )
    _report(profile, arguments.json)


def _flagged(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keys that have an option of their own, where it was given."""
    given = {key: value for key, value in vars(arguments).items() if value is not None}
    prices = {key: given[key] / MICROS_PER_DOLLAR for key in ("input_price", "output_price") if key in given}
    return {key: given[key] for key in _TEXT_OPTIONS if key in given} | prices


def _set(arguments: argparse.Namespace) -> None:
    # JSON's strings and numbers are TOML's too, so a text such as `true` stays text.
    flagged = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in _flagged(arguments).items()]
    settings = [*arguments.settings, *arguments.set, *flagged]
    if not (settings or arguments.unset or arguments.default):
        raise parsing.usage_error(
            "there is nothing to change. Give KEY=VALUE, such as temperature=0.2, or --unset KEY."
        )
    profile = connect().update_profile(
        name=arguments.name, settings=settings, unset=arguments.unset, make_default=arguments.default
    )
    _report(profile, arguments.json)


def _remove(arguments: argparse.Namespace) -> None:
    done = connect().remove_profile(name=arguments.name)
    if arguments.json:
        print_json(done)
        return
    note(f"Removed profile '{arguments.name}'{' and its stored key' * done.removed_key}.")
    if done.default_profile:
        note(f"The default is '{done.default_profile}'.")
    else:
        warn("there is no default profile now. `penny profile default NAME` chooses one.")


def _update(arguments: argparse.Namespace) -> None:
    _report(connect().update_profile(name=arguments.name, **arguments.change), arguments.json)


def _report(profile: pb.Profile, as_json: bool) -> None:
    if as_json:
        print_json(profile)
        return
    state = ("enabled" if profile.enabled else "disabled") + (", and is the default" if profile.is_default else "")
    note(f"Profile '{profile.name}' ({profile.model}) is {state}. Price: {price_text(profile)}.")
    if profile.problem and profile.enabled:
        warn(advised(profile.problem, profile.problem_fix))


def _models(arguments: argparse.Namespace) -> None:
    listed = connect().models(profile=arguments.name).first_page()
    if arguments.json:
        print_json(listed)
    else:
        print("".join(f"{one_line(model.name)}\n" for model in listed.models), end="")
