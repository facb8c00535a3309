"""Reading users' names as people type them: in any letter case or Unicode form, and several to a line."""

import hashlib
import re
import unicodedata

# A few characters expand to many when normalised, and the result has to fit a database index.
_LONGEST_FOLDED = 600
# A display name in double quotes may hold a separator, as in `"Lee, Ann" <ann@example.com>`.
_PART = re.compile(r'(?:"[^"\n]*"(?=\s*<)|[^,;\r\n，；、])+')
_IN_ANGLE_BRACKETS = re.compile(r"[^<>]*<\s*([^<>@\s]+@[^<>@\s]+)\s*>\s*")


def folded(name: str) -> str:
    """The same for names that differ only by letter case, Unicode normal form or surrounding space."""
    if name.isascii():
        return name.strip().lower()
    plain = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).casefold()).strip()
    return plain if len(plain) <= _LONGEST_FOLDED else hashlib.sha256(plain.encode()).hexdigest()


def parts(text: str) -> list[str]:
    """What commas, semicolons and line breaks separate. Empty parts are left out."""
    return [part.strip() for part in _PART.findall(text) if part.strip()]


def address(text: str) -> str:
    """The address in `Ann Lee <ann@example.com>`, or else the text itself."""
    found = _IN_ANGLE_BRACKETS.fullmatch(text)
    return found[1] if found else text
