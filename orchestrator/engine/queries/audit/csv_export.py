"""CSV that Excel opens correctly, and in which users' text cannot become a formula."""

import csv
import io
import re
from collections.abc import Iterable

from orchestrator_client import values
from orchestrator_client.values import Json

# Without it Excel reads the file in the system's code page.
BYTE_ORDER_MARK = "\ufeff"
# Excel's limit, in UTF-16 units. It spills a longer cell into the next rows.
CELL_UNITS = 32_767
CUT = " [cut to fit a cell; the JSON has it whole]"

# Where lists are separated by semicolons, Excel starts a cell at one, or at a line break, even inside our quotes.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[^\S\t\r\n]*+"*+[=+\-@＝＋－＠])|^(?=[\t\r\n])')


def lines(rows: Iterable[Iterable[Json]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Json) -> str:
    if value is None or value == {} or value == []:
        return ""
    text = _FORMULA.sub("'", values.as_text(value)[: CELL_UNITS + 1])
    if len(text) * 2 > CELL_UNITS and len(units := text.encode("utf-16-le")) > CELL_UNITS * 2:
        return units[: (CELL_UNITS - len(CUT)) * 2].decode("utf-16-le", errors="ignore") + CUT
    return text
