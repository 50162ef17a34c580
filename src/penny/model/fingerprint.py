"""A digest of each field that a client sent, so that a conflict can name the field.

Stored digests outlive releases. The encoding is a run of (field number, digest) pairs; a field that is
not set adds nothing, so new request fields leave old fingerprints valid.
"""

from hashlib import blake2b

from penny.v1.assistant_pb2 import SubmitRequest

_DIGEST_BYTES = 15
_NOT_CONTENT = {"request_id", "after_seq"}
# No field has the number 0. This pair marks the fingerprints of requests whose piped text kept its line endings.
_EXACT_ENDINGS = bytes(1 + _DIGEST_BYTES)


def fingerprint(request: SubmitRequest) -> bytes:
    return _EXACT_ENDINGS + b"".join(
        bytes([field.number]) + blake2b(str(value).encode(), digest_size=_DIGEST_BYTES).digest()
        for field, value in request.ListFields()
        if field.name not in _NOT_CONTENT
    )


def differing_fields(stored: bytes, stored_text: str, request: SubmitRequest) -> list[str]:
    numbers = {pair[0] for pair in _pairs(stored) ^ _pairs(fingerprint(request))}
    if not stored.startswith(_EXACT_ENDINGS) and _with_lf(stored_text) == _with_lf(request.text):
        numbers.discard(SubmitRequest.TEXT_FIELD_NUMBER)
    return [field.name for field in SubmitRequest.DESCRIPTOR.fields if field.number in numbers]


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _pairs(encoded: bytes) -> set[bytes]:
    size = 1 + _DIGEST_BYTES
    return {encoded[start : start + size] for start in range(0, len(encoded), size)}
