"""Drives an installed release through its commands, and saves what it stored and answered for the upgrade tests.

    python -m scripts.make_old_store PATH/TO/bin/penny

It writes tests/stores/VERSION. Run it once for a release: later ones must open those files unchanged.
"""

import argparse
import json
import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from tests.support.exports import chatgpt, claude_message
from tests.support.home import ROOT
from tests.support.provider import HANG_UP, Gate, Provider, Reply, answer, chunk, http_error, usage
from tests.support.release import ReleaseHome

KEY = "not-a-real-key"
FILES = {
    "notes.txt": "The boiler code is 4471.\n",
    "windows.md": "\ufeff# Plan\r\n\r\n```sh\r\nmake jam\r\n```",
    "schema.json": '{"type": "object", "required": ["city"]}',
}
# What only a program can send.
SUBMITS = [
    {"request_id": "editor", "text": "From an editor\r\non Windows", "new_conversation_id": "0123456789ab"},
    {"request_id": "nul-asked", "text": "before\0after quince", "conversation": "旅行"},
]
NEXT_QUESTION = "Which port did we choose for the greenhouse sensor?"
SEARCHES = ("kettles", "boiler 4471", "greenhouse port", "东京", "quince", "marmalade", "lighthouse", "zqxjkv", "half")


class Owner:
    """Uses the release, and notes each command that carried a request id."""

    def __init__(self, home: ReleaseHome, provider: Provider) -> None:
        self.home, self.provider = home, provider
        self.commands: dict[str, dict[str, object]] = {}

    def do(self, *words: str, stdin: str | None = None) -> str:
        return self.home.ok(*words, stdin=stdin, cwd=self.home.scratch)

    def read(self, *words: str) -> list[dict]:
        """Any exit code will do, since a replay exits as its turn did."""
        result = self.home.cli(words[0], "--json", *words[1:])
        assert result.stdout, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def turn(self, request_id: str, *words: str, reply: Reply | None = None, stdin: str | None = None) -> None:
        """Asks, unless the first word is `retry`."""
        command, *rest = words if words[:1] == ("retry",) else ("ask", *words)
        words = (command, "--id", request_id, *rest)
        calls = len(self.provider.calls)
        self.provider.script(reply or answer("Noted, ", f"as {request_id}."))
        result = self.home.cli(*words, stdin=stdin, cwd=self.home.scratch)
        assert len(self.provider.calls) == calls + 1, result.stderr
        self.commands[request_id] = {"words": words, "stdin": stdin}

    def begin(self, request_id: str, *words: str) -> None:
        """Leaves the turn running, with some text stored."""
        self.provider.script(answer(chunk(reasoning_content="so"), "half ", "an answer", Gate()))
        words = ("ask", "--id", request_id, *words)
        self.do("ask", "--detach", *words[1:])
        for event in self.home.client.replay(request_id):
            if event.output.text.endswith("answer"):
                break
        self.commands[request_id] = {"words": words, "stdin": None}


def _set_up(owner: Owner) -> None:
    for name, text in FILES.items():
        (owner.home.scratch / name).write_bytes(text.encode())
    owner.home.configure(max_retries=0, max_output_tokens=500)
    owner.home.start()
    owner.do("key", "set", "test", stdin=KEY)
    owner.do("profile", "add", "small", "--extends", "test", "--set", "max_context_chars=2400")
    owner.do("profile", "add", "terse", "--extends", "test", "--system", "Be terse.", "--set", "budget={daily=3}")
    owner.do("profile", "add", "tight", "--extends", "test", "--set", "max_output_chars=5")
    owner.do("profile", "add", "retired", "--extends", "test")
    owner.turn("on-retired", "-m", "retired", "Are you still there?")
    owner.turn("after-retired", "-c", "-m", "test", "And you?")
    owner.do("profile", "disable", "retired")


