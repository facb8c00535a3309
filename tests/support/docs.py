"""Reads the examples out of the manual, so that tests can run them.

Each fenced block has a name after its language, as in "python example=first-tool". A test asks for it by that name, so
the block can move to any page.
"""

import re
import textwrap
from functools import cache
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("clients/*/README.md"), *ROOT.glob("docs/**/*.md")])
FENCED = re.compile(r"^ *```(\w*)(?: example=([\w-]+))?\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    page: Path
    language: str
    name: str
    text: str


@cache
def all_blocks():
    return [
        Block(page, language, name, textwrap.dedent(text))
        for page in PAGES
        for language, name, text in FENCED.findall(page.read_text())
    ]


def example(name):
    (text,) = [block.text for block in all_blocks() if block.name == name]
    return text


def examples(*names):
    return [example(name) for name in names]
