import subprocess
import sys

import pytest

from orchestrator.definition.reading.files import read
from support.docs import ROOT, example
from support.surfaces.browser import chromium_program
from support.waiting import PATIENCE


def test_the_documented_form_has_the_fields_that_the_page_promises(admin, bench):
    text = example("purchase-form")
    run = bench.start(read(text.encode()).document, {"item": "a desk", "price": 320})
    inbox = admin.open()
    assert [inbox.form("Approve")[label] for label in ("Price", "Budget", "Needed by")] == ["320", "", ""]
    admin.press(inbox, "Approve", {"Budget": '"Sales"'})
    assert bench.run(run).state["approval_approve"]["input"] == {"price": 320, "budget": "Sales"}


@pytest.mark.slow
def test_the_picture_of_the_inbox_can_be_remade(tmp_path):
    chromium_program()
    argv = [sys.executable, ROOT / "docs/images/make_inbox.py", tmp_path / "inbox.png"]
    subprocess.run(argv, check=True, timeout=5 * PATIENCE)
    assert (tmp_path / "inbox.png").read_bytes().startswith(b"\x89PNG")
