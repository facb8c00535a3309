"""People who start, decide and cancel runs over REST, and who send a request again until it has an answer."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2

from support.simulations import promise

_RUNS_PER_WIDE_RUN = 25


class _Stopped(Exception):
    pass


class Load:
    DOCUMENTS = (*promise.DOCUMENTS, promise.WIDE_DOCUMENT)

    def __init__(self, api, seed):
        self.started, self.cancelled, self.answers, self.surprises = [], set(), [], []
        self._seed, self._planned, self._tasks = seed, 0, []
        self._tokens = {name: api.add_user(name, "reviewer") for name in promise.REVIEWERS}
        self._tokens["admin"] = api.env["ORCHESTRATOR_API_KEY"]
        for document in self.DOCUMENTS:
            api.call("POST", "/api/workflows", document)
        # Shorter than a freeze of the API, so that requests which were given up on still arrive beside their repeats.
        self._http = httpx2.Client(base_url=api.url, timeout=1.5, trust_env=False)
        self._starters, self._deciders = ThreadPoolExecutor(3), ThreadPoolExecutor(4)
        self._stopped = threading.Event()
        self._inbox = threading.Thread(target=self._noting_surprises, args=[self._watch_gates])

    def __enter__(self):
        self._inbox.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._inbox.join()
        for pool in (self._starters, self._deciders):
            pool.shutdown(cancel_futures=True)
        self._http.close()

    @property
    def waiting_to_start(self):
        return self._planned - len(self.started)

    @property
    def idle(self):
        return all(task.done() for task in self._tasks)

    def start_up_to(self, total, *, over):
        numbers, now = range(self._planned, total), time.monotonic()
        for index, number in enumerate(numbers):
            self._submit(self._starters, self._start, number, now + over * index / len(numbers))
        self._planned = total

    def judge(self, engine, executions):
        return promise.judge(engine, self.started, self.cancelled, self.answers, executions)

    def _start(self, number, at):
        self._stopped.wait(at - time.monotonic())
        chance = random.Random(f"{self._seed}/{number}")
        shape = "wide" if number % _RUNS_PER_WIDE_RUN == 0 else chance.choice(list(promise.SHAPES))
        run_id = self._send("POST", f"/api/workflows/{shape}/runs", {}, key=f"run-{number}").json()["id"]
        self.started.append(run_id)
        if chance.random() < 0.03:
            self.cancelled.add(run_id)
            self._send("POST", f"/api/runs/{run_id}/cancel", {})

    def _watch_gates(self):
        seen, chance = set(), random.Random(self._seed)
        while not self._stopped.wait(0.5):
            for item in self._send("GET", "/api/approvals?limit=200").json()["items"]:
                gate = item["gate"]
                if gate["activation_id"] in seen:
                    continue
                seen.add(gate["activation_id"])
                if gate["deadline_at"] and chance.random() < 0.3:
                    continue
                # Often one more than it needs, so that decisions race.
                for person in chance.sample(promise.REVIEWERS, gate["approvals_needed"] + (chance.random() < 0.4)):
                    self._submit(self._deciders, self._decide, item["run_id"], gate, person, chance.random() < 0.8)

    def _decide(self, run_id, gate, person, approved):
        sent_at, body = time.monotonic(), {"approved": approved, "activation_id": gate["activation_id"]}
        if self._send("POST", f"/api/runs/{run_id}/approve", body, person=person).is_success:
            self.answers.append(
                promise.Answer(run_id, gate["node_id"], gate["activation_id"], person, approved, sent_at)
            )

    def _send(self, method, route, body=None, *, person="admin", key=None):
        headers = {"Authorization": f"Bearer {self._tokens[person]}"} | ({"Idempotency-Key": key} if key else {})
        while not self._stopped.is_set():
            try:
                response = self._http.request(method, route, json=body, headers=headers)
                if response.is_success or response.status_code == 409:
                    return response
                if response.status_code != 503:
                    self.surprises.append(f"{method} {route}: {response.status_code} {response.text[:200]}")
            except httpx2.TransportError:
                pass
            self._stopped.wait(0.2)
        raise _Stopped

    def _submit(self, pool, *call):
        self._tasks.append(pool.submit(self._noting_surprises, *call))

    def _noting_surprises(self, function, *arguments):
        try:
            function(*arguments)
        except _Stopped:
            pass
        except Exception as error:
            self.surprises.append(f"{function.__name__}: {error!r}")
