"""Has the real daemon talk to a preset at a loopback address, to see what it sends."""

from penny.config.presets import PRESETS
from tests.support.dialects import speak


def use(shared, preset, model, protocol=None, says=lambda: "Yes.", **settings):
    protocol = protocol or PRESETS[preset].protocol
    dialect = speak(shared, shared.provider, protocol, preset=preset, model=model, api_key_command="echo k", **settings)
    shared.provider.default = lambda call: dialect.reply(dialect.text(says()), *dialect.end("stop"))


def converse(shared, questions, **options):
    """The bodies that were sent."""
    earlier, conversation = len(shared.provider.calls), ""
    for question in questions:
        conversation = shared.ask(question, conversation=conversation, **options).accepted.conversation
    return [call.body for call in shared.provider.calls[earlier:]]


def last_body(shared, preset, model, protocol=None, *, turns=1, json_schema="", **settings):
    use(shared, preset, model, protocol, **settings)
    return converse(shared, ["Is it so?"] * turns, json_schema=json_schema)[-1]
