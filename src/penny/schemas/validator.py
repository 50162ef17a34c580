"""The worker that runs jsonschema. Each job returns the problem that it found, or an empty string."""

import json
from collections.abc import Hashable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Any, NoReturn

import jsonschema
from jsonschema import Draft202012Validator, SchemaError, ValidationError, exceptions, validators
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from penny.workers.child import serve

_MAX_PROBLEM_CHARS = 500


@lru_cache(maxsize=16)
def schema_problem(text: str) -> str:
    try:
        schema = json.loads(text, parse_constant=_not_json)
        json.dumps(schema, ensure_ascii=False, allow_nan=False).encode()  # It must also be fit to send.
        if not (isinstance(schema, dict) and isinstance(schema.get("$schema", ""), str)):
            return "it must be a JSON object, whose $schema is a string if it has one"
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
        resource = specification_with(schema.get("$schema", ""), DRAFT202012).create_resource(schema)
        _check_references(resource, Registry().resolver_with_root(resource))
    except SchemaError as error:
        return error.message
    except Unresolvable as error:
        return f"it refers to {error.ref!r}, which is not in it. Penny fetches nothing: put that under $defs"
    return ""


def answer_problem(schema: dict[str, Any], answer: str) -> str:
    # With its own empty registry, the validator cannot fetch anything.
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        instance = json.loads(answer, parse_constant=_not_json)
    except ValueError as cause:
        return f"the answer cannot be checked as JSON: {cause}"
    error = exceptions.best_match(validator.iter_errors(instance))
    return f"the answer breaks the schema at {error.json_path}: {error.message}" if error else ""


def _check_references(resource: Any, resolver: Any) -> None:
    target = isinstance(resource.contents, dict) and resource.contents.get("$ref")
    if isinstance(target, str) and not isinstance(resolver.lookup(target).contents, dict | bool):
        raise ValueError(f"{target!r} is not a schema")
    for part in resource.subresources():
        _check_references(part, resolver.in_subresource(part))


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _unique_items(validator: Any, is_required: bool, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """jsonschema's own compares every pair of objects."""
    if is_required and isinstance(instance, list) and len(set(map(_hashable, instance))) < len(instance):
        yield ValidationError("the array has non-unique elements")


def _hashable(value: Any) -> Hashable:
    """Equal exactly where JSON Schema says so: 1 is 1.0, and is not true."""
    if isinstance(value, dict):
        return frozenset((name, _hashable(member)) for name, member in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else value


def _multiple_of(validator: Any, step: float, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """jsonschema's own divides in binary, where 19.99 is not a multiple of 0.01."""
    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(step)):
        yield ValidationError(f"{instance} is not a multiple of {step}")


def _replace_keywords() -> None:
    """In place, since jsonschema leaves an extended validator at any subschema that names its draft."""
    for draft in ("4", "6", "7", "201909", "202012"):
        keywords = getattr(jsonschema, f"Draft{draft}Validator").VALIDATORS
        keywords.update(uniqueItems=_unique_items, multipleOf=_multiple_of)


def _do_job(subject: str, *arguments: Any) -> str:
    try:
        problem = schema_problem(*arguments) if subject == "schema" else answer_problem(*arguments)
    except MemoryError:
        raise
    except Exception as error:  # Odd schemas make jsonschema raise errors of many kinds.
        problem = f"the {subject} cannot be checked: {error}"
    return problem[:_MAX_PROBLEM_CHARS].encode(errors="replace").decode()


if __name__ == "__main__":
    _replace_keywords()
    serve(_do_job)
