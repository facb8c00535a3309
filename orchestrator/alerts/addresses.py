"""Email addresses, as people type them."""

import email.errors
import email.policy
from email.headerregistry import Address

_LONGEST_LIST = 5_000
# `ann@bücher.example` and `"J. Doe" <…>` without its quotes break the standard, but are unambiguous.
_HARMLESS = (email.errors.NonASCIILocalPartDefect, email.errors.ObsoleteHeaderDefect)


def parse(text: str) -> list[str]:
    """Each address in `ann@example.com, Bob <bob@example.com>`. Raises ValueError unless all are valid."""
    fault = ValueError(f"{text[:100]!r} is not an email address, or several with commas between them")
    text = text.strip()
    if len(text) > _LONGEST_LIST or not text.isprintable():
        raise fault
    try:
        header = email.policy.default.header_factory("To", text)
    # On some malformed input the parser fails with errors of its own, such as IndexError.
    except Exception:
        raise fault from None
    found: tuple[Address, ...] = header.addresses
    valid = all(isinstance(defect, _HARMLESS) for defect in header.defects)
    if not (found and valid and all(each.username and each.domain and str(each).isprintable() for each in found)):
        raise fault
    return [str(each) for each in found]
