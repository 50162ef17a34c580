"""Opens a zip's member so that no read unpacks more than it was asked for.

zipfile does that for deflate. With bzip2 and LZMA it unpacks all that it has read, which can be gigabytes.
"""

import bz2
import copy
import io
import lzma
import struct
import zipfile
import zlib
from typing import IO, Any

_READ_BYTES = 2**16
# The largest that any preset of xz or 7-Zip uses by default. It is allocated whole, whatever the member holds.
_MAX_LZMA_DICTIONARY_BYTES = 64 * 2**20


def open_member(zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return zipped.open(member)
    if member.compress_type not in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        raise ValueError("its compression method is unknown. Unpack it, and import the folder")
    as_stored = copy.copy(member)
    as_stored.compress_type, as_stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del as_stored.CRC  # It is of the unpacked bytes.
    return io.BufferedReader(_Unpacked(zipped.open(as_stored), member))


class _Unpacked(io.RawIOBase):
    def __init__(self, packed: IO[bytes], member: zipfile.ZipInfo) -> None:
        self._packed = packed
        self._member = member
        self._done = self._crc = 0
        self._decompressor = _lzma(packed) if member.compress_type == zipfile.ZIP_LZMA else bz2.BZ2Decompressor()

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._done

    def readinto(self, buffer: Any) -> int:
        data, wanted = b"", min(len(buffer), self._member.file_size - self._done)
        while wanted and not data:
            packed = self._packed.read(_READ_BYTES) if self._decompressor.needs_input else b""
            if self._decompressor.needs_input and not packed:
                raise EOFError("it is cut short")
            data = self._decompressor.decompress(packed, wanted)
        self._done, self._crc = self._done + len(data), zlib.crc32(data, self._crc)
        if self._done == self._member.file_size and self._crc != self._member.CRC:
            raise zipfile.BadZipFile(f"{self._member.filename} is damaged")
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._packed.close()
        super().close()


def _lzma(packed: IO[bytes]) -> lzma.LZMADecompressor:
    """A member starts with four bytes of version and length, then LZMA's five bytes of properties."""
    header = packed.read(9)
    if len(header) < 9:
        raise EOFError("it is cut short")
    bits, dictionary_bytes = struct.unpack("<4xBI", header)
    options = {"lc": bits % 9, "lp": bits // 9 % 5, "pb": bits // 45}
    options |= {"id": lzma.FILTER_LZMA1, "dict_size": min(dictionary_bytes, _MAX_LZMA_DICTIONARY_BYTES)}
    return lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[options])
