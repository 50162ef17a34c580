import argparse
from importlib import import_module
from pathlib import Path

from scripts.benchmark.harness import describe_machine

parser = argparse.ArgumentParser(prog="python -m scripts.benchmark", description="Prints a Markdown table.")
benchmarks = parser.add_subparsers(dest="name", required=True)
for name in ("peers", "wide", "ledger", "context", "importing", "stalls", "soak"):
    benchmarks.add_parser(name)
benchmarks.add_parser("release").add_argument("pennyd", type=Path, help="an older release's `pennyd` command")
arguments = vars(parser.parse_args())
name = arguments.pop("name")
print(describe_machine(), end="\n\n", flush=True)
import_module(f"scripts.benchmark.{name}").run(**arguments)
