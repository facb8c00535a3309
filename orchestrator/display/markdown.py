"""Markdown that a stranger may have written: it has no raw HTML, loads no image, and shows where each link leads."""

import re
from collections import Counter
from collections.abc import Iterator
from html import escape, unescape

from markdown_it import MarkdownIt
from markdown_it.token import Token

from orchestrator.display.hidden_characters import reveal


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))

    def normalizeLinkText(self, link: str) -> str:
        """Left encoded, so that a look-alike host is seen for what it is."""
        return self.normalizeLink(link)


_WORD = re.compile(r"[^\W_]+")
_PARSER = _Markdown("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])


def as_html(text: str) -> str:
    tokens = _PARSER.parse(text)
    for token in tokens:
        token.attrs.pop("style", None)  # A table's alignment, which the pages' policy would refuse.
        if token.type in ("heading_open", "heading_close"):
            # A value's headings would pass for the page's own.
            token.tag, token.attrs = "p", {"class": "heading"} if token.nesting == 1 else {}
        token.children = token.children and list(_with_addresses(token.children))
    return reveal(_PARSER.renderer.render(tokens, _PARSER.options, {}))


def loses_text(text: str) -> bool:
    """Whether formatting hides any word, as it does a link's title, an unused reference or a table's surplus cell."""
    shown = unescape(re.sub("<[^>]*>", " ", as_html(text)))
    # A list's numbers are drawn by the browser.
    written = re.sub(r"(?m)^\s{0,40}\d{1,9}[.)] ", "", text)
    return bool(Counter(_WORD.findall(written)) - Counter(_WORD.findall(shown)))


def _with_addresses(tokens: list[Token]) -> Iterator[Token]:
    address = ""
    for token in tokens:
        if token.type == "image":
            yield Token("text", "", 0, content=f"[Image not loaded: {token.content}]")
            yield _address(str(token.attrs["src"]))
            continue
        if token.type == "link_open":
            address = "" if token.markup == "autolink" else str(token.attrs["href"])
            token.attrs = {"href": token.attrs["href"], "rel": "noopener noreferrer", "target": "_blank"}
        yield token
        if token.type == "link_close" and address:
            yield _address(address)


def _address(url: str) -> Token:
    return Token("html_inline", "", 0, content=f' <span class="address">({escape(url)})</span>')
