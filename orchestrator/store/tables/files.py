"""Files, their bytes, and the runs that hold them."""

from sqlalchemy import Column, Double, Index, Integer, LargeBinary, Table, Text

from orchestrator.store.tables.columns import Id, key, metadata, partial_index, required

files = Table(
    "files",
    metadata,
    key("id"),
    required("name"),
    required("size", Integer),
    Column("sha256", Text),  # Null until the last byte is stored.
    required("media_type"),
    Column("uploaded_by", Id),  # Null if a tool saved it.
    Column("retry_key", Id),  # A digest of the uploader, their idempotency key, the name and the bytes.
    Column("expires_at", Double),  # Null once the file has been in a run's values.
    partial_index("files_by_expiry", "expires_at", where="expires_at IS NOT NULL"),
    partial_index("files_by_retry_key", "retry_key", where="retry_key IS NOT NULL", unique=True),
)

file_chunks = Table("file_chunks", metadata, key("file_id"), key("number", Integer), required("data", LargeBinary))

run_files = Table("run_files", metadata, key("run_id"), key("file_id"), Index("run_files_by_file", "file_id", "run_id"))
