"""Holds use the provider's counts where those can be believed, and a refusal gives the ways out."""

import pytest

from penny.errors import Reason
from tests.support.dialects import speak
from tests.support.home import refusal
from tests.support.provider import Gate, Reply, answer, event, http_error, json_reply

LOG = "".join(f"2027-01-04 12:00:{line % 60:02} INFO worker {line} finished its batch\n" for line in range(6000))[
    :300_000
]
DOLLAR = 1_000_000
DOLLAR_HOLD = {"input_price": 0, "output_price": 1000, "max_output_tokens": 1000}


def tokens_in(call):
    return len(str(call.body)) // 4


def claude(call):
    """It counts four characters to a token."""
    if call.path.endswith("/count_tokens"):
        return json_reply({"input_tokens": tokens_in(call)})
    return Reply(
        [
            event({"type": "message_start", "message": {"usage": {"input_tokens": tokens_in(call)}}}),
            event({"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Noted."}}),
            event({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}}),
            event({"type": "message_stop"}),
        ]
    )


@pytest.fixture
def opus(penny, provider):
    speak(
        penny, provider, "anthropic", preset="anthropic", model="claude-opus-5-5", input_price=None, output_price=None
    )
    provider.default = claude
    return penny


def test_a_300_kb_log_and_a_follow_up_go_whole_to_opus_under_the_default_limits(opus, provider):
    opus.ok("-s", "Be brief.", "What failed?", stdin=LOG)
    opus.ok("-c", "And then?")
    first, follow_up = provider.calls
    assert repr(LOG)[1:-1] in str(first.body)
    assert repr(LOG)[1:-1] in str(follow_up.body)
    assert not any(turn.outcome.overrun for turn in opus.stored_turns())


def test_a_prompt_too_dear_by_its_bytes_is_held_by_the_providers_count(opus, provider):
    opus.ok("What failed?", stdin=LOG * 2)
    assert [call.path for call in provider.calls] == ["/v1/messages/count_tokens", "/v1/messages"]


def test_neither_a_preview_nor_a_turn_that_fits_asks_for_a_count(opus, provider):
    assert opus.preview(LOG * 2).hold_micros > 2 * DOLLAR
    opus.ask()
    assert [call.path for call in provider.calls] == ["/v1/messages"]


@pytest.mark.parametrize("reply", [json_reply({"input_tokens": 50}), json_reply([]), http_error(404), http_error(500)])
def test_without_a_believable_count_the_bound_from_bytes_stands(opus, provider, reply):
    provider.script(reply)
    assert "send less" in refusal(opus.ask, LOG * 2).message
    assert len(provider.calls) == 1


@pytest.mark.parametrize(
    ("protocol", "preset", "path", "field"),
    [
        ("gemini", None, "/v1beta/models/m:countTokens", "totalTokens"),
        ("openai-responses", None, "/v1/responses/input_tokens", "input_tokens"),
        ("openai", "openai", "/v1/responses/input_tokens", "input_tokens"),
    ],
)
def test_each_counting_endpoint(shared, protocol, preset, path, field):
    dialect = speak(
        shared, shared.provider, protocol, preset=preset, max_context_chars=400_000, limits={"per_turn": 0.2}
    )
    shared.provider.script(json_reply({field: 70_000}), dialect.reply(dialect.text("a"), *dialect.end("stop")))
    assert shared.ask(LOG).accepted.hold_micros > 70_000 * 1.1
    assert shared.provider.calls[0].path == path


@pytest.mark.parametrize(
    ("reported", "choice", "is_tight"), [(20_000, "", True), (10, "", False), (20_000, "other", False)]
)
def test_a_count_holds_only_for_its_model_and_if_it_can_be_believed(shared, reported, choice, is_tight):
    shared.configure(output_price=0, others={"other": shared.profile(model="n", output_price=0)})
    shared.provider.script(answer("a", tokens=(reported, 1)))
    conversation = shared.ask(LOG[:80_000]).accepted.conversation
    hold = shared.preview("y" * 3000, conversation=conversation, profile=choice).hold_micros
    assert 25_000 < hold < 26_000 if is_tight else hold > 83_000


