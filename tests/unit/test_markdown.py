"""The renderer loses no text, and draws the same screen however the text arrives."""

import re

import pyte
import pytest
import wcwidth
from hypothesis import given, settings
from hypothesis import strategies as st

from penny.cli.markdown.renderer import Renderer
from penny.cli.tables import width


def shown(pieces, columns=30):
    renderer, screen = Renderer(), pyte.Screen(columns, 100)
    output = "".join(renderer.feed(piece, columns) for piece in pieces) + renderer.close()
    assert not re.search(r"\x1b\[\d*[AFHJ]", output), "it left the cursor's row"
    pyte.Stream(screen).feed(output.replace("\n", "\r\n"))
    return "\n".join(line.rstrip() for line in screen.display).rstrip()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a **b** *c* `d*e` ~~f~~ \\*g", "a b c d*e f *g"),
        ("2*3*4, *args, **kw, a_b_c", "2*3*4, *args, **kw, a_b_c"),
        ("rm *.py *.c and __init__", "rm *.py *.c and __init__"),
        ("- one two three four five six seven\n  1. x", "• one two three four five six\n  seven\n  1. x"),
        ("> quoted\n## Head\n#tag\n---", "│ quoted\nHead\n#tag\n" + "─" * 30),
        ("````md\n```\n# *kept*\n````\n*out*", "````md\n```\n# *kept*\n````\nout"),
        ("| a | b |\n|---|--:|\n| **x** | 10 |\nend", "a    b\n──────\nx   10\nend"),
        ("| not a table", "| not a table"),
        ("漢字" * 10, "漢字" * 7 + "漢\n字" + "漢字" * 2),
        ("- ```sh\n  a *b*\n  ```\n*c*", "- ```sh\n  a *b*\n  ```\nc"),
        ("> ```\n> *a*\n> ```\n*c*", "> ```\n> *a*\n> ```\nc"),
        ("1. a\n\n    more `b`", "1. a\n\n    more b"),
        ("**.env** **file**s C:\\a\\*.txt", ".env files C:\\a\\*.txt"),
        ("| a |\n|---|\n| `b|c` |", "a\n───\nb|c"),
        ("    x = a *b* c", "    x = a *b* c"),
    ],
)
def test_rendering(text, expected):
    assert shown([text]) == shown(list(text)) == expected


PIECES = ["*", "**", "`", "```", "\n", " ", "    ", "- ", "1. ", "# ", "> ", "|", "|-|\n", "\\", "word", "x" * 35, "漢"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_no_word_is_lost_and_splitting_changes_nothing(pieces):
    text = "".join(pieces)
    whole = shown([text])
    assert whole == shown(list(text))
    assert re.sub("[^a-z漢]", "", whole) == re.sub("[^a-z漢]", "", text)


@pytest.mark.parametrize(("text", "columns"), [("plain", 5), ("日本", 4), ("e\u0301", 1), ("👨‍👩‍👧‍👦", 2), ("❤️", 2)])
def test_width(text, columns):
    assert width(text) == columns


def test_the_shortcut_for_narrow_text_agrees_with_wcwidth():
    characters = [chr(code) for code in range(0xA0, 0x2700)]
    assert [each for each in characters if width(each) != wcwidth.width(each, control_codes="ignore")] == []
