"""The audit trail, the decision log, receipts and seals."""
