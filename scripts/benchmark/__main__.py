import argparse
from importlib import import_module

from scripts.benchmark.harness import describe_machine

parser = argparse.ArgumentParser(prog="python -m scripts.benchmark", description="Prints a Markdown table.")
parser.add_argument("name", choices=("peers", "wide", "ledger", "context", "importing", "soak"))
name = parser.parse_args().name
print(describe_machine(), end="\n\n", flush=True)
import_module(f"scripts.benchmark.{name}").run()
