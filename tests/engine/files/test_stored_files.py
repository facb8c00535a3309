"""Uploading and downloading, who may put a file in a run, and when a file goes."""

import hashlib
import io
import json
import pickle
import zipfile
from contextlib import contextmanager
from dataclasses import asdict

import pytest
from sqlalchemy import event, func, select

from orchestrator import Context, tool
from orchestrator.beat import retention, unused_files
from orchestrator.broker.envelopes import Envelope
from orchestrator.core.lifecycle import Repair
from orchestrator.engine.commands import erasing, runs, signals
from orchestrator.engine.commands.triggers import TriggerHandler
from orchestrator.engine.files import downloads, uploads
from orchestrator.errors import InvalidRequest, NotFound
from orchestrator.store import tables
from orchestrator.store.files.contents import CHUNK_BYTES
from orchestrator_client import limits
from support import families, flows

PDF = b"%PDF-1.4 an invoice"
DAY = 86_400
WAITS = flows.sequence(flows.gate())


@tool
def zip_up(file: dict, ctx: Context):
    packed = io.BytesIO()
    with ctx.open_file(file) as source, zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(file["name"], source.read())
    saved = ctx.save_file("packed.zip", packed.getvalue())
    with zipfile.ZipFile(ctx.open_file(saved)) as archive:
        assert archive.testzip() is None
    return saved


@tool
def save_and_drop(ctx: Context):
    ctx.save_file("draft.txt", "Never returned")
    return asdict(pickle.loads(pickle.dumps(ctx)))


@tool
def piece_together(parts: list, ctx: Context, read: bool = False):
    file = dict(zip(["$file", "name", "size", "sha256"], parts, strict=True))
    return ctx.open_file(file).read().decode() if read else {"found": file}


def upload(bench, data=PDF, name="invoice.pdf", by=None):
    return uploads.begin(bench.engine, by or bench.admin, name).read_from(io.BytesIO(data))


def read(bench, run_id, file, by=None):
    found = downloads.find(bench.engine, by or bench.admin, run_id, file["$file"])
    return b"".join(downloads.chunks(bench.engine, found))


def stored(bench):
    """The number of files and of chunks."""
    with bench.engine.database.connect() as connection:
        return [connection.scalar(select(func.count()).select_from(t)) for t in (tables.files, tables.file_chunks)]


def erase(bench, run_id):
    if not bench.run(run_id).finished_at:
        runs.cancel(bench.engine, bench.admin, run_id)
    erasing.erase(bench.engine, bench.admin, run_id)


def hidden_file(bench):
    """One that only a run which operators cannot see holds."""
    file = upload(bench)
    bench.start(WAITS | {"name": "Payroll", "visible_to": ["hr"]}, {"invoice": file})
    return file


