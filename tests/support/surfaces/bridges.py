"""The Python and TypeScript bridges behind one interface, moved a tick at a time."""

import json
import subprocess

from orchestrator.bridge.control_client import ControlClient
from orchestrator.bridge.questions import Bridge
from support.servers.processes import PROGRAM
from support.surfaces import typescript
from support.waiting import wait_until


class PythonBridge:
    @staticmethod
    def command():
        return [PROGRAM, "bridge"]

    def __init__(self, socket_path, webhook_url, directory, run_id):
        self._now = 0
        self._bridge = Bridge(ControlClient(socket_path), webhook_url, directory, run_id, lambda: self._now)

    def tick(self, now, await_posts):
        """Returns the run's outcome, once it has one."""
        self._now = now
        self._bridge.tick()
        if await_posts:
            wait_until(lambda: all(post.sending.done() for post in self._bridge._posts.values()))
        return self._bridge.ending

    def close(self):
        self._bridge._pool.shutdown(wait=False)


class TypeScriptBridge:
    @staticmethod
    def command():
        return ["node", typescript.built() / "dist/bridge-cli.js"]

    def __init__(self, socket_path, webhook_url, directory, run_id):
        argv = ["node", typescript.built() / "test/stepped-bridge.js", socket_path, webhook_url, directory, run_id]
        self._process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def tick(self, now, await_posts):
        print(json.dumps({"now": now, "await_posts": await_posts}), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def close(self):
        self._process.kill()
        self._process.communicate()
