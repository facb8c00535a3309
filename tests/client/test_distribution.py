"""Both distributions, installed outside the checkout as a user would install them."""

import json
import shutil
import subprocess
import sys

import pytest

from support.docs import ROOT


def run(*command, cwd=None):
    done = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def uv(*words, cwd=None):
    return run(sys.executable, "-m", "uv", "--quiet", *words, cwd=cwd)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the source as it is now, with no stale build in it."""
    copy = tmp_path_factory.mktemp("repository")
    for folder in ("orchestrator", "workers", "beat", "clients/python"):
        shutil.copytree(
            ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__", "build", "*.egg-info")
        )
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, copy)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "Source", cwd=copy)
    return copy


@pytest.fixture(params=["wheel", "git"])
def source(request, repository, tmp_path):
    """Gives what to install for a folder of the repository."""

    def of(folder):
        if request.param == "git":
            return f"git+{repository.as_uri()}" + (f"#subdirectory={folder}" if folder else "")
        if not (out := tmp_path / f"wheel{len(folder)}").exists():
            uv("build", "--wheel", "--out-dir", out, repository / folder)
        return next(out.glob("*.whl"))

    return of


@pytest.mark.slow
def test_the_client_is_light_and_the_full_distribution_installs_over_it(source, tmp_path):
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    uv("pip", "install", "--python", python, source("clients/python"))
    listed = run(sys.executable, "-m", "uv", "pip", "list", "--python", python, "--format", "json")
    assert len(json.loads(listed)) <= 15
    script = "import sys; from orchestrator_client import *; Client(), AsyncClient(); print(*sys.modules)"
    assert {"celery", "orchestrator"}.isdisjoint(run(python, "-c", script, cwd=tmp_path).split())
    assert "--approver" in run(python, "-m", "orchestrator_client", "ask", "--help", cwd=tmp_path)

    uv("pip", "install", "--python", python, "--constraints", ROOT / "requirements.txt", source(""))
    script = "import orchestrator as a, orchestrator_client as b; assert a.requires_approval is b.requires_approval"
    run(python, "-c", script, cwd=tmp_path)
    assert "--approver" in run(python.with_name("orchestrator"), "ask", "--help", cwd=tmp_path)

    # The two share the client's files, as the manual warns.
    uv("pip", "uninstall", "--python", python, "gated-orchestrator-client")
    assert subprocess.run([python, "-c", "import orchestrator"], cwd=tmp_path, capture_output=True).returncode
    uv("pip", "install", "--python", python, "--reinstall-package", "gated-orchestrator", source(""))
    run(python, "-c", script, cwd=tmp_path)
