"""Wording that every kind of step shares when it fails."""


def after_work(cause: str) -> str:
    """The message of a step that fails over its output."""
    return (
        f"{cause.removesuffix('.')}. The step's work was done, and resuming would do it again; "
        "to go on without that, repair the run and mark the step as done."
    )
