"""Remakes inbox.png from 60 made-up requests. It needs the `dev` extra, and `chromium` on the PATH.

python docs/images/make_inbox.py [OUTPUT]
"""

import random
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from support import flows  # noqa: E402
from support.servers.processes import Dev  # noqa: E402
from support.surfaces.browser import act_as, chromium, tab  # noqa: E402

VENDORS = ["Northwind Freight", "Contoso Cloud", "Fabrikam Print", "Tailspin Travel", "Litware", "Adatum Legal"]
EXPENSES = ["Train to Hamburg", "Conference ticket", "Team lunch", "Monitor arm", "Hotel, two nights", "Airport taxi"]
AMOUNT = {"key": "amount", "as": "money", "currency": "{currency}"}
PATCH = """\
--- a/billing/limits.yaml
+++ b/billing/limits.yaml
@@ -12,4 +12,5 @@ refunds:
   currency: EUR
-  daily_limit: 5000
+  daily_limit: 20000
+  notify: finance
   review_above: 250
   weekend: false
"""


def workflow(name, title, **gate):
    gate = {"approvers": flows.roles("finance"), **gate} if "stages" not in gate else gate
    return flows.sequence(flows.gate(**gate), name=name) | {"title": title}


INVOICE = workflow(
    "Invoice",
    "{number} from {vendor}",
    prompt="Pay {vendor}?",
    show=[
        AMOUNT,
        {"key": "order", "label": "Purchase order", "as": "link"},
        "lines",
        {"key": "note", "as": "markdown"},
    ],
    stages=[
        {"name": "Team lead", "approvers": flows.users("lead")},
        {"name": "Finance", "approvers": flows.roles("finance")},
        {"name": "Director", "approvers": flows.users("director"), "when": "amount > 10000"},
    ],
    deadline_seconds="{due}",
    on_timeout="auto_reject",
)
EXPENSE = workflow(
    "Expense", "{what}", prompt="Reimburse this expense?", show=[AMOUNT, "what"], deadline_seconds="{due}"
)
CHANGE = workflow(
    "Billing change",
    "Raise the daily refund limit",
    prompt="Apply this change to production?",
    show=[{"key": "patch", "as": "diff"}],
    allow_bulk=False,
    deadline_seconds="{due}",
)


def fill_inbox(dev):
    """Sixty requests wait for the user `finance`."""
    chance, lead = random.Random(1), dev.add_user("lead", "approver")
    desks = [dev.add_user(name, "operator") for name in ("purchasing", "sales", "platform")]
    dev.add_user("finance", "finance"), dev.add_user("treasury", "finance"), dev.add_user("director", "approver")
    invoice, expense, change = (dev.call("POST", "/api/workflows", each)["id"] for each in (INVOICE, EXPENSE, CHANGE))
    for number in range(60):
        shared = {"currency": chance.choice(["EUR"] * 4 + ["USD"]) if number else "EUR", "due": 10_000 + 5_000 * number}
        if number == 4:
            dev.call("POST", f"/api/workflows/{change}/runs", {"input": shared | {"patch": PATCH}}, desks[2])
        elif number % 3 == 2:
            given = {"what": EXPENSES[number // 3 % 6], "amount": chance.randrange(900, 48_000) / 100}
            dev.call("POST", f"/api/workflows/{expense}/runs", {"input": shared | given}, chance.choice(desks))
        else:
            given = invoice_input(number, chance.randrange(1, 20) if number else 24)
            run = dev.call("POST", f"/api/workflows/{invoice}/runs", {"input": shared | given}, desks[0])
            dev.call("POST", f"/api/runs/{run['id']}/approve", {"approved": True, "reason": "It all arrived."}, lead)


def invoice_input(number, pallets):
    lines = [
        {"item": "Pallets, Rotterdam to Lyon", "quantity": pallets, "total": pallets * 485},
        {"item": "Customs handling", "quantity": 1, "total": 840.5},
    ]
    return {
        "number": f"INV-{4711 + 7 * number}",
        "vendor": VENDORS[(number - number // 3) % len(VENDORS)],
        "amount": sum(line["total"] for line in lines),
        "order": f"https://erp.example.com/orders/{2081 + number}",
        "lines": lines,
        "note": "Matches the order. **2% discount** if it is paid this week.",
    }


def main(output):
    with tempfile.TemporaryDirectory() as directory, Dev(directory) as dev, chromium() as browser:
        fill_inbox(dev)
        with tab(browser, dev.url, viewport={"width": 1280, "height": 840}, device_scale_factor=1.5) as page:
            act_as(page, "finance")
            for row in (2, 3, 5):
                page.locator("[name=pick]").nth(row).check()
            page.mouse.move(0, 0)
            page.screenshot(path=output)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else HERE / "inbox.png")