def _ask_in_every_way(owner: Owner) -> None:
    thoughtful = answer(chunk(reasoning_content="Mauve? "), "Noted, ", chunk(reasoning_content="好"), "mauve 😀.")
    owner.turn("plain", "-n", "kitchen", "The kettle is mauve.")
    owner.turn("reasoned", "-c", "What colour is it?", reply=thoughtful)
    owner.turn("file", "-n", "files", "-f", "notes.txt", "--", "What is the code?")
    owner.turn("files", "-n", "files", "-f", "notes.txt", "-f", "windows.md", "--", "Compare", stdin="and this\n")
    owner.turn("file-alone", "-f", "windows.md")
    owner.turn("pipe", "Describe this change", stdin="-old line\n+new line\n")
    owner.turn("pipe-alone", stdin="Only piped text\n")
    owner.turn("pipe-crlf", "Count the lines", stdin="one\r\ntwo\rthree\r\n")
    owner.turn("system", "-n", "french", "-s", "Answer in French.", "Good morning")
    owner.turn("system-kept", "-n", "french", "Good night")
    owner.turn("no-system", "-m", "terse", "-s", "", "Ramble")
    owner.turn("profile-system", "-m", "terse", "Do not ramble")
    owner.turn("schema", "--schema", "schema.json", "Name a city", reply=answer('{"city": ', '"Oslo"}'))
    owner.turn("schema-broken", "--schema", "schema.json", "Name another", reply=answer("{}"))
    owner.turn("cjk", "-n", "旅行", "我想去东京看樱花。", reply=answer("东京の桜は", "きれいです。"))
    owner.turn("nul", "-n", "旅行", stdin="Say something binary", reply=answer("a\0b", "\x1b[2J"))
    owner.do("Under an id that Penny made")
    for fields in SUBMITS:
        owner.home.ask(**fields)


def _end_in_every_way(owner: Owner) -> None:
    cached = usage(100, 20, prompt_tokens_details={"cached_tokens": 60})
    for request_id, reply in {
        "truncated": answer("As far as", finish="length"),
        "rejected": http_error(400, "no such thing"),
        "broken": Reply([chunk("Cut sh"), HANG_UP]),
        "unmarked": Reply([chunk("No marker")]),
        "empty": answer(),
        "filtered": answer("Well", finish="content_filter"),
        "uncounted": answer("No usage.", tokens=None),
        "cached": answer("From the cache.", cached, tokens=None),
        "overrun": answer("Dear.", tokens=(90_000, 5)),
    }.items():
        owner.turn(request_id, "-n", "endings", f"End as {request_id}", reply=reply)
    owner.turn("too-long", "-m", "tight", "Say a lot")
    owner.begin("stopped", "-n", "endings", "End as stopped")
    owner.do("stop", "stopped")
    owner.begin("shut-down", "-n", "endings", "End at a shutdown")
    owner.home.kill(signal.SIGTERM)
    owner.home.start()
    owner.do("budget", "resolve", "broken", "--amount", "0.02")
    owner.do("budget", "resolve", "unmarked", "--full")
    owner.do("budget", "resolve", "stopped", "--estimate")


def _retry(owner: Owner) -> None:
    owner.turn("attempt", "-n", "retries", "Pick a number", reply=answer("Sev", finish="length"))
    owner.turn("retry-better", "retry", "attempt", "-m", "terse")
    owner.turn("retry-failed", "retry", reply=http_error(400))
    owner.turn("after-retries", "-n", "retries", "Double it")
    owner.turn("retry-file", "retry", "file")


def _talk_at_length(owner: Owner) -> None:
    owner.turn("long-0", "-n", "long", "-m", "small", "We chose port 7291 for the greenhouse sensor.")
    for number in range(1, 11):
        reply = answer(f"Bed {number} wants compost. ", "Then rake it level and water it well. " * 5)
        owner.turn(f"long-{number}", "-n", "long", f"On day {number} I dug bed {number}. What next?", reply=reply)
        if number == 4:
            owner.do("pin", "-n", "long", "The soil is clay.")
            (removed,) = owner.read("pin", "-n", "long", "The shed is unlocked.")
        if number == 7:
            owner.do("unpin", str(removed["id"]))
    owner.turn("long-recall", "-n", "long", NEXT_QUESTION)


def _organize(owner: Owner) -> None:
    owner.do("pin", "-n", "kitchen", "--turn", "1")
    owner.do("pin", "-n", "unspoken", "A fact before any turn.")
    owner.do("pin", "--global", "I prefer metric units.")
    (removed,) = owner.read("pin", "--global", "I live in Leeds.")
    owner.turn("pinned", "-n", "kitchen", "How much does it hold?")
    owner.do("unpin", str(removed["id"]))
    owner.do("fork", "kitchen", "--turn", "2", "--name", "copy")
    owner.turn("in-fork", "-n", "copy", "And the toaster?")
    owner.do("fork", "copy", "--name", "grandchild")
    for name in ("long", "retries", "files"):
        owner.do("fork", name, "--name", f"{name}-copy")
    owner.do("rename", "french", "français")
    owner.turn("orphaned", "-n", "parent", "This outlives its conversation.")
    owner.do("fork", "parent", "--name", "orphan")
    owner.turn("deleted", "-n", "secret", "zqxjkv")
    for name in ("parent", "secret"):
        owner.do("delete", name, "--yes")


