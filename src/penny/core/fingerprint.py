"""A digest of each field that a client sent, so that a conflict can name the field.

Stored digests outlive releases. The encoding is a run of (field number, digest) pairs; a field that is
not set adds nothing, so new request fields leave old fingerprints valid.
"""

from hashlib import blake2b

from penny.v1.assistant_pb2 import SubmitRequest

_DIGEST_BYTES = 15
_NOT_CONTENT = {"request_id", "after_seq"}


def fingerprint(request: SubmitRequest) -> bytes:
    return b"".join(
        bytes([field.number]) + blake2b(str(value).encode(), digest_size=_DIGEST_BYTES).digest()
        for field, value in request.ListFields()
        if field.name not in _NOT_CONTENT
    )


def differing_fields(first: bytes, second: bytes) -> list[str]:
    numbers = {pair[0] for pair in _pairs(first) ^ _pairs(second)}
    return [field.name for field in SubmitRequest.DESCRIPTOR.fields if field.number in numbers]


def _pairs(encoded: bytes) -> set[bytes]:
    size = 1 + _DIGEST_BYTES
    return {encoded[start : start + size] for start in range(0, len(encoded), size)}
