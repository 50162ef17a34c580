"""Gathers a turn's question from arguments, files and standard input."""

import argparse
import os
import select
import stat
import sys
from pathlib import Path

from penny.cli.output import counted, note, warn
from penny.cli.parsing import Parser, add_text
from penny.client.attachments import MAX_TEXT_BYTES, decode_text, read_text_file
from penny.text import is_blank
from penny.v1 import assistant_pb2 as pb

_SILENCE_S = 1.5
# The name of standard input, both for -f and as an attachment.
PIPED = "-"


def add_inputs(parser: Parser) -> None:
    add_text(parser, "the question; piped input comes before it")
    meaning = "include a text file, and the files named straight after it"
    parser.add_argument("-f", "--file", action="append", default=[], metavar="FILE", help=meaning)
    parser.add_argument("--no-stdin", action="store_true", help="do not read standard input")


def gather_question(arguments: argparse.Namespace) -> pb.Question:
    """What is blank is left out, so that a rerun with an empty pipe is the same request as one with none."""
    text = " ".join(arguments.text)
    question = pb.Question(text="" if is_blank(text) else text)
    names = [name for name in arguments.file if name != PIPED]
    question.attachments.extend(pb.Attachment(name=name, text=read_text_file(Path(name))) for name in names)
    if arguments.has_file_run:
        note(f"penny: including {counted(len(names), 'file')}: {', '.join(names)}.")
    is_piped = PIPED in arguments.file or (not arguments.no_stdin and sys.stdin and not sys.stdin.isatty())
    if is_piped and not is_blank(piped := read_standard_input("; --no-stdin skips it")):
        question.attachments.add(name=PIPED, text=piped)
    elif is_piped and (question.text or names) and _is_pipe_or_file():
        warn("standard input was empty, so the question goes without it.")
    return question


def _is_pipe_or_file() -> bool:
    """Not /dev/null or a socket, which is what services and other programs give when they have nothing to send."""
    return stat.S_IFMT(os.fstat(0).st_mode) in (stat.S_IFIFO, stat.S_IFREG)


def read_standard_input(hint: str = "") -> str:
    data = bytearray()
    has_spoken = False
    while len(data) <= MAX_TEXT_BYTES:
        if not select.select([0], [], [], None if has_spoken else _SILENCE_S)[0]:
            note(f"penny: waiting for standard input to end{hint}.")
            has_spoken = True
        elif chunk := os.read(0, 2**16):
            data += chunk
        else:
            break
    return decode_text(bytes(data), "standard input", keep_line_endings=True)
