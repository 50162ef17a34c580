"""Regenerate src/penny/v1 from the proto. With --check, fail if the committed code is stale."""

import sys
import sysconfig
import tempfile
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent.parent


def generate(into: Path) -> None:
    plugins = Path(sysconfig.get_path("scripts"))
    arguments = [
        f"-I{ROOT / 'proto'}",
        *(f"--plugin={plugins / name}" for name in ("protoc-gen-mypy", "protoc-gen-mypy_grpc")),
        *(f"--{kind}_out={into}" for kind in ("python", "grpc_python")),
        *(f"--{kind}_out=quiet:{into}" for kind in ("mypy", "mypy_grpc")),
    ]
    if protoc.main(["protoc", *arguments, "penny/v1/assistant.proto"]):
        sys.exit("protoc failed")


def check() -> None:
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder))
        for fresh in Path(folder).rglob("*.py*"):
            committed = ROOT / "src" / fresh.relative_to(folder)
            if committed.read_bytes() != fresh.read_bytes():
                sys.exit(f"{committed} is stale: run python scripts/generate.py")


if __name__ == "__main__":
    if "--check" in sys.argv:
        check()
    else:
        generate(ROOT / "src")
