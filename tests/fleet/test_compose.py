"""docker-compose.yml with no Docker engine: Compose resolves it, and its commands run as plain processes."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path

import httpx2
import psycopg
import pytest

from support import warm_start
from support.docs import ROOT, examples
from support.engines import missing
from support.flows import gate, put, sequence
from support.servers.fleets import Postgres
from support.servers.processes import Process, free_port
from support.waiting import PATIENCE, wait_until

MAKE_SECRETS, START = examples("compose-secrets", "compose-start")


def resolve(directory):
    program = shutil.which("docker-compose") or missing("docker-compose")
    argv, env = [program, "config", "--format", "json"], {"HOME": str(directory)}
    return subprocess.run(argv, cwd=directory, env=env, capture_output=True, text=True, timeout=PATIENCE)


def checkout(directory):
    shutil.copy(ROOT / "docker-compose.yml", directory)
    shutil.copy(ROOT / ".env.example", directory / ".env")
    return directory


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    directory = checkout(tmp_path_factory.mktemp("compose"))
    subprocess.run(["sh", "-ec", MAKE_SECRETS], cwd=directory, check=True)
    done = resolve(directory)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_no_secret_has_a_default(tmp_path):
    example = (checkout(tmp_path) / ".env").read_text()
    secrets = re.findall(r"^(\w+)=$", example, re.MULTILINE)
    assert len(secrets) == 4
    for unset in secrets:
        (tmp_path / ".env").write_text(example + "".join(f"{name}=x\n" for name in secrets if name != unset))
        done = resolve(tmp_path)
        assert done.returncode != 0
        assert unset in done.stderr


def test_only_the_api_and_flower_are_published_and_on_loopback(services):
    published = {
        name: [port["host_ip"] for port in each["ports"]] for name, each in services.items() if "ports" in each
    }
    assert published == {"api": ["127.0.0.1"], "flower": ["127.0.0.1"]}
    assert [name for name, each in services.items() if "healthcheck" not in each] == ["migrate"]
    assert "container_name" not in services["worker"]  # It would forbid --scale.


def test_the_image_has_every_package_and_does_not_run_as_root():
    dockerfile = (ROOT / "Dockerfile").read_text()
    copied = {name for line in re.findall(r"^COPY (?!--from)(.*) \S+$", dockerfile, re.M) for name in line.split()}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = ["pyproject.toml", project["project"]["readme"], *project["tool"]["setuptools"]["package-dir"].values()]
    assert [path for path in needed if not any(Path(path).is_relative_to(each) for each in copied)] == []
    assert copied == set(re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.M))
    assert int(re.findall(r"^USER (\d+)$", dockerfile, re.M)[-1]) > 0


@pytest.mark.slow
def test_the_services_own_commands_and_settings_make_a_healthy_fleet(services, tmp_path):
    """The services start cold, so that each must import all that it needs by itself."""
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres(stack))
        user = services["postgres"]["environment"]["POSTGRES_USER"]
        with psycopg.connect(postgres.url, autocommit=True) as admin:
            admin.execute(f"CREATE ROLE {user} LOGIN")
            admin.execute(f"CREATE DATABASE {user} OWNER {user}")
        ports = {"postgres": postgres.argv[postgres.argv.index("-p") + 1]}
        ports |= {name: str(free_port()) for name in ("redis", "8000", "5555")}

        def local(text):
            text = re.sub(r"@(postgres|redis):\d+", lambda found: f"@127.0.0.1:{ports[found[1]]}", text)
            return re.sub(r"\b(8000|5555)\b", lambda found: ports[found[1]], text).replace("0.0.0.0", "127.0.0.1")

        def settings(name, programs):
            path = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
            return path | {key: local(value) for key, value in services[name]["environment"].items()}

        def run(name, argv):
            env = os.environ | settings(name, warm_start.programs())
            return subprocess.run(list(map(local, argv)), env=env, capture_output=True, text=True, timeout=PATIENCE)

        def start(name, *more):
            argv = [*map(local, services[name]["command"]), *more]
            return stack.enter_context(Process(argv, tmp_path / f"{name}.log", settings(name, warm_start.COLD)))

        def wait_healthy(name, process, *more):
            _, program, *args = services[name]["healthcheck"]["test"]
            wait_until(lambda: run(name, [program, *more, *args]).returncode == 0, process.output)

        wait_healthy("postgres", postgres, "-p", ports["postgres"])
        wait_healthy("redis", start("redis", "--bind", "127.0.0.1", "--port", ports["redis"]), "-p", ports["redis"])
        assert run("migrate", services["migrate"]["command"]).returncode == 0
        ours = {name: start(name) for name in services.keys() - {"postgres", "redis", "migrate"}}
        for name in sorted(ours):
            wait_healthy(name, ours[name])

        add_user, create_key, doctor = (shlex.split(line)[4:] for line in START.splitlines() if " exec api " in line)
        assert run("api", add_user).returncode == 0
        key = {"Authorization": f"Bearer {run('api', create_key).stdout.strip()}"}
        api = stack.enter_context(httpx2.Client(base_url=local("http://127.0.0.1:8000"), headers=key, trust_env=False))
        api.timeout = PATIENCE
        api.post("/api/workflows", json=sequence(put("a"), gate(deadline_seconds=0.1, on_timeout="auto_approve")))
        run("redis", ["redis-cli", "-p", ports["redis"], "LPUSH", "orchestrator.triggers", '{"workflow": "flow"}'])
        wait_until(lambda: api.get("/api/runs?status=success").json()["items"], ours["triggers"].output)
        wait_until(lambda: run("api", doctor).returncode == 0, lambda: run("api", doctor).stdout)

        secrets = [
            services["postgres"]["environment"]["POSTGRES_PASSWORD"],
            services["redis"]["environment"]["REDISCLI_AUTH"],
        ]
        assert [name for name, each in ours.items() if any(secret in each.output() for secret in secrets)] == []
        for each in ours.values():
            each.popen.terminate()
        assert {name: each.popen.wait(PATIENCE) for name, each in ours.items()} == dict.fromkeys(ours, 0)
