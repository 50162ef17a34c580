"""What is shown is what was written, less what is surely markup, however the text arrives."""

import re

import pyte
import pytest
import wcwidth
from hypothesis import given, settings
from hypothesis import strategies as st

from penny.cli.markdown.renderer import Renderer
from penny.cli.output import printable
from penny.cli.tables import width

STYLE = re.compile(r"\x1b\[[\d;]*m")


def written(pieces, columns=60):
    renderer = Renderer()
    return "".join(renderer.feed(piece, columns) for piece in pieces) + renderer.close()


def copied(pieces, columns=60):
    """The text as a terminal would copy it: previews are erased, and only a line feed ends a line."""
    text, *rests = re.split(r"\x1b\[(\d+)D\x1b\[K", STYLE.sub("", written(pieces, columns)))
    for back, rest in zip(rests[::2], rests[1::2], strict=True):
        line = text[text.rfind("\n") + 1 :]
        assert width(line) < columns, "it erased on a row that the terminal may have wrapped"
        kept = next(end for end in range(len(line), -1, -1) if width(line[end:]) == int(back))
        text = text[: len(text) - len(line) + kept] + rest
    return text.removesuffix("\n")


def screen_of(pieces, columns=30):
    screen = pyte.Screen(columns, 60)
    pyte.Stream(screen).feed(written(pieces, columns).replace("\n", "\r\n"))
    return screen


def cut(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


LITERAL_LINES = [
    "rsync -av --delete --exclude '*.tmp' /home/me/photos/ backup:/srv/photos/ --dry-run",
    r"sed 's/\*\(.*\)\*/\1/' f",
    "echo `date`",
    r"$\pi^*(s)$ maximises $Q^*(s,a)$",
    "The product $a *b* c$ and $x_1 + y_1$",
    "长*宽*高",
    "长**2+宽**2",
    "2*3*4, a**b**c, *args, **kw, a_b_c, f(**a, **b)",
    "rm *.py *.c __init__ _tmp_ **/*.js src/**/x/**",
    "Run ls *test* to see",
    "Match *test*.py and __init__",
    "mytool *test* now",
    "Get-ChildItem *log*",
    "*cache*",
    'echo "a **b** [c](https://d.e)"',
    'print("a **b** c")',
    "Try sed 's/ **a** //' | sort",
    r"C:\logs\*.txt \\host\_a_",
    "handlers[name](event)",
    "cat a | sort  |  uniq\t-c",
    "# Remove the build",
    "> out.txt",
    ">>> 2 ** 3",
    "- name: x",
    "+ added",
    "---",
    "*/5 * * * * job ~/a ~/b",
]
LITERAL_BLOCKS = [
    "$$\na\n+ b\n- c\nX *y* z\n$$",
    "    /**\n     * Adds **two** numbers\n     */",
    "- item\n\n      Code **here**",
    "````md\n```\n## **Kept**\n````",
    "```python\ndef f():\n    ```\nX **y** z\n```",
    "- ```sh\n  A **b**\n  ```",
    "> ```\n> **a**\n> ```",
    "| not a table",
    "| a | b |\n|---|---|\n| ls | wc | x |",
    f"| a | b |\n|---|---|\n| x | {LITERAL_LINES[0]} |",
]


@pytest.mark.parametrize("text", LITERAL_LINES + LITERAL_BLOCKS)
def test_what_may_not_be_markup_is_kept(text):
    assert copied([text]) == text
    assert copied(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A **b** *c* _d_ `e*f` ~~g~~ ***h***.", "A b c d `e*f` g h."),
        ("**.env**, **a *b***, **use `a**` so** and __two words__", ".env, a b, use `a**` so and two words"),
        ("GPT-4 and C++ are **named**", "GPT-4 and C++ are named"),
        ("_Italics_ first", "Italics first"),
        ("这是**重点**内容", "这是重点内容"),
        ("- **Cost:** $5, or **$6**\n    - Nested **too**", "- Cost: $5, or $6\n    - Nested too"),
        ("## Head\n#tag", "Head\n#tag"),
        ("See [the **docs**](https://a.b/c_(d)_e).", "See the docs (https://a.b/c_(d)_e)."),
        ("[https://a.b](https://a.b)", "https://a.b"),
        ("```\n**a**\n```\n**b**\n$$\nx\n$$\n**c**", "```\n**a**\n```\nb\n$$\nx\n$$\nc"),
        ("| a | b |\n|---|--:|\n| **x** | 10 |\nend", "a    b\n──────\nx   10\nend"),
        ("a | b\n--- | ---\nx | y\n\nend", "a   b\n─────\nx   y\n\nend"),
        ("| a |\n|---|\n| `b|c` |\n| `<br>` |\n| d<br>e |\n| <br> |", "a\n──────\n`b|c`\n`<br>`\nd\ne\n<br>"),
    ],
)
def test_markup_is_rendered(text, expected):
    assert re.sub(" +$", "", copied([text]), flags=re.MULTILINE) == expected
    assert copied(text) == copied([text])


