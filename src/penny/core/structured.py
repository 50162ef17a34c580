"""Structured output: checks a JSON Schema, and an answer against it. jsonschema is imported on first use."""

import json
from typing import Any, NoReturn

from penny.core.events import COMPLETED, Ending, failed
from penny.errors import PennyError, Reason
from penny.limits import MAX_SCHEMA_CHARS


def check_schema(text: str) -> None:
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        if len(text) > MAX_SCHEMA_CHARS:
            raise ValueError(f"it has {len(text)} characters, and the limit is {MAX_SCHEMA_CHARS}")
        schema = json.loads(text, parse_constant=_not_json)
        if not isinstance(schema, dict):
            raise ValueError("it must be a JSON object")
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
        _check_references(schema, schema)
    except (ValueError, TypeError, RecursionError, SchemaError) as error:
        cause = error.message if isinstance(error, SchemaError) else error
        raise PennyError(Reason.INVALID_INPUT, f"the JSON Schema is not valid: {cause}.", field="json_schema") from None


def judge_answer(schema: dict[str, Any], answer: str) -> Ending:
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # With its own empty registry, the validator cannot fetch anything.
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        error = exceptions.best_match(validator.iter_errors(json.loads(answer, parse_constant=_not_json)))
    except (ValueError, RecursionError, Unresolvable) as cause:
        return failed("SCHEMA_MISMATCH", f"the answer cannot be checked as JSON: {str(cause)[:300]}")
    if error is None:
        return COMPLETED
    message = f"the answer breaks the schema at {error.json_path}: {error.message}"[:500]
    return failed("SCHEMA_MISMATCH", message.encode(errors="replace").decode())


def _check_references(node: object, root: dict[str, Any]) -> None:
    """Refused now, a reference to another file costs nothing; found later, it would waste the answer."""
    if isinstance(node, dict):
        target = node.get("$ref")
        if isinstance(target, str) and not target.startswith("#") and "$id" not in root:
            raise ValueError(f"it refers to {target!r}, which Penny does not fetch. Put that under $defs")
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        _check_references(child, root)


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
