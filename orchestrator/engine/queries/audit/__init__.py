"""Reading decision records, receipts and the sealed trail."""
