"""Test workflows and gated functions in your own suite, with no server, database or waiting.

sandbox = Sandbox("refund.yaml")
sandbox.add_user("lena", "team-lead")
payments = sandbox.stub("pay")
sandbox.start({"amount": 50})
assert sandbox.approve("lena").status == "success"
assert payments == [{"amount": 50}]
"""

from orchestrator.testing.reviewer import Reviewer
from orchestrator.testing.sandbox import Sandbox

__all__ = ["Reviewer", "Sandbox"]
