"""A bench with every feature switched on, and ways to look at all that it stores or shows."""

import io

import pytest
from sqlalchemy import select

from orchestrator.beat import retention, unused_files
from orchestrator.engine.commands import approved_changes, erasing, workflows
from orchestrator.engine.files import uploads
from orchestrator.engine.identity import delegations
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.filters import Filter
from orchestrator.engine.queries.runs import answers, run_queries
from orchestrator.errors import AwaitsApproval
from orchestrator.store import tables
from support import proof
from support.engines import Bench
from support.sample_files import pdf
from support.surfaces.pages import SIGNING_KEY

HOUR, DAY = 3600, 86_400
DATABASE = Caller.system("cli")


class Company(Bench):
    """It signs receipts, and an administrative change needs the approval of `olga`."""

    def __init__(self, database):
        super().__init__(database, signing_key=SIGNING_KEY, change_approvers="role:security")
        self.olga = self.user("olga", "security")
        self.ann, self.bob = self.user("ann", "finance"), self.user("bob", "staff")

    def save(self, document):
        return workflows.save(self.engine, DATABASE, document).id

    def advance(self, seconds):
        self.now += seconds
        approved_changes.settle_all(self.engine)
        unused_files.remove(self.engine)
        super().advance(0)

    def upload(self, text, by=None):
        return uploads.begin(self.engine, by or self.admin, f"{text}.pdf").read_from(io.BytesIO(pdf(text)))

    def delegate(self, absent, to, seconds=DAY):
        return delegations.add(self.engine, absent, to.user.name, ends_at=self.now + seconds).id

    def hold(self, command, *arguments, **options):
        """Returns the id of the request that the admin's command becomes."""
        with pytest.raises(AwaitsApproval) as held:
            command(self.engine, self.admin, *arguments, **options)
        return held.value.run_id

    def allow(self, request):
        """Returns the change's status."""
        self.decide(request, by=self.olga)
        return approved_changes.get(self.engine, self.admin, request).status

    def answer(self, run_id, by=None):
        return answers.answer(self.engine, by or self.admin, run_id)

    def run_ids(self, by=None, **options):
        """Oldest first."""
        return [
            each.id for each in reversed(run_queries.runs(self.engine, by or self.admin, limit=1000, **options).items)
        ]

    def roots(self, workflow_id=None):
        return self.run_ids(wanted=Filter(workflow_id=workflow_id, roots_only=True))

    def audit(self):
        return run_queries.audit(self.engine, self.admin, limit=1000).items

    def erase(self, run_id):
        return erasing.erase(self.engine, self.admin, run_id)

    def remove_older_than(self, age):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ORCHESTRATOR_KEEP_RUNS", age)
            while retention.remove_old(self.engine):
                pass

    def tables_with(self, text):
        with self.engine.database.connect() as connection:
            found = {table.name: connection.execute(select(table)).all() for table in tables.metadata.sorted_tables}
        return {name for name, rows in found.items() if any(text in str(cell) for row in rows for cell in row)}

    def seal_and_verify(self):
        """Raises if the trail does not verify."""
        proof.seal(self)
        return proof.verify_trail(self)
