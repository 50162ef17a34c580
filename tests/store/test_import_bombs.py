"""A file made to exhaust its reader is refused within a memory cap that honest exports also fit."""

import json
import os
import random
import resource
import sqlite3
import struct
import sys
import zipfile
from contextlib import closing
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA

import pytest

from tests.support.exports import chatgpt

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

CAP_BYTES = 300 * 2**20
HEADER = b'{"penny_export":1}\n'
CONVERSATION = b'{"conversation":{"id":"0123456789ab"}}\n'


def capped_import(penny, path):
    return penny.cli("import", path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES,) * 2))


def zipped(path, method, start, repeated=b"", megabytes=0, end=b""):
    with zipfile.ZipFile(path, "w", method) as archive, archive.open("conversations.json", "w") as member:
        member.write(start)
        for _ in range(megabytes):
            member.write(repeated * (10**6 // len(repeated)))
        member.write(end)
    return path


BOMBS = {
    "zeros": (b"[", b"0,", 40, b"0]", "repeats, or no conversations"),
    "one item of zeros": (b"[[", b"0,", 30, b"0]]", "keys and values"),
    "one item of lists": (b'[{"mapping":[', b"[],", 30, b"0]}]", "keys and values"),
    "one item of objects": (b'{"uuid":"x","chat_messages":[', b'{"sender":""},', 30, b"{}]}", "keys and values"),
    "one long string": (b'["', b"a", 40, b'"]', "past 32000000 characters"),
    "spaces": (b"[", b" ", 40, b"]", "past 32000000 characters"),
    "large skipped items": (b"[", b'"' + b"a" * 999_000 + b'",', 80, b"0]", "next to nothing"),
    "blank lines": (HEADER, b"\n", 10, b"", "hold nothing"),
    "headers": (HEADER, HEADER, 10, b"", "hold nothing"),
    "bad lines": (HEADER, b"0\n", 10, b"", "repeats, or no conversations"),
    "one line of lists": (HEADER + b"[", b"[],", 30, b"0]", "keys and values"),
    "pins": (HEADER + CONVERSATION, b'{"pin":{}}\n', 10, b"", "more pins"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_deflated_bomb_is_refused(shared, tmp_path, name):
    *content, cause = BOMBS[name]
    result = capped_import(shared, zipped(tmp_path / "bomb.zip", ZIP_DEFLATED, *content))
    assert cause in result.stderr
    assert result.returncode == 2


@pytest.mark.parametrize("method", [ZIP_BZIP2, ZIP_LZMA])
def test_a_zip_that_unpacks_too_far_is_refused_even_if_it_lies(shared, tmp_path, method):
    path = zipped(tmp_path / "bomb.zip", method, b"[", b" ", 40, b"]")
    assert "times its size" in capped_import(shared, path).stderr
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, 5000)
    path.write_bytes(content)
    assert "is damaged" in capped_import(shared, path).stderr


def test_an_item_that_outgrows_the_memory_gets_a_refusal(shared, tmp_path):
    start = '[{"uuid":"x","chat_messages":[{"sender":"human","text":"😀'.encode()
    result = capped_import(shared, zipped(tmp_path / "bomb.zip", ZIP_DEFLATED, start, b"a", 31, b'"}]}]'))
    assert result.returncode == 2
    assert "Traceback" not in result.stderr


def test_a_fragment_that_llms_log_names_without_end_is_refused(shared, tmp_path):
    with closing(sqlite3.connect(tmp_path / "logs.db")) as db, db:
        db.executescript("""
            CREATE TABLE responses (id, conversation_id, prompt, system, response, model);
            CREATE TABLE fragments (id, content);
            CREATE TABLE prompt_fragments (response_id, fragment_id, "order");
            INSERT INTO responses VALUES ('r', 'c', 'q', NULL, 'a', 'm');
            INSERT INTO fragments VALUES (1, hex(zeroblob(500000)));
        """)
        db.executemany("INSERT INTO prompt_fragments VALUES ('r', 1, ?)", [(n,) for n in range(1000)])
    assert "more text than the whole file" in capped_import(shared, tmp_path / "logs.db").stderr


def test_llms_log_is_sorted_without_a_temporary_file(shared, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    with closing(sqlite3.connect(tmp_path / "logs.db")) as db, db:
        db.executescript((Path(__file__).parents[1] / "samples/llm_logs.sql").read_text())
        # Without its index, the parts of a message are sorted, and past a few megabytes on disk.
        db.executescript(
            "CREATE TABLE plain AS SELECT * FROM parts; DROP TABLE parts; ALTER TABLE plain RENAME TO parts"
        )
        for _ in range(6):
            db.execute(
                """INSERT INTO parts (message_hash, position, type, text)
                SELECT message_hash, 9, 'other', hex(zeroblob(500000)) FROM parts GROUP BY message_hash LIMIT 2"""
            )
    os.utime(temporary, (0, 0))
    shared.ok("import", tmp_path / "logs.db", env=shared.env | {"SQLITE_TMPDIR": str(temporary)})
    assert temporary.stat().st_mtime == 0


@pytest.mark.parametrize("method", [ZIP_BZIP2, ZIP_LZMA])
def test_an_honest_zip_of_another_method_imports(penny, tmp_path, method):
    texts = [random.Random(n).randbytes(50_000).hex() for n in range(4)]
    path = zipped(tmp_path / "export.zip", method, json.dumps([chatgpt("a", *texts)]).encode())
    assert capped_import(penny, path).returncode == 0
    assert [(turn.text, turn.answer) for turn in penny.stored_turns()] == [tuple(texts[:2]), tuple(texts[2:])]


def test_a_large_honest_export_imports(penny, tmp_path):
    """Most of a real export is what tools wrote, which is not kept. Its commas are not JSON's."""
    table = ",".join(map(str, random.Random(0).choices(range(10), k=500_000)))
    chats = [chatgpt(str(n), "q", "a") | {"tool": [table] * (20 if n == 3 else 1)} for n in range(20)]
    chats += [chatgpt("long", *["word"] * 4000), *(chatgpt(f"empty {n}") for n in range(2000))]
    with zipfile.ZipFile(path := tmp_path / "export.zip", "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("conversations.json", json.dumps(chats))
    assert "Imported 21 conversations and 2,020 turns" in capped_import(penny, path).stdout


def test_a_long_conversation_of_pennys_own_export_is_restored_whole(penny, tmp_path):
    (path := tmp_path / "chat.json").write_text(json.dumps([chatgpt("a", *["word " * 60_000] * 12)]))
    penny.ok("import", path)
    (identity,) = penny.sql("SELECT id FROM conversations")[0]
    penny.ok("pin", "-n", identity, "tea")
    path.write_text(exported := penny.ok("export"))
    penny.delete(identity)
    assert "1 conversation and 6 turns; 0 already here" in penny.ok("import", path)
    assert penny.ok("export") == exported
