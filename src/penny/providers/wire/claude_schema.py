"""Rewrites a JSON Schema in the subset that Claude can be held to. The answer is still checked against the original."""

import json
from typing import Any

from penny.providers.wire.decoding import Json, present

# Anthropic's limits, for a whole schema.
_MAX_OPTIONAL, _MAX_UNIONS = 24, 16
_MAX_DEPTH = 32
_FORMATS = "date-time time date duration email hostname uri ipv4 ipv6 uuid".split()
_SCAFFOLDING = ("$schema", "$defs", "definitions", "$comment")
# With any of these, closing an object or typing an array's items could forbid what the original asks for.
_BEYOND = frozenset(
    """allOf if patternProperties propertyNames unevaluatedProperties dependentSchemas dependencies prefixItems
    $id $dynamicRef $recursiveRef""".split()
)


class _Inexpressible(Exception):
    pass


def claude_schema(schema: Json) -> Json | None:
    """None for one that the subset cannot express, such as a tree, or an object whose keys are free."""
    try:
        return _Rewriter(schema).rewrite({key: value for key, value in schema.items() if key != "$id"}, 0)
    except _Inexpressible:
        return None


class _Rewriter:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._optional = self._unions = 0
        # References are written out, and the hold counts only the original, at a token for each byte.
        self._room = 2 * len(json.dumps(root, separators=(",", ":"), ensure_ascii=False))

    def rewrite(self, node: Any, depth: int) -> Json:
        _require(isinstance(node, dict) and depth < _MAX_DEPTH)
        rest = {key: value for key, value in node.items() if key not in _SCAFFOLDING}
        if "$ref" in rest:
            return self.rewrite(_joined(self._target(rest.pop("$ref")), rest), depth + 1)
        if len(rest.get("allOf", ())) == 1:
            return self.rewrite(_joined(rest.pop("allOf")[0], rest), depth + 1)
        _require(_BEYOND.isdisjoint(rest))
        own = {key: value for key, value in rest.items() if key not in ("properties", "items", "anyOf", "oneOf")}
        self._room -= len(json.dumps([own, *rest.get("properties", ())], separators=(",", ":"), ensure_ascii=False))
        _require(self._room >= 0)
        title, description = rest.pop("title", None), rest.pop("description", "")
        shape = self._shape(rest, depth + 1)
        _require(self._optional <= _MAX_OPTIONAL and self._unions <= _MAX_UNIONS)
        if rest:  # What the grammar cannot enforce, the model can still read.
            description = f"{description}\n\n{json.dumps(rest, ensure_ascii=False)}".lstrip()
        return shape | present(title=title, description=description)

    def _shape(self, rest: Json, depth: int) -> Json:
        """Takes out of `rest` the keywords that it keeps."""
        kind = rest.pop("type", "object" if "properties" in rest else None)
        if "const" in rest or "enum" in rest:
            values = [rest.pop("const")] if "const" in rest else rest.pop("enum")
            _require(bool(values) and not any(isinstance(value, dict | list) for value in values))
            return {"enum": values}
        if choices := rest.pop("anyOf", None) or rest.pop("oneOf", None):
            _require("properties" not in rest and "required" not in rest)
            self._unions += 1
            return {"anyOf": [self.rewrite(_joined(choice, present(type=kind)), depth) for choice in choices]}
        _require(kind is not None)
        self._unions += isinstance(kind, list)
        kinds, shape = kind if isinstance(kind, list) else [kind], {"type": kind}
        if "object" in kinds:
            shape |= self._object(rest, depth)
        if "array" in kinds:
            shape["items"] = self.rewrite(rest.pop("items", None), depth)
            if rest.get("minItems") in (0, 1):
                shape["minItems"] = rest.pop("minItems")
        if "string" in kinds and rest.get("format") in _FORMATS:
            shape["format"] = rest.pop("format")
        return shape

    def _object(self, rest: Json, depth: int) -> Json:
        properties, required = rest.pop("properties", {}), rest.pop("required", [])
        has_free_keys = rest.pop("additionalProperties", not properties) is not False
        _require(not has_free_keys and isinstance(required, list) and set(required) <= properties.keys())
        self._optional += len(properties) - len(required)
        rewritten = {name: self.rewrite(member, depth) for name, member in properties.items()}
        return {"properties": rewritten, "required": required, "additionalProperties": False}

    def _target(self, reference: str) -> Any:
        _require(reference.startswith("#/"))
        node: Any = self._root
        for name in reference.split("/")[1:]:
            _require(isinstance(node, dict) and name in node)
            node = node[name]
        return node


def _joined(base: Any, more: Json) -> Json:
    _require(isinstance(base, dict))
    _require(all(base[key] == more[key] for key in base.keys() & more.keys() - {"title", "description"}))
    return {**base, **more}


def _require(condition: bool) -> None:
    if not condition:
        raise _Inexpressible
