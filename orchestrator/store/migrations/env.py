"""Alembic runs this. `schema.upgrade` hands it a connection that is already in a transaction."""

from alembic import context

from orchestrator.store.tables import metadata

progress = context.config.attributes["progress"]
context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,
    progress=progress,
    on_version_apply=lambda **_: progress.begin_next_step(),
)
progress.begin_next_step()
context.run_migrations()
