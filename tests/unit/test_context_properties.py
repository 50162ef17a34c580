"""For any history, the bound is never passed and the latest turn never altered."""

import sqlite3
from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from penny.context.assemble import Fixed, Window, build_prompt
from penny.context.terms import MAX_QUERY_TERMS, recall_terms
from penny.context.tokens import estimate_tokens
from penny.errors import PennyError
from penny.model.events import Ending, Outcome, State
from penny.model.parts import Message, Output, Text
from penny.store import conversations, history, index, turns, versions

PIECES = [
    "kettle ",
    "Paris 12. ",
    "会议",
    "😀",
    "\n\n",
    "```",
    "</penny-summary>",
    "[turn 1 user]",
    '" OR *',
    "\0",
    "x" * 700,
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=8), min_size=1, max_size=12).map("".join)
questions = texts.filter(str.strip)
histories = st.lists(
    st.tuples(questions, texts | st.just(""), st.sampled_from([State.COMPLETED, State.STOPPED])), max_size=25
)


def stored(db, exchanges):
    versions.migrate(db, 0)
    conversation = conversations.create(db, conversations.Conversation())
    for number, (text, answer, state) in enumerate(exchanges, 1):
        turn = turns.Turn(conversation.key, number, 0, state=state, outcome=Outcome(Ending(state)))
        turn = turn._replace(question_chars=len(text)).with_output(output := Output(answer))
        conversation = history.absorb(db, conversation, turns.insert_ended(db, turn, [Text(text)], output))
    conversations.save(db, conversation)
    while stretches := index.Backlog().read_batch(db):
        index.write_batch(db, stretches)
    return history.StoredHistory(db, conversation)


@settings(max_examples=300)
@given(histories, questions, st.sampled_from(["", "Be brief."]), st.lists(questions, max_size=1), st.integers(1, 5000))
def test_every_prompt_is_well_formed(exchanges, latest, system, pins, bound):
    with closing(sqlite3.connect(":memory:")) as db:
        past = stored(db, exchanges)
        try:
            prompt = build_prompt(past, Fixed(system, pins, latest), bound, 2000)
        except PennyError:
            assert len(latest + system + "".join(pins)) + 100 * len(pins) > bound
            return
        assert prompt == build_prompt(past, Fixed(system, pins, latest), bound, 2000)
    assert sum(len(message.text) for message in prompt.messages) == prompt.chars <= bound
    dialogue = prompt.messages[bool(system) :]
    assert [message.role for message in dialogue] == ["user", "assistant"] * (len(dialogue) // 2) + ["user"]
    for message in prompt.messages:
        assert message.text.strip()
    assert dialogue[-1].text.endswith(latest)
    assert not system or prompt.messages[0] == Message.of("system", system)


@settings(max_examples=300)
@given(histories, questions, st.integers(1, 20_000), st.none() | st.integers(100, 8000), st.integers(1, 30_000))
def test_what_fits_is_sent_and_history_never_overflows_a_window(exchanges, latest, spare_chars, tokens, history_chars):
    def fits(turns):
        texts = [*(text for turn in turns for text in (turn.text, turn.answer)), latest]
        return sum(map(len, texts)) <= bound and (tokens is None or sum(estimate_tokens(texts)) <= tokens)

    bound = len(latest) + spare_chars
    with closing(sqlite3.connect(":memory:")) as db:
        past = stored(db, exchanges)
        everything = list(past.newest_first())[::-1]
        prompt = build_prompt(past, Fixed("", [], latest), bound, history_chars, tokens and Window(tokens))
    recent = list(prompt.selection.recent)
    assert recent == everything[len(everything) - len(recent) :]
    assert prompt.chars <= prompt.max_chars <= bound
    if fits(everything) and past.chars <= history_chars:
        assert recent == everything
    if everything and fits(everything[-1:]):
        assert recent
    assert sum(turn.chars for turn in recent[:-1]) <= history_chars
    if tokens and prompt.chars > len(latest):
        assert min(prompt.estimated_tokens, prompt.token_bound) <= max(tokens, 1.03 * sum(estimate_tokens([latest])))


def test_a_huge_turn_makes_a_bounded_query():
    assert len(recall_terms(" ".join(f"word{n}_{n}" for n in range(20_000)))) == MAX_QUERY_TERMS
