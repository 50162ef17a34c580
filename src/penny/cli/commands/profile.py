"""List, add and choose profiles: a model, with its address, prices and bounds.

Examples:
  penny profile add anthropic --model claude-sonnet-5-6    # then `penny key set anthropic`
  penny profile add box --preset llamacpp --base-url http://127.0.0.1:8081/v1 --model qwen3
  penny profile add reviewer --extends anthropic --system "Review code. Be blunt."
  penny profile models anthropic
  penny profile default box
"""

import argparse

from penny.cli import parsing
from penny.cli.connection import connect
from penny.cli.output import advised, note, one_line, warn
from penny.cli.protojson import print_json
from penny.cli.tables import print_table
from penny.money import MICROS_PER_DOLLAR, dollars
from penny.v1 import assistant_pb2 as pb

_TEXT_OPTIONS = {
    "preset": "a known provider; default: NAME, if that is one",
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
    for field, meaning in _TEXT_OPTIONS.items():
        add.add_argument(f"--{field.replace('_', '-')}", metavar=field.rpartition("_")[2].upper(), help=meaning)
    for side in ("input", "output"):
        add.add_argument(f"--{side}-price", type=parsing.amount, metavar="DOLLARS", help="per million tokens")
    add.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="any other key, such as budget={daily=1}"
    )
    add.add_argument("--default", action="store_true", help="make it the default")
    add.add_argument("--replace", action="store_true", help="replace a profile, but for its system text and budget")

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
        input_price=_in_dollars(arguments.input_price),
        output_price=_in_dollars(arguments.output_price),
        **{field: getattr(arguments, field) for field in _TEXT_OPTIONS},
    )
    _report(profile, arguments.json)


def _in_dollars(micros: int | None) -> float | None:
    return None if micros is None else micros / MICROS_PER_DOLLAR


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
