"""Remit as a user installs it: in a fresh environment outside the checkout, with no pins."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.stack import Stack, clean_environment

ROOT = Path(__file__).parents[2]
UV = find_uv_bin()


def call(*command, cwd):
    # Git's own variables, which a hook sets, would lead it back to the checkout.
    env = {k: v for k, v in clean_environment().items() if not k.startswith(("GIT_", "PYTHONPATH"))}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done.stdout


def from_a_wheel(folder):
    """Built from the source distribution, with the newest release of each dependency."""
    call(UV, "build", "--python", sys.executable, "--out-dir", folder / "dist", ROOT, cwd=folder)
    return list(folder.glob("dist/*.whl"))


def from_a_git_url(folder):
    """The working tree as a commit, with each dependency at the lowest release that we allow."""
    repository = folder / "repository"
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    settings = "-c user.name=test -c user.email=test@localhost -c commit.gpgsign=false"
    for command in "init", "add .", f"{settings} commit -m Snapshot":
        call("git", *command.split(), cwd=repository)
    # To uv, "direct" means named on the command line.
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return [f"git+{repository.as_uri()}", *needs, "--resolution", "lowest-direct"]


@pytest.mark.timeout(900)  # With an empty cache, it downloads every dependency.
@pytest.mark.parametrize("source", [from_a_wheel, from_a_git_url])
def test_init_its_tests_up_and_run_work(tmp_path, source):
    call(UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    programs = tmp_path / "venv" / "bin"
    install = [UV, "pip", "install", "--python", programs / "python"]
    call(*install, *source(tmp_path), cwd=tmp_path)
    # Some images set this, and `remit up` then keeps bytecode in its own cache.
    env = {"PYTHONDONTWRITEBYTECODE": "1" if source is from_a_wheel else ""}
    stack = Stack(tmp_path / "desk", tmp_path, env=env, remit=[programs / "remit"])

    stack.cli("init", "desk")
    with stack:
        waiting = json.loads(stack.cli("run", "support", "refund A-100", "--json").stdout)
        stack.cli("approvals", "approve", waiting["requests"][0]["request_id"], "--as", "checker")
        again = stack.cli("run", "support", "refund A-100", "--id", waiting["task_id"])
    # Only now, so that nothing that pytest brings along can hide a missing dependency.
    call(*install, "pytest", cwd=tmp_path)

    assert "Refunded 120.00 for order A-100." in again.stdout
    assert "passed" in call(programs / "pytest", cwd=stack.app)
    providers = "import remit_executor.providers.openai as module; print(module.__file__)"
    assert call(programs / "python", "-c", providers, cwd=tmp_path).startswith(str(tmp_path))
