"""The README's two scripts, in a miniature checkout whose one package installs without a network."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.home import ROOT

PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
# Its `penny` and `pytest` print what they were given.
BACKEND = """
import pathlib, zipfile

def build_editable(folder, *_, **__):
    with open("builds", "a") as builds:
        builds.write(".")
    assert not pathlib.Path("broken").exists()
    files = {
        "echo.py": "import os, sys\\ndef run(): print(sys.argv[1:], os.getcwd(), sys.stdin.read())",
        "echo-1.dist-info/METADATA": "Metadata-Version: 2.1\\nName: echo\\nVersion: 1\\n",
        "echo-1.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        "echo-1.dist-info/entry_points.txt": "[console_scripts]\\npenny = echo:run\\npytest = echo:run\\n",
        "echo-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(f"{folder}/echo-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return "echo-1-py3-none-any.whl"

build_wheel = build_editable
"""


@pytest.mark.timeout(400)
def test_the_scripts_repair_a_failed_setup_and_then_only_run(tmp_path):
    pytest.importorskip("ensurepip")
    checkout = tmp_path / "my checkout"
    shutil.copytree(ROOT / "scripts", checkout / "scripts")
    (checkout / ".ci").mkdir()
    (checkout / ".ci/constraints.txt").touch()
    (checkout / "pyproject.toml").write_text(PYPROJECT)
    (checkout / "backend.py").write_text(BACKEND)

    def run(script, *words):
        command = [sys.executable, checkout / "scripts" / script, *words]
        env = os.environ | {"PIP_NO_INDEX": "1"}
        return subprocess.run(command, input="piped", capture_output=True, text=True, cwd=tmp_path, env=env)

    (checkout / "broken").touch()
    failed = run("penny")
    assert failed.returncode == 1
    assert failed.stdout == ""
    assert "pip could not install" in failed.stderr

    (checkout / "broken").unlink()
    shutil.rmtree(checkout / ".venv-scripts/lib")
    assert run("penny", "two words", "-c").stdout == f"['two words', '-c'] {tmp_path} piped\n"
    assert run("test", "-q").stdout == f"['-n', '2', '-q'] {checkout} piped\n"

    builds = (checkout / "builds").read_text()
    assert run("penny").stderr == ""
    assert run("test").stderr == ""
    assert (checkout / "builds").read_text() == builds


@pytest.mark.parametrize("script", ["scripts/penny", "scripts/test"])
def test_the_readme_names_a_script_that_can_be_run(script):
    assert f"\n{script} " in (ROOT / "README.md").read_text()
    assert os.access(ROOT / script, os.X_OK)
