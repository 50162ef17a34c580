"""Structured output: checks a JSON Schema, and an answer against it. jsonschema is imported on first use."""

import json
from typing import Any, NoReturn

from penny.core.events import COMPLETED, Ending, failed
from penny.errors import PennyError, Reason
from penny.limits import MAX_SCHEMA_CHARS


def check_schema(text: str) -> None:
    """Refused now, a schema that cannot work costs nothing; found later, it would waste the answer."""
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012, specification_with

    try:
        if len(text) > MAX_SCHEMA_CHARS:
            raise ValueError(f"it has {len(text)} characters, and the limit is {MAX_SCHEMA_CHARS}")
        schema = json.loads(text, parse_constant=_not_json)
        json.dumps(schema, ensure_ascii=False, allow_nan=False).encode()  # It must also be fit to send.
        if not (isinstance(schema, dict) and isinstance(schema.get("$schema", ""), str)):
            raise ValueError("it must be a JSON object, whose $schema is a string if it has one")
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
        resource = specification_with(schema.get("$schema", ""), DRAFT202012).create_resource(schema)
        _check_references(resource, Registry().resolver_with_root(resource))
    except (ValueError, TypeError, RecursionError, SchemaError, Unresolvable) as error:
        cause = error.message if isinstance(error, SchemaError) else error
        if isinstance(error, Unresolvable):
            cause = f"it refers to {error.ref!r}, which is not in it. Penny fetches nothing: put that under $defs"
        raise PennyError(Reason.INVALID_INPUT, f"the JSON Schema is not valid: {cause}.", field="json_schema") from None


def judge_answer(schema: dict[str, Any], answer: str) -> Ending:
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry

    # With its own empty registry, the validator cannot fetch anything.
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        error = exceptions.best_match(validator.iter_errors(json.loads(answer, parse_constant=_not_json)))
    except (ValueError, ArithmeticError, RecursionError) as cause:
        return failed("SCHEMA_MISMATCH", f"the answer cannot be checked as JSON: {str(cause)[:300]}")
    if error is None:
        return COMPLETED
    message = f"the answer breaks the schema at {error.json_path}: {error.message}"[:500]
    return failed("SCHEMA_MISMATCH", message.encode(errors="replace").decode())


def _check_references(resource: Any, resolver: Any) -> None:
    target = isinstance(resource.contents, dict) and resource.contents.get("$ref")
    if isinstance(target, str) and not isinstance(resolver.lookup(target).contents, dict | bool):
        raise ValueError(f"{target!r} is not a schema")
    for part in resource.subresources():
        _check_references(part, resolver.in_subresource(part))


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