def test_a_narrow_table_wraps_its_prose_and_keeps_its_commands_whole():
    rows = copied(["Do | Why\n-|-\n`git log --oneline` | Lists each commit on a line of its own"], 40).splitlines()
    assert [row.rstrip() for row in rows[2:]] == [
        "`git log --oneline`   Lists each commit",
        "                      on a line of its",
        "                      own",
    ]


def test_styles_reach_the_screen():
    row = screen_of("A _b_ **c** [d](http://e)").buffer[0]
    assert row[2].italics
    assert row[4].bold
    assert row[6].underscore


def test_a_long_line_is_shown_before_it_ends():
    assert Renderer().feed("word " * 30, 40) == "word " * 30


SOURCES = st.one_of(
    st.sampled_from(LITERAL_LINES).map(lambda line: (line, line)),
    st.sampled_from(LITERAL_LINES).map(lambda line: (f"```sh\n{line}\n```",) * 2),
    st.sampled_from(LITERAL_LINES).map(lambda line: (f"**Run** `` {line} `` now", f"Run `` {line} `` now")),
    st.sampled_from([("Some *light* and **heavy** words", "Some light and heavy words"), ("## Next", "Next")]),
)


@settings(max_examples=200)
@given(st.lists(SOURCES, min_size=1, max_size=6), st.integers(1, 50), st.integers(10, 100))
def test_commands_among_prose_are_copied_as_written(lines, size, columns):
    sources, expected = zip(*lines, strict=True)
    assert copied(cut("\n".join(sources), size), columns) == "\n".join(expected)


PIECES = [
    *("*", "**", "_", "~~", "`", "```", "\n", "\n", " ", " ", "    ", "\t", "- ", "1. ", "# ", "## ", "> ", "\\", "$$"),
    *("[", "](http://a)", ".", "Word ", "word", "x" * 35, "漢", " **b** ", " *i* ", "y " * 148, "z" * 1990),
]


def texts(pieces):
    return st.lists(st.sampled_from(pieces), max_size=25).map("".join)


@settings(max_examples=300)
@given(texts([*PIECES, "|"]).filter(lambda text: "-" not in text or "|" not in text), st.integers(10, 100))
def test_outside_tables_only_marks_go_and_no_line_is_split(text, columns):
    lines = copied([text], columns).split("\n")
    for line, source in zip(lines, text.removesuffix("\n").split("\n"), strict=True):
        pattern = "".join(
            {"*": r"\*?", "_": "_?", "~": "~?", "[": r"\[?", "]": "[] ]"}.get(each) or re.escape(each)
            for each in re.sub("^#{2,6} +", "", source)
        )
        assert re.fullmatch(f"(?:#+ +)?{pattern}", line)


@settings(max_examples=300)
@given(texts([*PIECES, "|", " | ", "\n|-|\n", "\n-|-\n"]), st.integers(1, 9))
def test_splitting_changes_nothing(text, size):
    assert copied(cut(text, size)) == copied([text])


@settings(max_examples=100)
@given(texts([*PIECES[:-2], "|", "\n|-|\n"]))
def test_splitting_changes_no_style(text):
    def cells(screen):
        return [[screen.buffer[y][x] for x in range(screen.columns)] for y in range(screen.lines)]

    assert cells(screen_of(text)) == cells(screen_of([text]))


@pytest.mark.parametrize("place", ["{}", "[a](https://b/{})", "[{}](https://b)", "a|b\n-|-\n{}|c", "```sh\n{}\n```"])
def test_the_only_escape_sequences_are_the_renderers_own(place):
    text = printable(place.format("\x1b]8;;x\x07\x9b2J\x1b[5m&#27;%1b"))
    assert "␛]8;;x␇\ufffd2J␛[5m&#27;%1b" in copied(text)
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", copied(text))


@pytest.mark.parametrize(("text", "columns"), [("plain", 5), ("日本", 4), ("e\u0301", 1), ("👨‍👩‍👧‍👦", 2), ("❤️", 2)])
def test_width(text, columns):
    assert width(text) == columns


def test_the_shortcut_for_narrow_text_agrees_with_wcwidth():
    characters = [chr(code) for code in range(0xA0, 0x2700)]
    assert [each for each in characters if width(each) != wcwidth.width(each, control_codes="ignore")] == []
