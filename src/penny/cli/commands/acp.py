"""Serve an editor over the Agent Client Protocol, on standard input and output.

Examples:
  penny acp    # the command to give the editor
"""

import argparse
import gc

from penny.cli.output import note, warn


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(_: argparse.Namespace) -> int:
    import asyncio
    import os

    from penny.acp.agent import serve
    from penny.client.aio import AsyncClient

    if os.isatty(0):
        note("penny: this is for an editor to run, and it is waiting for one. Ctrl-D leaves.")
    gc.enable()
    asyncio.run(serve(AsyncClient(warn=warn)))
    return 0
