"""Characters that are drawn as nothing, or that reorder their neighbours, and so make one value read as another."""

import re

_HIDDEN = (
    "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180e\u200b\u200e\u200f"
    "\u2028-\u202e\u2060-\u206f\u3164\ufeff\uffa0\ufff9-\ufffb\U0001d173-\U0001d17a\U000e0000-\U000e007f"
)
# Emoji, Persian and Indic text need joiners and variation selectors. After Latin, Greek or Cyrillic they only hide.
_JOINING = "\u200c\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef"
_NEEDS_NO_JOINER = f"\x00-\u052f{_JOINING}"
# A heart and a joiner in an emoji, and a digit drawn as a key.
_PART_OF_AN_EMOJI = "(?<=[^\x00-\x7f]\ufe0f)\u200d|\ufe0f\u20e3|(?<=[©®])\ufe0f"
DECEPTIVE = re.compile(f"[{_HIDDEN}]|(?!{_PART_OF_AN_EMOJI})(?<![^{_NEEDS_NO_JOINER}])[{_JOINING}]")


def reveal(text: str) -> str:
    """Writes each as its code point, such as ⟨U+202E⟩."""
    return DECEPTIVE.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", text)
