"""Test a workflow in your own suite: the rules that a server applies, with no server, database or waiting.

sandbox = Sandbox("refund.yaml")
sandbox.add_user("lena", "team-lead")
payments = sandbox.stub("pay")
sandbox.start({"amount": 50})
assert sandbox.approve("lena").status == "success"
assert payments == [{"amount": 50}]
"""

from orchestrator.testing.sandbox import Sandbox

__all__ = ["Sandbox"]
