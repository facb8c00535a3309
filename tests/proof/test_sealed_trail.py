"""Every change to what was sealed is caught, and nothing that the product does itself raises an alarm."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from promises.fill import fill
from sqlalchemy import MetaData, delete, func, select, update

from orchestrator.beat import retention
from orchestrator.beat import seals as duty
from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.engine.commands import decisions, erasing, requests, runs, sealing
from orchestrator.engine.queries.audit import sealed_trail
from orchestrator.errors import AwaitsApproval, Conflict, InvalidRequest
from orchestrator.proof import entries, export_file, verification
from orchestrator.proof.verification import Tampered
from orchestrator.store import schema, tables
from orchestrator.store.database import Database
from orchestrator.store.monitoring import metrics
from support.engines import Bench, empty_database
from support.flows import gate, node, put, sequence, users
from support.proof import KEY, claims, seal, verify_trail, with_settings

DAY = 86_400
NEW_KEY = "another secret that is long enough to sign"
SEALED = [tables.events, tables.decision_log, tables.changes, tables.workflow_versions, tables.seals]
PAYMENT = sequence(gate(approvers=users("admin", "ann"), mode="all", allow_waive=True), put("pay", paid="{amount}"))


class Undo(Exception):
    pass


@pytest.fixture
def ann(bench):
    return bench.user("ann")


def paid(bench, ann, amount=1508):
    run = bench.start(PAYMENT, {"amount": amount})
    for voter in (bench.admin, ann):
        bench.now += 1
        bench.decide(run, by=voter, reason=f"Because of {amount}")
    return run


@pytest.fixture
def history(bench, ann):
    """Three seals, with a lapsed vote, a long comment and two versions. Returns the ended runs."""
    ended = [paid(bench, ann)]
    seal(bench)
    edited = bench.start(PAYMENT | {"description": "Second version"}, {"amount": 1})
    bench.decide(edited)
    decisions.comment(bench.engine, bench.admin, edited, "long " * 5_000)
    bench.decide(edited, by=ann, input={"amount": 2})
    seal(bench)
    ended.append(paid(bench, ann, 7))
    seal(bench)
    return ended


@contextmanager
def caught(bench, match=None):
    """Expects that what is done with the connection is found, and then undoes it."""
    with pytest.raises(Undo), bench.engine.database.transaction() as connection:
        yield connection
        with pytest.raises(Tampered, match=match):
            verification.verify(sealed_trail.items(connection), bench.engine.keyring.trusted)
        raise Undo


def all_rows(bench, table):
    with bench.engine.database.connect() as connection:
        return [row._asdict() for row in connection.execute(select(table).order_by(*table.primary_key))]


def this(table, row):
    return [column == row[column.name] for column in table.primary_key]


def last_seal(bench):
    return all_rows(bench, tables.seals)[-1]["token"]


def keep(monkeypatch, **ages):
    for name, age in ages.items():
        monkeypatch.setenv(f"ORCHESTRATOR_KEEP_{name.upper()}", age)


def remove_old(bench):
    return sum(iter(lambda: retention.remove_old(bench.engine), 0))


def altered(value, chance):
    if isinstance(value, int | float):
        return value + 1_000
    if not value:
        return "x"
    # Within a JSON text, a digit or letter of a value. Names of empty fields and spacing carry no meaning.
    index = chance.choice([i for i, char in enumerate(value) if char.isdigit()] or [0])
    return value[:index] + ("2" if value[index] == "1" else "1") + value[index + 1 :]


@pytest.mark.parametrize("table", SEALED, ids=str)
def test_changing_removing_adding_and_reordering_rows_is_caught(bench, history, table):
    chance, rows = random.Random(19), all_rows(bench, table)
    # Without a checkpoint, nothing shows that the last seal was ever there.
    victims = rows[:-1] if table is tables.seals else rows
    for column in table.columns:
        for row in chance.sample(victims, 2):
            with caught(bench) as connection:
                changed = {column.name: altered(row[column.name], chance)}
                connection.execute(update(table).where(*this(table, row)).values(changed))
    last_key = table.primary_key.columns.keys()[-1]
    for row in chance.sample(victims, min(4, len(victims))):
        with caught(bench, "removed|missing") as connection:
            connection.execute(delete(table).where(*this(table, row)))
        with caught(bench, "added|missing") as connection:
            connection.execute(table.insert().values(row | {last_key: altered(row[last_key], chance)}))
        other = chance.choice([each for each in rows if each != row])
        with caught(bench) as connection:
            for one, two in [(row, other), (other, row)]:
                content = {name: value for name, value in two.items() if name not in table.primary_key.columns}
                connection.execute(update(table).where(*this(table, one)).values(content))
    assert verify_trail(bench).seals == 3


def test_the_first_bad_place_is_named(bench, history):
    log = tables.decision_log
    with caught(bench, rf"^Decision 4 of run {history[0]} was changed \(seal 1\)") as connection:
        connection.execute(update(log).values(body=func.replace(log.c.body, '"amount":1508', '"amount":15')))
        connection.execute(delete(tables.events).where(tables.events.c.run_id == history[1]))


def test_a_vote_cannot_be_marked_as_lapsed_or_restored(bench, history):
    log = tables.decision_log
    for old, new in [("false", "true"), ("true", "false")]:
        with caught(bench, "Decision .* was changed") as connection:
            connection.execute(update(log).values(body=func.replace(log.c.body, f'"lapsed":{old}', f'"lapsed":{new}')))


def test_a_changed_policy_of_requests_is_caught(bench):
    requests.make(bench.engine, bench.admin, ApprovalRequest(prompt="Refund?"))
    seal(bench)
    verify_trail(bench)
    stored = tables.workflow_versions
    with caught(bench, "policy of requests") as connection:
        weaker = func.replace(stored.c.definition, '"human_only":true', '"human_only":false')
        connection.execute(update(stored).values(definition=weaker))


def test_erasing_or_retention_that_somebody_without_the_key_makes_up_is_caught(bench, history, monkeypatch):
    keyless = with_settings(bench)
    erasing.erase(bench.engine, bench.admin, history[1])
    [signed] = all_rows(bench, tables.removals)
    with caught(bench, f"of run {history[0]} was removed") as connection:
        connection.execute(delete(tables.events).where(tables.events.c.run_id == history[0]))
        connection.execute(tables.removals.insert().values(signed | {"removed_run": history[0]}))
    with caught(bench, "was emptied|was removed") as connection:
        connection.execute(delete(tables.removals))
    with caught(bench, "was changed") as connection:
        log = tables.decision_log
        refilled = func.replace(log.c.body, '"reason":null', '"reason":"Made up"')
        connection.execute(update(log).where(log.c.run_id == history[1]).values(body=refilled))

    bench.now += 2 * DAY
    keep(monkeypatch, runs="1d")
    remove_old(keyless)
    keep(monkeypatch, runs="30d")
    duty.sign_and_seal(bench.engine)
    with pytest.raises(Tampered, match="a process without the key says by retention"):
        verify_trail(bench)


def test_retention_cannot_be_made_to_remove_a_run_by_backdating_its_end(bench, history, monkeypatch):
    keep(monkeypatch, runs="1d")
    with bench.engine.database.transaction() as connection:
        connection.execute(update(tables.runs).where(tables.runs.c.id.in_(history)).values(finished_at=0))
        assert connection.scalar(select(func.count()).select_from(tables.removals)) == 0
    assert remove_old(bench) == 0
    with bench.engine.database.transaction() as connection:
        connection.execute(update(tables.events).values(at=0))
    assert remove_old(bench) == 2
    with pytest.raises(Tampered, match="was removed"):
        verify_trail(bench)


def test_a_trail_that_was_sealed_again_with_another_key_is_refused(bench, history):
    with bench.engine.database.transaction() as connection:
        connection.execute(delete(tables.seals))
    seal(with_settings(bench, signing_key=NEW_KEY))
    with pytest.raises(Tampered, match=r"Seal 1 is refused: .* not among the trusted keys"):
        verify_trail(bench)
    assert "not among the trusted keys" in sealed_trail.status(bench.engine, bench.admin).refusal


def test_only_a_checkpoint_shows_a_trail_that_was_cut_short_or_rolled_back(bench, history):
    checkpoint = last_seal(bench)
    assert verify_trail(bench, f"{checkpoint}\n").seals == 3
    with bench.engine.database.transaction() as connection:
        connection.execute(delete(tables.seals).where(tables.seals.c.number == 3))
        connection.execute(delete(tables.events).where(tables.events.c.run_id == history[1]))
    assert verify_trail(bench).seals == 2
    with pytest.raises(Tampered, match="cut short"):
        verify_trail(bench, checkpoint)
    seal(bench)
    with pytest.raises(Tampered, match="rolled back and sealed again"):
        verify_trail(bench, checkpoint)
    with pytest.raises(InvalidRequest, match="The checkpoint is refused"):
        verify_trail(bench, checkpoint[:-5])


class TestNoFalseAlarm:
    def test_with_two_beats_beside_live_runs(self, bench, ann, monkeypatch):
        monkeypatch.setattr(sealing, "ENTRIES_PER_SEAL", 3)
        with ThreadPoolExecutor(2) as beats:
            for _ in range(5):
                passes = [beats.submit(duty.sign_and_seal, bench.engine, 0) for _ in range(2)]
                paid(bench, ann)
                [each.result() for each in passes]
        seal(bench)
        assert verify_trail(bench).entries.total() == sum(len(all_rows(bench, table)) for table in SEALED[:-1])

    def test_with_a_commit_that_comes_after_later_ones_were_sealed(self, bench, ann, history):
        bench.now -= 3_600
        paid(bench, ann)
        bench.now += 3_600
        assert verify_trail(bench).late == 0
        assert seal(bench) == verify_trail(bench).late > 0

    def test_with_votes_that_lapse_after_they_were_sealed(self, bench, ann):
        edited, cancelled, waived = (bench.start(PAYMENT, {"amount": 1}) for _ in range(3))
        for run in (edited, cancelled, waived):
            bench.decide(run, by=ann)
        seal(bench)
        bench.decide(edited, input={"amount": 2})
        runs.cancel(bench.engine, bench.admin, cancelled)
        bench.decide(waived, "waive", input={"amount": 2}, reason="Urgent")
        assert sum('"lapsed":true' in row["body"] for row in all_rows(bench, tables.decision_log)) == 3
        assert verify_trail(bench).entries["decision"] == 3

    def test_with_erasing_before_and_after_sealing_and_twice(self, bench, ann, history):
        unsealed = paid(bench, ann)
        for run in (history[0], history[0], unsealed):
            erasing.erase(bench.engine, bench.admin, run)
            verify_trail(bench)
        seal(bench)
        assert verify_trail(bench).erased == len(bench.events(history[1])) + 4

    @pytest.mark.parametrize("beat_has_the_key", [True, False])
    def test_with_retention_and_erasing_of_families(self, bench, monkeypatch, beat_has_the_key):
        bench.save(sequence(gate(), name="Child"))
        roots = [bench.start(sequence(node("call", "workflow", workflow="child"))) for _ in range(2)]
        for row in all_rows(bench, tables.gates):
            bench.decide(row["run_id"])
        seal(bench)
        erasing.erase(bench.engine, bench.admin, roots[0])
        keep(monkeypatch, runs="1d", decisions="3d")
        for emptied in (tables.events, tables.decision_log):
            bench.now += 2 * DAY
            remove_old(bench if beat_has_the_key else with_settings(bench))
            duty.sign_and_seal(bench.engine, 0)
            covered = verify_trail(bench)
            assert all_rows(bench, emptied) == []
        assert covered.erased + covered.removed == covered.entries["event"] + covered.entries["decision"]
        assert covered.removed == covered.erased + 2

    def test_with_a_change_that_waits_for_a_second_person(self, bench):
        bench.user("officer", "security")
        with pytest.raises(AwaitsApproval):
            with_settings(bench, signing_key=KEY, change_approvers="role:security").save(PAYMENT)
        seal(bench)
        assert len(all_rows(bench, tables.workflow_versions)) == 1
        assert verify_trail(bench).entries["event"] > 0

    @pytest.mark.parametrize("how", ["erasing", "retention"])
    def test_with_files_signals_schedules_tasks_and_held_changes(self, bench, monkeypatch, how):
        fill(bench)
        bench.user("officer", "security")
        with pytest.raises(AwaitsApproval):
            with_settings(bench, signing_key=KEY, change_approvers="role:security").save(PAYMENT)
        seal(bench)
        bench.advance(3_600)
        roots = [row["id"] for row in all_rows(bench, tables.runs) if row["parent_id"] is None]
        for run in roots:
            with suppress(Conflict):
                runs.cancel(bench.engine, bench.admin, run)
        bench.advance(3_600)
        seal(bench)
        assert verify_trail(bench).entries["decision"] == len(all_rows(bench, tables.decision_log))
        if how == "erasing":
            for run in roots:
                erasing.erase(bench.engine, bench.admin, run)
        else:
            keep(monkeypatch, runs="1d", decisions="1d")
            bench.now += 2 * DAY
            remove_old(bench)
        seal(bench)
        covered = verify_trail(bench)
        assert covered.erased + covered.removed > len(roots)
        assert all_rows(bench, tables.gate_receipts) == []

    def test_with_a_restored_backup(self, bench, ann, history):
        checkpoint = last_seal(bench)
        backup = {table: all_rows(bench, table) for table in tables.metadata.sorted_tables}
        paid(bench, ann)
        seal(bench)
        with bench.engine.database.transaction() as connection:
            for table in backup:
                connection.execute(delete(table))
            for table, rows in backup.items():
                for row in reversed(rows):
                    connection.execute(table.insert(), row)
        paid(bench, ann)
        seal(bench)
        assert verify_trail(bench, checkpoint).seals == 4

    def test_with_a_rotated_key(self, bench, ann, history):
        erasing.erase(bench.engine, bench.admin, history[0])
        rotated = with_settings(bench, signing_key=NEW_KEY, retired_keys=bench.engine.keyring.kid)
        paid(rotated, ann)
        seal(rotated)
        assert verify_trail(rotated).seals == 4


def test_erasing_leaves_nothing_with_which_to_test_a_guess(bench, ann, history):
    salts = [row["salt"] for table in SEALED[:2] for row in all_rows(bench, table) if row["run_id"] == history[0]]
    assert len(set(salts)) == len(salts) and {len(salt) for salt in salts} == {32}
    erasing.erase(bench.engine, bench.admin, history[0])
    left = str([all_rows(bench, table) for table in tables.metadata.sorted_tables])
    assert not any(salt in left for salt in salts) and "Because of 1508" not in left


def test_the_digests_of_a_release_never_change():
    event = entries.Entry((1.5, "r", 1, "event"), "salt", (1.5, "run_started", None, '{"é":1}', None))
    body = '{"seq":2,"at":1.5,"actor":"ann","closed_gate":true,"signed":{"b":1.0,"a":2},"reason":null}'
    decision = entries.Entry((1.5, "r", 2, "decision"), "salt", (1.5, 1, "flow", "ann", None, "key", body))
    assert [*entries.fingerprint(event)[3:4], *entries.fingerprint(decision)[3:5]] == [
        "wq1KrpefO1MWknoU2buzujOux3rHuIxmCCtTWVF4h8s",
        "iqInZ1VOs9O6rBK4pf_8tjhpmGayG0IrcbrholqhQ9U",
        "n1CMOw-2nrNiimcinrt1uzmA4BwWH6erzW9dPp4JOoI",
    ]


def test_beat_seals_what_has_waited_and_the_metric_and_console_say_when_it_has_not(bench, ann, rest):
    def waited():
        with bench.engine.database.snapshot() as connection:
            return metrics.read(connection, bench.now).unsealed_seconds

    bench.now += 100
    assert duty.sign_and_seal(with_settings(bench).engine) == 0
    assert waited() == 100 and "orchestrator_unsealed_age_seconds 100.0" in rest().get("/metrics").text
    assert sealed_trail.status(bench.engine, bench.admin).overdue_since is not None
    assert duty.sign_and_seal(bench.engine) == 3
    status = sealed_trail.status(bench.engine, bench.admin)
    assert (waited(), status.overdue_since, status.last_sealed_at.timestamp()) == (0, None, bench.now)


def test_beat_goes_on_after_a_seal_that_ended_among_entries_of_one_moment(bench, ann, monkeypatch):
    monkeypatch.setattr(sealing, "ENTRIES_PER_SEAL", 1)
    monkeypatch.setattr(duty, "_LONGEST_PASS_SECONDS", 0)
    assert [duty.sign_and_seal(bench.engine, 0) for _ in range(3)] == [1, 1, 0]
    bench.now += 100
    assert sealed_trail.status(bench.engine, bench.admin).overdue_since is None


def test_what_the_release_stored_is_sealed_once_and_reported_as_late(database, tmp_path, monkeypatch):
    dump = Path(__file__).parents[1] / "promises/formats/0002.jsonl"
    facts, *rows = map(json.loads, dump.read_text().splitlines())
    with empty_database(database.pool.name, tmp_path) as url, closing(Database(url)) as old:
        schema.upgrade(old, "0002")
        with old.transaction() as connection:
            (released := MetaData()).reflect(connection)
            for table, row in rows:
                connection.execute(released.tables[table].insert(), row)
        schema.upgrade(old)
        monkeypatch.setattr(Bench, "user", lambda *_: sealed_trail.Caller.system("test"))
        monkeypatch.setattr(sealing, "ENTRIES_PER_SEAL", 20)
        bench = Bench(old, signing_key=KEY)
        bench.now = facts["now"] + 1
        stored = sum(table in {each.name for each in SEALED} for table, _ in rows)
        assert (seal(bench), seal(bench), verify_trail(bench).late) == (stored, 0, stored)
        assert all(row["salt"] for table in SEALED[:3] for row in all_rows(bench, table))

        # These write the release's decisions again, with the fields that were added since.
        runs.cancel(bench.engine, bench.admin, facts["runs"]["edit-held"])
        erasing.erase(bench.engine, bench.admin, facts["runs"]["rejected"])
        bench.decide(facts["runs"]["mid-quorum"], actor="second")
        assert verify_trail(bench).erased > 0
        [receipt] = claims(bench, facts["runs"]["mid-quorum"])
        assert (receipt["by"], len(receipt["votes"])) == ("people", 2)


class TestAnExport:
    @pytest.fixture
    def file(self, bench, history, tmp_path):
        erasing.erase(bench.engine, bench.admin, history[1])
        with bench.engine.database.snapshot() as connection, (tmp_path / "trail").open("w") as opened:
            export_file.write(sealed_trail.items(connection), opened)
        return tmp_path / "trail"

    def test_it_covers_what_the_database_does_and_shows_a_change_to_any_line(self, bench, file):
        def check(lines):
            file.write_text("".join(lines))
            return verification.verify(export_file.read(file), bench.engine.keyring.trusted)

        lines = file.read_text().splitlines(keepends=True)
        assert check(lines) == check(["\ufeff", *(line.replace("\n", "\r\n") for line in lines)]) == verify_trail(bench)
        for index, line in enumerate(lines):
            for others in ([], [line[: len(line) // 2] + "\n"], *([[line, line]] if "entry" in line[:9] else [])):
                with pytest.raises((Tampered, InvalidRequest)):
                    check([*lines[:index], *others, *lines[index + 1 :]])
        with pytest.raises(Tampered, match=r"Decision 4 of run .* was changed"):
            check(line.replace("1508", "15") if '"decision"]' in line[:90] else line for line in lines)

    @pytest.mark.parametrize(
        ("damage", "why"),
        [
            (lambda data: b"", "does not begin as"),
            (lambda data: data.decode().encode("utf-16"), "is not UTF-8"),
            (lambda data: data[: data.rindex(b"[")], "is cut short"),
            (lambda data: data + data, "goes on after its end"),
            (lambda data: data.replace(b'["entry",[[', b'["entry",[[1,', 1), "Line 3 of .* is damaged"),
        ],
    )
    def test_a_damaged_one_is_refused_with_the_reason(self, bench, file, damage, why):
        file.write_bytes(damage(file.read_bytes()))
        with pytest.raises(InvalidRequest, match=why):
            verification.verify(export_file.read(file), bench.engine.keyring.trusted)
