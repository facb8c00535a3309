"""Faults in the small languages inside a document: templates, expressions and schemas."""

from collections.abc import Iterator

from orchestrator.definition.checks.faults import Fault, Location, nearest, quoted
from orchestrator.definition.schemas import user_schemas
from orchestrator_client import files
from orchestrator_client.language import expressions, templates
from orchestrator_client.values import Json

_BUILT_IN = (templates.RUN_ID, templates.IDEMPOTENCY_KEY, templates.NOW, templates.REQUESTED_BY)


def of_template(
    location: Location, template: Json, *, no_secrets: str | None, built_in: tuple[str, ...] = _BUILT_IN
) -> Iterator[Fault]:
    """`no_secrets` is the reason why none can be used here, if there is one."""
    if isinstance(template, dict | list):
        for key, member in template.items() if isinstance(template, dict) else enumerate(template):
            yield from of_template((*location, key), member, no_secrets=no_secrets, built_in=built_in)
    elif isinstance(template, str) and "{$" in template:
        for path in dict.fromkeys(templates.paths(template)):
            shown = quoted(f"{{{path}}}")
            if path.startswith(templates.SECRET_PREFIX) and path.count(".") == 1:
                if no_secrets:
                    yield Fault(location, f"the secret {shown} cannot be used here: {no_secrets}")
            elif built_in and path.startswith(templates.GATE_PREFIX):
                if not templates.gate_field(path):
                    fields = ", ".join(templates.GATE_FIELDS)
                    yield Fault(location, f"the placeholder {shown} must be $gate.ID and then one of {fields}")
            elif path.startswith("$") and path not in built_in:
                known = [*built_in, *([] if no_secrets else [f"{templates.SECRET_PREFIX}NAME"])]
                remedy = nearest(path, known) or "; to keep it as text, double its braces"
                yield Fault(location, f"the placeholder {shown} is not known here{remedy}")


def of_expression(location: Location, text: str) -> Iterator[Fault]:
    try:
        expressions.parse(text)
    except ValueError as error:
        yield Fault(location, f"the expression `{expressions.excerpt(text)}` is refused: {error}")


def of_schema(location: Location, schema: Json) -> Iterator[Fault]:
    if schema is not None:
        yield from (Fault(location, f"not a usable JSON Schema: {cause}") for cause in user_schemas.faults(schema))


def of_stored_value(location: Location, value: Json) -> Iterator[Fault]:
    """For a value that the document gives to each new run."""
    if file := next(filter(files.is_file, files.mentioned(value)), None):
        cause = f"a workflow cannot keep the file {quoted(file['name'])}, which goes once no run holds it"
        yield Fault(location, f"{cause}; have a step fetch it, or give it in each run's input")
