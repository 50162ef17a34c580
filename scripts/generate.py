"""Writes src/penny/v1 from the proto, and docs/cli.md from the commands. With --check, fails if either is stale."""

import sys
import sysconfig
import tempfile
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent.parent


def generate(root: Path) -> None:
    into = root / "src"
    plugins = Path(sysconfig.get_path("scripts"))
    arguments = [
        f"-I{ROOT / 'proto'}",
        *(f"--plugin={plugins / name}" for name in ("protoc-gen-mypy", "protoc-gen-mypy_grpc")),
        *(f"--{kind}_out={into}" for kind in ("python", "grpc_python")),
        *(f"--{kind}_out=quiet:{into}" for kind in ("mypy", "mypy_grpc")),
    ]
    for folder in (into, root / "docs"):
        folder.mkdir(exist_ok=True)
    if protoc.main(["protoc", *arguments, "penny/v1/assistant.proto"]):
        sys.exit("protoc failed")
    from scripts.cli_reference import reference  # It imports the client, which needs the new stubs.

    (root / "docs/cli.md").write_text(reference(), encoding="utf-8")


def check() -> None:
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder))
        for fresh in Path(folder).rglob("*.*"):
            committed = ROOT / fresh.relative_to(folder)
            if committed.read_bytes() != fresh.read_bytes():
                sys.exit(f"{committed} is stale: run python -m scripts.generate")


if __name__ == "__main__":
    if "--check" in sys.argv:
        check()
    else:
        generate(ROOT)
