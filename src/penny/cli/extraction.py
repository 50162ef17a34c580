"""Takes the code out of an answer."""

import re

from markdown_it import MarkdownIt

# Outside a fence: several lines, a quotation in backticks, or a sentence's capital at the start.
_PROSE = re.compile(r"[\n`]|^[A-Z][a-z'\u2019]*[ ,.!]")


def first_block(answer: str) -> str | None:
    """The content of the first fenced block. One that is never closed runs to the end."""
    # As HTML, a tag on the line before a fence would hide it.
    tokens = MarkdownIt("commonmark", {"html": False}).disable("inline").parse(answer)
    return next((token.content for token in tokens if token.type == "fence"), None)


def code_of(answer: str) -> str:
    block = first_block(answer)
    return answer if block is None else block


def command_of(answer: str) -> str:
    """Empty if there is none. Prose is left out, since a shell would run whatever it quotes in backticks."""
    command = first_block(answer)
    if command is None:
        command = answer.strip()
        if command.startswith("`") and command.endswith("`"):
            command = command.strip("`")
        if _PROSE.search(command):
            return ""
    # No argument can hold a NUL. Markdown replaces it in the same way.
    return command.strip().removeprefix("$ ").replace("\0", "\ufffd")
