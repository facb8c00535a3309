"""A JSON Schema as a graph: its subschemas, and where its references lead."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from referencing import Registry, Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from orchestrator.definition.checks.faults import path_of, quoted
from orchestrator.patches import jsonschema_limits
from orchestrator_client import limits
from orchestrator_client.values import Json, JsonObject

_MOST_FAULTS = 10
_SAME_VALUE_KEYWORDS = ("allOf", "anyOf", "oneOf", "if", "then", "else", "dependentSchemas", "dependencies")


class Subschemas:
    """Subschemas are told apart by `id()`."""

    def __init__(self, schema: Json) -> None:
        self.root = schema
        self.faults: list[str] = []
        self._found: dict[int, JsonObject] = {}
        self._reference_targets: dict[int, list[JsonObject]] = {}
        self._dialect = jsonschema_limits.dialect_of(schema)
        if self._dialect.__name__ == "Draft3Validator":
            self.faults.append("draft 3 is not supported; use draft 4 or later")
        elif self._is_valid(schema):
            self._walk(specification_with(self._dialect.ID_OF(self._dialect.META_SCHEMA)))
            self._check_patterns()
            self._check_cycles()

    def on_same_value(
        self, schema: JsonObject, keywords: tuple[str, ...] = _SAME_VALUE_KEYWORDS
    ) -> Iterator[JsonObject]:
        """The subschemas that apply to the same value as this one, rather than to a property or item of it."""
        yield from self._reference_targets.get(id(schema), ())
        for keyword in keywords:
            part: Json = schema.get(keyword)
            if isinstance(part, dict) and keyword.startswith("depend"):
                part = list(part.values())
            yield from (each for each in (part if isinstance(part, list) else [part]) if id(each) in self._found)

    def closure(self, schema: JsonObject, keywords: tuple[str, ...] = _SAME_VALUE_KEYWORDS) -> list[JsonObject]:
        """The schema, and all that apply to the same value through references and these keywords, nearest first."""
        found, seen = [schema], {id(schema)}
        for each in found:
            for part in self.on_same_value(each, keywords):
                if id(part) not in seen:
                    seen.add(id(part))
                    found.append(part)
        return found

    def formats(self) -> frozenset[str]:
        return frozenset(each["format"] for each in self._found.values() if isinstance(each.get("format"), str))

    def _is_valid(self, schema: Json, where: str = "") -> bool:
        errors = jsonschema_limits.errors(self._dialect.META_SCHEMA, schema, _MOST_FAULTS)
        for error in errors:
            cause = error.context[0] if error.context else error
            self.faults.append(": ".join(filter(None, [where, path_of(cause.absolute_path), cause.message])))
        return not errors

    def _walk(self, specification: Specification[Any]) -> None:
        root = specification.create_resource(self.root)
        base = root.id() or ""
        unvisited = [(self.root, Registry().with_resource(base, root).crawl().resolver(base))]
        references = []
        while unvisited:
            schema, resolver = unvisited.pop()
            if isinstance(schema, dict) and id(schema) not in self._found:
                self._found[id(schema)] = schema
                references += [(schema, schema[key], resolver) for key in ("$ref", "$dynamicRef") if key in schema]
                for part in specification.subresources_of(schema):
                    if isinstance(part, dict):
                        unvisited.append((part, resolver.in_subresource(specification.create_resource(part))))
            # References are followed last, so that a target which the walk has reached is not validated twice.
            while references and not unvisited:
                unvisited += self._follow(*references.pop())

    def _follow(self, schema: JsonObject, reference: Json, resolver: Any) -> list[tuple[Json, Any]]:
        where = f"$ref {quoted(reference)}"
        try:
            target = resolver.lookup(reference)
        except (Unresolvable, ValueError, TypeError, AttributeError):
            local = str(reference).startswith("#")
            self.faults.append(f"{where} " + ("leads nowhere" if local else "is never fetched; copy it into $defs"))
            return []
        if id(target.contents) not in self._found and not self._is_valid(target.contents, where):
            return []
        if isinstance(target.contents, dict):
            self._reference_targets.setdefault(id(schema), []).append(target.contents)
        return [(target.contents, target.resolver)]

    def _check_patterns(self) -> None:
        found = self._found.values()
        for schema in found:
            for pattern in [*schema.get("patternProperties", ()), schema.get("pattern", "")]:
                try:
                    jsonschema_limits.compiled(pattern)
                except ValueError as error:
                    self.faults.append(
                        f"the pattern {quoted(pattern)} cannot be used ({error}); "
                        "patterns are RE2's, with no lookaround or backreference"
                    )
        # The library would match these patterns with Python's own engine, which can take exponential time.
        if any("unevaluatedProperties" in each for each in found) and any("patternProperties" in e for e in found):
            self.faults.append("unevaluatedProperties cannot be used with patternProperties; use additionalProperties")

    def _check_cycles(self) -> None:
        on_same_value = {
            key: list(map(id, self.on_same_value(each, (*_SAME_VALUE_KEYWORDS, "not"))))
            for key, each in self._found.items()
        }
        depth: dict[int, int] = {}
        try:
            for key in TopologicalSorter(on_same_value).static_order():
                depth[key] = 1 + max((depth[each] for each in on_same_value[key]), default=0)
        except CycleError:
            self.faults.append("a $ref leads back to itself without entering a property or an item, so it never ends")
        if max(depth.values(), default=0) > limits.NESTING:
            self.faults.append(f"its references are nested deeper than the limit of {limits.NESTING} levels")