def _import(owner: Owner) -> None:
    scratch = owner.home.scratch
    chat = chatgpt("one", "How is marmalade set?", "With pectin.", "And jam?", "The same.", title="Preserves")
    said = [
        claude_message("a", None, "human", "Who kept the lighthouse?"),
        claude_message("b", "a", "assistant", "Ida."),
    ]
    (scratch / "chatgpt.json").write_text(json.dumps([chat]))
    (scratch / "claude.json").write_text(json.dumps([{"uuid": "two", "name": "Keepers", "chat_messages": said}]))
    with closing(sqlite3.connect(scratch / "logs.db")) as db:
        db.executescript((ROOT / "tests/samples/llm_logs.sql").read_text())
    owner.do("import", "chatgpt.json", "claude.json", "logs.db")
    imported = owner.read("search", "marmalade")[0]["hits"][0]["conversation"]["id"]
    owner.turn("after-import", "-n", imported, "And jelly?")


def _crash(owner: Owner) -> None:
    """The restart empties the write-ahead log, so that these two turns are all that it holds."""
    owner.home.kill(signal.SIGTERM)
    owner.home.start()
    owner.turn("only-in-log", "-n", "kitchen", "Descale it with vinegar?")
    owner.begin("killed", "-n", "kitchen", "Tell me everything")
    owner.home.kill()


def _answers(owner: Owner) -> dict[str, object]:
    conversations = [each["id"] for page in owner.read("list", "--all") for each in page["conversations"]]
    turns = [turn for each in conversations for page in owner.read("show", each) for turn in page["turns"]]
    request_ids = [turn["request_id"] for turn in turns if turn["request_id"]]
    history = [
        ("list", "--all"),
        *(("show", each) for each in conversations),
        *(("pin", "--list", "-n", name) for name in ("kitchen", "copy", "long", "long-copy", "unspoken")),
        *(("search", "--all", words) for words in SEARCHES),
        ("search", "-n", "copy", "kettle"),
        ("show",),
    ]
    money = [("budget",), *(("usage", "--by", group) for group in ("day", "profile", "conversation"))]
    for command in owner.commands.values():
        result = owner.home.cli(*command["words"], stdin=command["stdin"], cwd=owner.home.scratch)
        command |= {"exit_code": result.returncode, "stdout": result.stdout}
    return {
        "time": datetime.now(UTC).isoformat(),
        "provider_url": owner.provider.url,
        "files": FILES,
        "next_question": NEXT_QUESTION,
        "events": {each: owner.read("replay", each) for each in request_ids},
        "prompts": {each: owner.read("context", "--id", each)[0] for each in request_ids},
        "next_prompts": {each: owner.read("context", "-n", each, NEXT_QUESTION)[0] for each in conversations},
        "history": [(words, owner.read(*words)) for words in history],
        "money": [(words, owner.read(*words)) for words in money],
        "commands": owner.commands,
        "submits": SUBMITS,
    }


def _save(owner: Owner, folder: Path) -> None:
    home = owner.home
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(home.path / "keys", folder / "home/keys")
    for name in ("penny.db", "penny.db-wal", "config.toml"):
        shutil.copy(home.path / name, folder / "home")
    home.start()
    owner.do("backup", str(folder / "backup.db"))
    owner.do("export", "-o", str(folder / "export.jsonl"))
    calls = len(owner.provider.calls)
    (folder / "answers.json").write_text(json.dumps(_answers(owner), ensure_ascii=False) + "\n", encoding="utf-8")
    assert len(owner.provider.calls) == calls, "an old id generated again"
    for file in filter(Path.is_file, folder.rglob("*")):
        for path in (home.scratch, home.programs, ROOT):
            assert bytes(path) not in file.read_bytes(), f"{file} names {path}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.make_old_store", description=__doc__.splitlines()[0])
    parser.add_argument("penny", type=Path, help="the release's `penny` command")
    program = parser.parse_args().penny
    with closing(Provider()) as provider, closing(ReleaseHome(program, provider.url)) as home:
        owner = Owner(home, provider)
        folder = ROOT / "tests/stores" / owner.do("--version").split()[-1]
        for use in (_set_up, _ask_in_every_way, _end_in_every_way, _retry, _talk_at_length, _organize, _import, _crash):
            use(owner)
        _save(owner, folder)
    print(f"Wrote {folder}.", file=sys.stderr)


if __name__ == "__main__":
    main()
