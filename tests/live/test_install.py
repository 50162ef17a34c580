"""Penny, installed as users install it, runs its main job outside the checkout."""

import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.support.home import ROOT, program


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.install
@pytest.mark.timeout(400)
@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_penny_answers(home, tmp_path, source, installer):
    if source == "wheel":
        run(program("uv"), "build", "--out-dir", tmp_path, ROOT)
        (target,) = tmp_path.glob("*.whl")
    else:
        copy = tmp_path / "repository"
        shutil.copytree(ROOT, copy, symlinks=True, ignore=shutil.ignore_patterns(".*", "node_modules", "__pycache__"))
        identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        for words in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
            run(program("git"), *words, cwd=copy)
        target = f"git+{copy.as_uri()}"
    place = tmp_path / "installed"
    if installer == "pip":
        run(sys.executable, "-m", "venv", place)
        run(place / "bin/pip", "install", "--no-compile", target)
    else:
        tools = {"UV_TOOL_DIR": str(place / "tools"), "UV_TOOL_BIN_DIR": str(place / "bin")}
        run(program("uv"), "tool", "install", "--python", sys.executable, target, env=home.env | tools)

    outside = {"env": home.env, "cwd": home.scratch}
    assert run(place / "bin/penny", "hi", **outside) == "Hello there.\n"
    assert str(place) in run(place / "bin/penny", "daemon", "install", "--print", **outside)
    assert "acp" in run(place / "bin/penny", "help", **outside)
    (package,) = place.glob("**/lib/*/site-packages/penny")
    assert all((package / name).is_file() for name in ("py.typed", "v1/assistant.proto"))
    assert not (package.parent / "grpc_tools").exists()


def test_the_lower_bounds_match_the_generated_code():
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    generated = "".join(path.read_text() for path in (ROOT / "src/penny/v1").glob("*.py"))
    (protobuf,) = re.findall(r"Protobuf Python Version: (\S+)", generated)
    (grpcio,) = re.findall(r"GRPC_GENERATED_VERSION = '(.+)'", generated)
    assert {f"protobuf>={protobuf}", f"grpcio>={grpcio}"} <= set(needs)
