"""JSON and YAML text as one stream of tokens that know their line."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import yaml

from orchestrator_client import limits
from orchestrator_client.values import Json


class Unreadable(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


class Token(NamedTuple):
    kind: Literal["open", "close", "scalar", "alias"]
    line: int
    value: Json = None
    """A scalar's value, or the empty container that opens."""
    text: str = ""
    """A scalar's text, which is used if it is a key."""
    anchor: str | None = None
    plain: bool = False
    """True for a scalar with no quotes, and for a YAML container that is written in brackets."""


_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]\n]|[^\s,:{}\[\]"]++')
_KEYWORD_VALUES = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<integer>[-+]?[0-9]++)|(?P<based>0o[0-7]++|0x[0-9a-fA-F]++)"
    r"|(?P<float>[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?)"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)
_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", f"{_TAG}str", f"{_TAG}timestamp")
_TYPED_TAGS = {f"{_TAG}int": int, f"{_TAG}float": int | float, f"{_TAG}bool": bool, f"{_TAG}null": type(None)}
TOO_DEEP = f"nested deeper than the limit of {limits.NESTING} levels"
QUOTE_IT = 'YAML reads an unquoted { as an object, so put text that has a template in quotes, as in "{name}"'


def of_json(text: str) -> Iterator[Token]:
    """Raises JSONDecodeError at once if the text is not JSON."""
    # Too deep a document is reported later by the token reader, which knows the line.
    with suppress(RecursionError):
        json.loads(text, parse_int=str)
    return _json_tokens(text)


def json_fault(error: json.JSONDecodeError) -> Unreadable:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    cause = error.msg
    if before.endswith(",") and rest.startswith(("}", "]")):
        cause = "remove the comma before this closing bracket"
    elif rest.startswith(("//", "/*", "#")):
        cause = "JSON has no comments; remove this one, or write the file in YAML"
    elif rest.startswith("```"):
        cause = "remove the Markdown fence"
    return Unreadable(error.lineno, f"not valid JSON, at column {error.colno}: {cause}")


def _json_tokens(text: str) -> Iterator[Token]:
    line = 1
    for found in _JSON_TOKEN.finditer(text):
        word = found[0]
        if word == "\n":
            line += 1
        elif word in ("{", "["):
            yield Token("open", line, {} if word == "{" else [])
        elif word in ("}", "]"):
            yield Token("close", line)
        elif word[0] == '"':
            content = json.loads(word) if "\\" in word else word[1:-1]
            yield Token("scalar", line, content, content)
        else:
            yield Token("scalar", line, float(word) if word[-1] in "Ny" else plain_value(word), word)


def of_yaml(text: str) -> Iterator[Token]:
    """Parses with libyaml, which is much faster than a parser in Python, but reads scalars by YAML 1.2's rules."""
    line = 1
    try:
        for event in yaml.parse(text, yaml.CBaseLoader):
            if token := _token(event):
                line = token.line
                yield token
    except UnicodeDecodeError:
        raise Unreadable(
            line, "a tag here or just after has a broken % escape; quote text that begins with !"
        ) from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(text, error) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise Unreadable(line, "it holds a control character; remove that, and save the file as UTF-8") from None


def plain_value(text: str) -> Json:
    """What unquoted text means in YAML 1.2, where `no`, `12:30` and dates are text."""
    if text in _KEYWORD_VALUES:
        return _KEYWORD_VALUES[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text
    if number["integer"]:
        # Python cannot parse a very long integer, so return a stand-in that is refused later with a clear message.
        return int(text) if len(text) <= limits.INTEGER_DIGITS else 10**limits.INTEGER_DIGITS
    return int(text, 0) if number["based"] else float(text if number["float"] else text.replace(".", ""))


def _token(event: Any) -> Token | None:
    line = event.start_mark.line + 1
    if isinstance(event, yaml.ScalarEvent):
        plain = not event.style and event.tag is None
        value = plain_value(event.value) if plain else _tagged(event.value, event.tag, line)
        return Token("scalar", line, value, event.value, event.anchor, plain)
    if isinstance(event, yaml.CollectionStartEvent):
        if event.tag not in (None, "!", f"{_TAG}map", f"{_TAG}seq"):
            raise _unsupported_tag(event.tag, line)
        empty: Json = {} if isinstance(event, yaml.MappingStartEvent) else []
        return Token("open", line, empty, "", event.anchor, bool(event.flow_style))
    if isinstance(event, yaml.CollectionEndEvent):
        return Token("close", line)
    return Token("alias", line, anchor=event.anchor) if isinstance(event, yaml.AliasEvent) else None


def _tagged(text: str, tag: str | None, line: int) -> Json:
    if tag is None or tag in _TEXT_TAGS:
        return text
    if tag not in _TYPED_TAGS or not isinstance(value := plain_value(text), _TYPED_TAGS[tag]):
        raise _unsupported_tag(tag, line)
    return value


def _unsupported_tag(tag: str, line: int) -> Unreadable:
    shown = tag.replace(_TAG, "!!")[:80]
    return Unreadable(line, f"the tag {shown!r} gives no JSON value here; remove it, or quote text that begins with !")


def _syntax_fault(text: str, error: yaml.MarkedYAMLError) -> Unreadable:
    lines = text.split("\n")
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    if "nesting depth" in str(error.problem):
        return Unreadable(line, TOO_DEEP)
    cause = f"not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line + 1 != line:
        cause += f" {error.context} that begins on line {error.context_mark.line + 1}"
    written = lines[line - 1][:1000]
    if re.match(r" *\t", written):
        cause += "; indent with spaces, not tabs"
    elif written.startswith("```"):
        cause += "; remove the Markdown fence"
    elif any("\xa0" in each for each in lines[max(line - 2, 0) : line]):
        cause += "; replace the no-break spaces on this line or the one before with plain ones"
    elif re.search(r"\{\$?[\w.-]+\}", re.sub(r"\"[^\"]*\"|'[^']*'", "", written)):
        cause += f"; {QUOTE_IT}"
    elif "mapping values" in cause:
        cause += "; check the indentation, and quote text that holds a colon"
    return Unreadable(line, cause)
