"""The manual hangs together: its links lead somewhere, and a test asks for each of its examples."""

import ast
import re
from collections import Counter

import pytest

from support.docs import PAGES, ROOT, all_blocks

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def asked_for(source):
    """The names that a test file gives to `example` or `examples`."""
    calls = [each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.Call)]
    asking = [call for call in calls if ast.unparse(call.func).removeprefix("docs.") in ("example", "examples")]
    return {argument.value for call in asking for argument in call.args if isinstance(argument, ast.Constant)}


@each_page
def test_every_link_leads_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchors(target).count(anchor) == 1, f"{target}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert set(ROOT.glob("docs/**/*.md")) - {target for target, _ in links(ROOT / "README.md")} == set()


def test_every_page_that_another_file_names_exists():
    sources = ("orchestrator", "workers", "beat", "clients/python", "benchmarks", "tests")
    files = [*PAGES, ROOT / "docker-compose.yml", *(file for each in sources for file in (ROOT / each).rglob("*.py"))]
    named = {path for file in files for path in re.findall(r"docs/[a-z/-]+\.md", file.read_text())}
    assert {path for path in named if not (ROOT / path).exists()} == set()


@each_page
def test_no_code_block_escapes_the_reader(page):
    fences = re.findall(r"^[ >]*(?:```|~~~)", page.read_text(), re.MULTILINE)
    assert len(fences) == 2 * sum(block.page == page for block in all_blocks())
    assert not re.search(r"\n\n(    |\t)", prose(page)), "An indented block has no name"


def test_a_test_asks_for_every_example_by_a_name_of_its_own():
    names = Counter(block.name for block in all_blocks() if block.language != "mermaid")
    assert [name for name, count in names.items() if count > 1 or not name] == []
    sources = [file.read_text() for file in ROOT.glob("tests/**/test_*.py")]
    readers = [source for source in sources if re.search(r"^from support(\.docs import| import .*docs)", source, re.M)]
    assert names.keys() == set().union(*map(asked_for, readers))
