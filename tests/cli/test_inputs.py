"""Schemas on the command line, and empty input."""

import json

import pytest

from tests.support.provider import answer

DOG = '{"name": "Rex", "age": 3}'


def sent_schema(home):
    return home.provider.calls[-1].body["response_format"]["json_schema"]["schema"]


def test_a_schema_may_be_inline_and_longer_than_any_file_name(shared):
    schema = {"type": "object", "description": "a dog " * 1000}
    shared.provider.script(answer(DOG))
    assert shared.ok("--schema", json.dumps(schema), "hi") == f"{DOG}\n"
    assert sent_schema(shared) == schema


@pytest.mark.parametrize(
    ("fields", "description"),
    [("name, age int: in years", "in years"), ("\n name str\n age int: years, whole\n", "years, whole")],
)
def test_fields_make_a_schema(shared, fields, description):
    shared.provider.script(answer(DOG))
    shared.ok("--schema", fields, "hi")
    assert sent_schema(shared) == {
        "type": "object",
        "properties": {"name": {"type": "string"}, "age": {"type": "integer", "description": description}},
        "required": ["name", "age"],
        "additionalProperties": False,
    }


def test_an_answer_is_checked_against_the_fields(shared):
    shared.provider.script(answer(DOG))
    assert shared.cli("--schema", "name, age bool", "hi").returncode == 1


def test_a_file_wins_over_fields_of_the_same_spelling(shared, tmp_path):
    (tmp_path / "a, b").write_text('{"type": "object"}')
    shared.provider.script(answer(DOG))
    shared.ok("--schema", "a, b", "hi", cwd=tmp_path)
    assert sent_schema(shared) == {"type": "object"}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("missing", "cannot read missing"),
        ("my dog.json", "names no file"),
        ("name, age years", "'age years' is not a field"),
        ("a, a", "twice"),
        ('{"type": ', "JSON"),
        ("", "blank"),
    ],
)
def test_a_bad_schema_costs_nothing(shared, given, cause):
    result = shared.cli("--schema", given, "hi")
    assert result.returncode == 2
    assert cause in result.stderr
    assert shared.provider.calls == []


@pytest.mark.parametrize("piped", ["", " \n"])
def test_an_empty_pipe_gets_a_warning(shared, piped):
    result = shared.cli("Describe this", stdin=piped)
    assert result.stderr == "penny: standard input was empty, so the question goes without it.\n"
    assert result.stdout == "Hello there.\n"


@pytest.mark.parametrize(("words", "piped"), [(["hi"], None), (["--no-stdin", "hi"], ""), (["hi"], "text"), ([], "")])
def test_no_other_input_gets_that_warning(shared, words, piped):
    assert "was empty" not in shared.cli(*words, stdin=piped).stderr
