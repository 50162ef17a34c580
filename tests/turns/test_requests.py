"""One request id, at most one generation; and the order of admission."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2

from penny.errors import Reason
from penny.v1 import assistant_pb2 as pb
from penny.v1.assistant_pb2_grpc import AssistantStub
from tests.support.home import refusal
from tests.support.provider import Gate, answer, chunk


def test_a_turn_is_accepted_streamed_and_settled(penny, provider):
    turn = penny.ask("hi", request_id="a")
    assert [event.seq for event in turn.events] == list(range(1, len(turn.events) + 1))
    assert turn.accepted.request_id == "a"
    assert turn.text == "Hello there."
    assert turn.ending == ("COMPLETED", "")
    assert turn.cost == 20
    assert penny.today() == (20, 0, 0)
    assert provider.calls[0].body["messages"] == [{"role": "user", "content": "hi"}]


def test_twenty_simultaneous_submits_of_one_id_generate_once(penny, provider):
    provider.script(answer("one", gate := Gate(), " two"))
    with ThreadPoolExecutor(20) as pool:
        followers = list(pool.map(lambda _: penny.begin(request_id="same").until("one"), range(20)))
    gate.open()
    streams = [follower.to_end().events for follower in followers]
    assert len(provider.calls) == 1
    for events in streams:
        assert events == penny.replay("same").events


def test_a_known_id_replays_whatever_became_of_the_config(penny, provider):
    first = penny.client.submit(text="hi", request_id="a")
    events = list(first)
    penny.paths.config.write_text("not toml [")
    again = penny.client.submit(text="hi", request_id="a")
    assert list(again) == events
    assert first.replayed is False
    assert again.replayed
    assert len(provider.calls) == 1


@pytest.mark.parametrize(
    "change",
    [{"text": "other"}, {"profile": "test"}, {"conversation": "x"}, {"system": ""}, {"continue_last": True}],
    ids=lambda change: next(iter(change)),
)
def test_other_content_under_a_known_id_is_a_conflict_that_names_the_field(shared, change):
    request_id = shared.ask("hi").accepted.request_id
    error = refusal(shared.ask, **{"text": "hi", "request_id": request_id} | change)
    assert error.reason == Reason.REQUEST_CONFLICT
    assert [error.details["field"]] == list(change)
    assert len(shared.provider.calls) == 1


def test_refusals_come_in_the_promised_order_and_store_nothing(penny, provider):
    provider.script(answer(gate := Gate(), "done"))
    busy = penny.begin(conversation="c")

    def reason(**settings):
        penny.configure(limits={"daily": 0}, **settings)
        return refusal(penny.ask, "x" * 200, request_id="free", conversation="c").reason

    assert reason(enabled=False, max_context_chars=100) == Reason.PROFILE_DISABLED
    assert reason(max_context_chars=100) == Reason.CONVERSATION_BUSY
    gate.open()
    busy.to_end()
    assert reason(max_context_chars=100) == Reason.INPUT_TOO_LARGE
    assert reason() == Reason.BUDGET_EXCEEDED
    refusal(penny.ask, conversation="never made")
    assert penny.sql("SELECT (SELECT count(*) FROM conversations), count(*) FROM holds") == [(1, 1)]
    penny.configure()
    assert penny.ask("anything", request_id="free").ending == ("COMPLETED", "")


def test_a_refusal_is_a_status_with_error_info_for_any_grpc_client(shared):
    with grpc.insecure_channel(f"unix://{shared.paths.socket}") as channel, pytest.raises(grpc.RpcError) as caught:
        list(AssistantStub(channel).Submit(pb.SubmitRequest(request_id="r", text="hi", profile="nope")))
    status = status_pb2.Status.FromString(dict(caught.value.trailing_metadata())["grpc-status-details-bin"])
    assert status.details[0].Unpack(info := error_details_pb2.ErrorInfo())
    assert caught.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert info.reason == "PROFILE_UNKNOWN"
    assert "test, local" in caught.value.details()


@pytest.mark.parametrize(
    "fields", [{"text": " \n"}, {"request_id": ""}, {"request_id": "a\nb"}, {"conversation": "x" * 201}]
)
def test_bad_input_is_refused_by_name(shared, fields):
    error = refusal(shared.ask, **fields)
    assert error.reason == Reason.INVALID_INPUT
    assert [error.details["field"]] == list(fields)


def test_every_cursor_gives_exactly_the_rest_live_or_stored(shared):
    gates = Gate(), Gate()
    shared.provider.script(answer(chunk(reasoning="hm"), "é\0", gates[0], "😀 two", gates[1], " three"))
    live = shared.begin().until("é")
    request_id = live.accepted.request_id
    assert refusal(shared.replay, request_id, 99).reason == Reason.BAD_CURSOR
    gates[0].open()
    seen = len(live.until("two").events)
    resumed = iter(shared.client.replay(request_id, seen - 1))
    assert next(resumed) == live.events[-1]
    gates[1].open()
    assert list(resumed) == live.to_end().events[seen:]
    for cursor in range(len(live.events) + 1):
        assert shared.replay(request_id, cursor).events == live.events[cursor:]
    assert refusal(shared.replay, request_id, len(live.events) + 1).reason == Reason.BAD_CURSOR
    assert refusal(shared.replay, "unknown").reason == Reason.NOT_FOUND
    assert refusal(shared.ask, after_seq=1).reason == Reason.BAD_CURSOR


def test_leaving_does_not_stop_a_turn_but_another_clients_stop_does(penny, provider):
    provider.script(answer("one", first := Gate(), " two", Gate(), " never"))
    penny.begin(request_id="a").until("one").leave()
    first.open()
    other = penny.begin(request_id="a").until("two")
    stopped = penny.client.stop("a")
    assert provider.calls[0].was_abandoned()
    assert other.to_end().text == "one two"
    assert other.ending == ("STOPPED", "STOPPED")
    assert other.cost is None
    assert penny.client.stop("a") == stopped
    assert penny.today() == (0, 0, other.accepted.hold_micros)


def test_stop_reports_a_turn_that_had_already_completed(shared):
    turn = shared.ask()
    assert shared.client.stop(turn.accepted.request_id).outcome == turn.outcome


def test_a_conversation_keeps_its_profile_and_system_text(penny, provider):
    penny.configure(system="Profile's.", others={"other": penny.profile(model="second")})
    conversation = penny.ask("one", profile="other", system="Mine.").accepted.conversation
    penny.ask("two", conversation=conversation)
    assert provider.calls[1].body["model"] == "second"
    assert provider.calls[1].texts == ["Mine.", "one", "Hello there.", "two"]
    penny.ask("three")
    assert provider.calls[2].texts == ["Profile's.", "three"]


def test_cut_short_answers_are_marked_and_empty_ones_left_out(shared):
    shared.provider.script(
        answer("half", finish="length"), answer(), answer(chunk(reasoning="secret thought"), gate := Gate())
    )
    conversation = shared.ask("one").accepted.conversation
    shared.ask("two", conversation=conversation)
    thinking = shared.begin("three", conversation=conversation)
    gate.wait_until_reached()
    shared.client.stop(thinking.accepted.request_id)
    shared.ask("four", conversation=conversation)
    assert shared.provider.calls[-1].texts == ["one", "half\n\n[This answer was cut short.]", "four"]


def test_an_oversized_turn_is_refused_with_both_sizes(shared):
    shared.configure(max_context_chars=100)
    assert shared.ask("😀" * 100).ending == ("COMPLETED", "")
    error = refusal(shared.ask, "😀" * 101)
    assert "101 characters" in error.message
    assert "is 100" in error.message
