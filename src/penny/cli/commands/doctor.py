"""Check the daemon, config, keys, permissions, store and ledger, and name each fix.

Examples:
  penny doctor
"""

import argparse
import sys

from penny import __version__
from penny.cli import parsing
from penny.cli.connection import connect
from penny.cli.output import advised, one_line, printable, styled
from penny.cli.protojson import print_json
from penny.client import PennyError
from penny.v1 import assistant_pb2 as pb


def configure(parser: parsing.Parser) -> None:
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    report, client = pb.DiagnoseResponse(), connect()
    try:
        status = client.status()
        is_current = status.version == __version__
        fix = "" if is_current else f", but this client is {__version__}. Restart it with `penny daemon stop`."
        report.checks.add(subject="daemon", ok=is_current, message=f"pid {status.pid}, version {status.version}{fix}")
        report.MergeFrom(client.diagnose())
    except PennyError as error:
        report.checks.add(subject="daemon", message=advised(error.message, error.fix))
    if arguments.json:
        print_json(report)
    else:
        for check in report.checks:
            mark = styled("ok ", "32", sys.stdout) if check.ok else styled("FIX", "31", sys.stdout)
            print(f"{mark} {one_line(check.subject)}: {printable(advised(check.message, check.fix))}")
    return 0 if all(check.ok for check in report.checks) else 1
