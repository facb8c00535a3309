import json
import re
import shlex

import pytest
import typer
from typer.testing import CliRunner

from orchestrator.cli.commands import authoring
from orchestrator.definition.document import check
from orchestrator.definition.reading.files import read
from orchestrator_client import values
from orchestrator_client.language import expressions, templates
from support.docs import ROOT, all_blocks, example, examples

WORKFLOWS = {block.name: block.text for block in all_blocks() if re.search(r"^nodes:", block.text, re.MULTILINE)}


@pytest.mark.parametrize("name", WORKFLOWS)
def test_every_workflow_in_the_docs_is_valid(name):
    assert check(read(WORKFLOWS[name].encode()).document).workflow.nodes


@pytest.mark.parametrize(
    "session", examples("check-session", "explain-session"), ids=lambda session: session.split()[3]
)
def test_the_commands_print_what_the_page_shows(session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "expense.yaml").write_text(example("expense-workflow"))
    app = typer.Typer()
    for command in (authoring.check, authoring.explain):
        app.command()(command)
    typed, printed = session.split("\n", 1)
    assert CliRunner().invoke(app, shlex.split(typed)[3:]).output == printed


@pytest.mark.parametrize(
    ("heading", "evaluate"),
    [
        ("Templates", lambda text, state: templates.fill(text, templates.resolve(text, state))),
        ("Expressions", lambda text, state: expressions.parse(text).evaluate(state)),
    ],
)
def test_the_tables_of_examples(heading, evaluate):
    section = (ROOT / "docs/reference/workflows.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    state = json.loads(re.search(r"With the state\s`(.*?)`", section)[1])
    rows = re.findall(r"^\| `([^`]+)` \| `([^`]+)` \|", section, re.MULTILINE)
    assert len(rows) >= 4
    for text, result in rows:
        assert values.same(evaluate(text, state), json.loads(result)), text