@contextmanager
def statements(bench):
    seen = []

    def note(_connection, _cursor, statement, *_):
        seen.append(statement)

    event.listen(bench.engine.database.pool, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        event.remove(bench.engine.database.pool, "before_cursor_execute", note)


@pytest.mark.parametrize("size", [0, CHUNK_BYTES, 2 * CHUNK_BYTES + 1])
def test_a_file_comes_back_as_it_was_sent(bench, rest, size):
    data, api = (bytes(range(251)) * 5_000)[:size], rest()
    answer = api.post("/api/files", params={"name": "C:\\scans\\Größe 1.bin"}, content=data)
    file = answer.json()
    assert answer.status_code == 201
    assert file == {
        "$file": file["$file"],
        "name": "Größe 1.bin",
        "size": size,
        "sha256": hashlib.sha256(data).hexdigest(),
    }
    served = api.get(f"/api/runs/{bench.start(WAITS, {'deep': [{'scan': file}]})}/files/{file['$file']}")
    assert served.content == data
    assert served.headers["content-disposition"] == "attachment; filename*=UTF-8''Gr%C3%B6%C3%9Fe%201.bin"


def test_the_bytes_and_not_the_name_say_whether_a_browser_shows_a_file(bench, rest):
    kinds = {
        "a.html": (PDF, "inline", "application/pdf"),
        "b.svg": (b"\x89PNG\r\n\x1a\n<script>", "inline", "image/png"),
        "c.pdf": (b"<html><script>alert(1)</script>%PDF-", "attachment", "application/octet-stream"),
        "d.png": (b'<svg xmlns="http://www.w3.org/2000/svg"/>', "attachment", "application/octet-stream"),
    }
    files = {name: upload(bench, data, name) for name, (data, *_) in kinds.items()}
    run_id, api = bench.start(WAITS, files), rest()
    for name, (_, disposition, media_type) in kinds.items():
        headers = api.get(f"/api/runs/{run_id}/files/{files[name]['$file']}").headers
        assert (headers["content-disposition"].partition(";")[0], headers["content-type"]) == (disposition, media_type)
        assert headers["x-content-type-options"] == "nosniff"
        assert headers["content-security-policy"].startswith("default-src 'none'")


def test_an_upload_that_is_refused_leaves_nothing(bench, rest, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 2 * CHUNK_BYTES)
    api, large = rest(), bytes(2 * CHUNK_BYTES + 1)
    assert api.post("/api/files?name=a", content=bytes(2 * CHUNK_BYTES)).status_code == 201
    assert api.post("/api/files?name=a", content=large).status_code == 413
    assert api.post("/api/files?name=a", content=iter([large])).json()["error"]["code"] == "too_large"
    for name in ["", " ", "a/", "..", "a\r\nb", "a\0", "x" * 256]:
        assert api.post("/api/files", params={"name": name}, content=PDF).status_code == 422
    assert "--data-binary" in api.post("/api/files?name=a", files={"file": PDF}).json()["error"]["message"]
    assert stored(bench) == [1, 2]


def test_a_repeated_upload_gives_the_same_file_only_for_the_same_user_and_bytes(bench, rest):
    bench.user("olga", "operator")

    def send(name, data):
        return rest(name).post("/api/files?name=a", content=data, headers={"Idempotency-Key": "k"}).json()

    first = send("admin", PDF)
    assert send("admin", PDF) == first
    assert first["$file"] not in (send("admin", b"other")["$file"], send("olga", PDF)["$file"])
    assert stored(bench) == [3, 3]


def test_a_user_with_no_role_may_upload_only_while_a_gate_asks_them(bench, rest):
    ann = bench.user("ann")
    assert rest("ann").post("/api/files?name=a", content=PDF).status_code == 403
    run_id = bench.start(flows.sequence(flows.gate(approvers=flows.users("ann", "admin"), min_approvals=2)))
    file = rest("ann").post("/api/files?name=a", content=PDF).json()
    bench.decide(run_id, by=ann, input={"proof": file})
    assert read(bench, run_id, file) == PDF  # While the vote is only held, and not in the state.


@pytest.mark.parametrize(
    "change", [{"name": "other.pdf"}, {"size": 19.0}, {"sha256": "0" * 64}, {"x": 1}, {"$file": []}]
)
def test_an_altered_object_is_refused(bench, change):
    with pytest.raises(InvalidRequest, match="exactly as it was issued"):
        bench.start(WAITS, {"invoice": upload(bench) | change})


def test_nobody_puts_in_a_run_a_file_that_they_cannot_see(bench, rest):
    olga = bench.user("olga", "operator", "approver", "adapter")
    open_run, api = bench.start(WAITS), rest("olga")
    for file in (hidden_file(bench), upload(bench)):
        for route, body in {
            "/api/workflows/flow/runs": {"input": {"a": [file]}},
            "/api/requests": {"prompt": "Go?", "values": {"a": file}},
            f"/api/runs/{open_run}/approve": {"approved": False, "input": {"a": file}},
            "/api/signals": {"name": "paid", "key": "1", "data": file},
        }.items():
            assert "not one that can be used here" in api.post(route, json=body).text, route
        form = {"type": "object", "properties": {"a": {"default": file}}}
        assert "not one that can be used" in api.post("/api/requests", json={"prompt": "Go?", "form": form}).text
        with pytest.raises(InvalidRequest, match="not one that can be used"):
            bench.decide(open_run, by=olga, subject={"type": "scan", "of": file})
        with pytest.raises(NotFound):
            read(bench, open_run, file, olga)


def test_a_file_that_one_can_see_may_be_used_again(bench, rest):
    olga, file = bench.user("olga", "operator"), upload(bench)
    bench.start(WAITS, {"invoice": file})
    assert read(bench, bench.start("flow", {"again": file}, by=olga), file, olga) == PDF
    blind = rest("olga", ["run"]).post("/api/workflows/flow/runs", json={"input": {"again": file}})
    assert blind.status_code == 422


def test_a_repair_may_bring_a_file_but_not_a_forged_one(bench):
    run_id, file = bench.start(flows.sequence(flows.put("copy", copy="{invoice}"))), upload(bench)
    with pytest.raises(InvalidRequest):
        runs.repair(bench.engine, bench.admin, run_id, Repair("Missing", {"invoice": file | {"size": 1}}))
    runs.repair(bench.engine, bench.admin, run_id, Repair("Missing", {"invoice": file}))
    bench.work()
    assert (bench.run(run_id).status, read(bench, run_id, file)) == ("success", PDF)


def test_a_file_lasts_as_long_as_the_signal_that_carries_it(bench):
    bank = bench.user("bank", "adapter", "operator")
    file = upload(bench, by=bank)
    signals.send(bench.engine, bank, "paid", "1", {"slip": file})
    bench.advance(3 * DAY)
    assert unused_files.remove(bench.engine) == 0
    run_id = bench.start(flows.sequence(flows.node("wait", "signal", name="paid", key="1")))
    assert (bench.run(run_id).status, read(bench, run_id, file)) == ("success", PDF)


def test_a_tool_in_a_child_opens_its_item_and_what_it_saves_reaches_the_parent(bench):
    large, small = upload(bench, bytes(range(256)) * 5_000, "large.bin"), upload(bench)
    child = families.inline(flows.tool("zip", "zip_up", {"file": "{item}"}))
    run_id = bench.start(flows.sequence(families.each(child, keep=["zip"])), {"things": [large, small]})
    packed = [each["output"]["zip"] for each in bench.run(run_id).state["each"]]
    assert zipfile.ZipFile(io.BytesIO(read(bench, run_id, packed[1]))).read("invoice.pdf") == PDF
    assert read(bench, families.children(bench, run_id)[1], small) == PDF
    erase(bench, run_id)
    assert stored(bench) == [0, 0]


@pytest.mark.parametrize("read_it", [False, True])
def test_a_step_cannot_reach_a_file_that_its_starter_cannot_see(bench, read_it):
    file, olga = hidden_file(bench), bench.user("olga", "operator")
    document = flows.sequence(flows.tool("find", "piece_together", {"parts": "{parts}", "read": read_it}))
    run = bench.run(bench.start(document, {"parts": list(file.values())}, by=olga))
    assert run.status == "failed"
    assert ("does not hold the file" if read_it else "not one that can be used here") in run.error
    with pytest.raises(NotFound):
        read(bench, run.id, file)


def test_a_template_cannot_piece_a_file_together_for_a_child(bench):
    file = hidden_file(bench)
    forged = {"a": file | {"$file": "{id}"}}
    document = flows.sequence(families.call(families.inline(flows.gate()), input=forged))
    run_id = bench.start(document, {"id": file["$file"]})
    assert "pass it on whole" in bench.run(run_id).error
    assert families.children(bench, run_id) == []


def test_a_trigger_may_carry_a_file_and_an_altered_one_is_a_dead_letter(bench, rest):
    file, api = upload(bench), rest()
    bench.save(WAITS)
    for each in (file, file | {"size": 1}):
        TriggerHandler(bench.engine).accept(
            Envelope(json.dumps({"workflow": "flow", "input": {"invoice": each}}).encode())
        )
    [run] = api.get("/api/runs").json()["items"]
    assert read(bench, run["id"], file) == PDF
    assert "exactly as it was issued" in api.get("/api/dead-letters").text


def test_a_tool_may_return_what_it_uploaded_with_a_key_of_its_own(bench):
    file, olga = upload(bench, by=bench.user("robot", "operator")), bench.user("olga", "operator")
    document = flows.sequence(flows.tool("find", "piece_together", {"parts": "{parts}"}))
    assert read(bench, bench.start(document, {"parts": list(file.values())}, by=olga), file) == PDF


def test_another_use_of_the_key_in_an_output_is_ordinary_data(bench):
    run = bench.run(bench.start(flows.sequence(flows.put("a", ref={"$file": "notes.txt"}))))
    assert run.state == {"ref": {"$file": "notes.txt"}}


def test_a_file_goes_with_the_last_run_that_holds_it(bench, monkeypatch):
    file = upload(bench)
    first, last = (bench.start(WAITS, {"invoice": file}) for _ in range(2))
    erase(bench, first)
    bench.advance(2 * DAY)
    unused_files.remove(bench.engine)
    assert read(bench, last, file) == PDF
    bench.decide(last)
    bench.advance(2 * DAY)
    monkeypatch.setenv("ORCHESTRATOR_KEEP_RUNS", "1d")
    retention.remove_old(bench.engine)
    assert stored(bench) == [0, 0]
    with pytest.raises(InvalidRequest):
        bench.start(WAITS, {"invoice": file})


def test_unused_and_unfinished_files_go_after_a_day(bench):
    upload(bench)
    uploads.begin(bench.engine, bench.admin, "abandoned").write(bytes(CHUNK_BYTES))
    run = bench.run(bench.start(flows.sequence(flows.tool("save", "save_and_drop"))))
    assert run.state.keys() == {"run_id", "node_id", "attempt", "idempotency_key"}
    bench.advance(DAY - 1)
    assert (unused_files.remove(bench.engine), stored(bench)) == (0, [3, 3])
    bench.advance(1)
    assert (unused_files.remove(bench.engine), stored(bench)) == (3, [0, 0])


def test_a_run_without_files_never_touches_their_tables(bench):
    document = flows.sequence(flows.put("a", note='"$file"'), flows.gate(), flows.put("b"))
    with statements(bench) as seen:
        bench.decide(bench.start(document, {"amount": 5}), input={"comment": "Fine"})
    assert seen
    assert [each for each in seen if "files" in each] == []
    with statements(bench) as seen:
        bench.start(document, {"invoice": upload(bench)})
    assert any("run_files" in each for each in seen)
