"""Gathers a turn's text from arguments, files and standard input."""

import argparse
import os
import select
import sys
from pathlib import Path

from penny.cli.output import counted, note
from penny.cli.parsing import add_text
from penny.client.files import MAX_TEXT_BYTES, decode_text, read_text_file
from penny.text import inlined

_SILENCE_S = 1.5


def add_inputs(parser: argparse.ArgumentParser) -> None:
    add_text(parser, "the question; piped input comes before it")
    meaning = "include a text file, and the files named straight after it"
    parser.add_argument("-f", "--file", action="append", default=[], metavar="FILE", help=meaning)
    parser.add_argument("--no-stdin", action="store_true", help="do not read standard input")


def gather_text(arguments: argparse.Namespace) -> str:
    names = [name for name in arguments.file if name != "-"]
    parts = [inlined(name, read_text_file(Path(name))) for name in names]
    if arguments.has_file_run:
        note(f"penny: including {counted(len(names), 'file')}: {', '.join(names)}.")
    if "-" in arguments.file or (not arguments.no_stdin and sys.stdin and not sys.stdin.isatty()):
        parts.append(read_standard_input("; --no-stdin skips it"))
    parts.append(" ".join(arguments.text))
    *leading, last = [part for part in parts if part.strip()] or [""]
    return "".join(part.removesuffix("\n") + "\n\n" for part in leading) + last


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