def test_a_hold_covers_the_true_count_as_a_conversation_is_cut_and_changed(penny, provider):
    """The provider counts a token for each byte of digits, and for every four bytes of anything else."""

    def count(call):
        text = "".join(call.texts)
        digits = sum(map(str.isdigit, text))
        return answer("7" * 300, tokens=(digits + (len(text) - digits) // 4, 300))

    penny.configure(output_price=0, history_chars=20_000)
    provider.default = count
    for number in range(60):
        if number == 30:
            penny.ok("pin", "-n", "c", "8" * 5000)
        text = f"{number} " + ("1234567890" * 300 if number % 7 == 0 else "some plain words " * 80)
        system = "9" * 4000 if number == 45 else None
        assert not penny.ask(text, conversation="c", system=system).outcome.overrun


def stop_one(penny, provider):
    provider.script(answer("four", Gate()))
    turn = penny.begin().until("four")
    penny.client.stop(turn.accepted.request_id)


def test_a_refusal_offers_to_close_the_stopped_turns_and_no_others(penny, provider):
    penny.configure(**DOLLAR_HOLD)
    provider.script(answer("a", tokens=None))
    penny.ask()
    for _ in range(4):
        stop_one(penny, provider)
    details = refusal(penny.ask).details
    assert (details["stopped_holds"], details["stopped_micros"], details["stopped_estimate_micros"]) == (
        "4",
        "4000000",
        "4000",
    )
    penny.client.resolve_holds(stopped=True, estimate=True)
    assert penny.today() == (4000, 0, DOLLAR)


def test_the_standing_choice_closes_a_stopped_turn_at_its_labelled_estimate(penny, provider):
    penny.configure(limits={"stopped": "estimate"}, **DOLLAR_HOLD)
    stop_one(penny, provider)
    provider.script(answer("a", tokens=None))
    penny.ask()
    assert penny.today() == (1000, 0, DOLLAR)
    assert penny.json("usage")[0]["total"]["estimated_micros"] == 1000


def test_max_cost_replaces_per_turn_and_nothing_else(penny):
    penny.configure(limits={"per_turn": 0.5}, budget={"per_turn": 0.6}, **DOLLAR_HOLD)
    offered = int(refusal(penny.ask).details["max_cost_micros"])
    first = penny.ask(request_id="r", max_cost_micros=offered)
    assert penny.ask(request_id="r") == first
    penny.configure(limits={"daily": 0.9}, **DOLLAR_HOLD)
    assert refusal(penny.ask, max_cost_micros=9 * DOLLAR).details["limit"] == "daily"
    penny.configure(**DOLLAR_HOLD)
    assert refusal(penny.ask, max_cost_micros=1000).details["limit"] == "max_cost"


def test_a_refusal_names_every_obstacle_and_only_advice_that_can_work(shared):
    shared.configure(limits={"per_turn": 0.5, "daily": 0.8}, budget={"monthly": 0.9}, **DOLLAR_HOLD)
    error = refusal(shared.ask)
    for words in ("per-turn budget of $0.50", "daily budget of $0.80", "monthly budget of $0.90 for profile 'test'"):
        assert words in error.message
    assert "send less" not in error.message
    assert "Room returns" not in error.message
    assert "max_cost_micros" not in error.details


def test_the_suggested_cap_is_admitted(penny):
    penny.configure(limits={"per_turn": 0.5}, **DOLLAR_HOLD)
    assert "lower max_output_tokens to 500" in refusal(penny.ask).message
    assert penny.ask(options=["max_output_tokens=500"]).ending[0] == "COMPLETED"


def test_reasoning_that_cannot_be_capped_gets_advice_that_works(penny):
    grok = {"model": "grok-9", "context_tokens": 1_000_000, "output_price": 3}
    penny.configure(**grok)
    message = refusal(penny.ask).message
    assert "max_output_tokens" not in message
    suggested = int(message.partition("max_reasoning_tokens to ")[2].split()[0])
    penny.configure(max_reasoning_tokens=suggested, **grok)
    assert penny.ask().ending[0] == "COMPLETED"


def test_a_turn_that_is_too_large_and_too_dear_is_told_both(shared):
    shared.configure(input_price=10)
    error = refusal(shared.ask, LOG)
    assert error.reason == Reason.INPUT_TOO_LARGE
    assert "per-turn budget" in error.message


def test_a_generous_default_cap_gives_way_before_a_turn_is_refused(opus, provider):
    generous = opus.ask()
    opus.ask(max_cost_micros=generous.accepted.hold_micros * 2 // 3)
    first, second = (call.body["max_tokens"] for call in provider.calls)
    assert 8192 <= second < first
