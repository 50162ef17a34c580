"""Shows an execution's events as they come, and gives its exit code."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator

from penny.cli.output import complain, note, warn
from penny.cli.terminal import TerminalView
from penny.cli.views import JsonView, View
from penny.client import Client, EventStream, PennyError, Reason
from penny.money import dollars
from penny.v1 import assistant_pb2 as pb

EXIT_CODES = {pb.COMPLETED: 0, pb.FAILED: 1, pb.STOPPED: 5, pb.INTERRUPTED: 5, pb.TRUNCATED: 6}
EXIT_CTRL_C = 130
_STOP_RETRY_S = 0.02


def follow(client: Client, stream: EventStream, *, as_json: bool, raw: bool, is_ours: bool) -> int:
    """`is_ours` makes Ctrl-C stop the turn. Otherwise it only leaves."""
    view = JsonView() if as_json else TerminalView(raw=raw) if sys.stdout.isatty() else View()
    with _stop_on_ctrl_c(client, stream.request_id, is_ours) as pressed, contextlib.closing(view):
        for event in stream:
            if event.HasField("accepted"):
                announce(event.accepted, is_new=stream.replayed is False, is_replayed=bool(stream.replayed))
                _await_model(client, event.accepted)
            view.show(event)
    # With the cursor past the end there was no outcome to read, and stopping a finished turn only reports it.
    outcome = stream.outcome or client.stop(stream.request_id).outcome
    _report(stream.accepted or pb.Accepted(), outcome, stream.request_id, with_footer=view.is_for_person)
    return EXIT_CTRL_C if pressed.is_set() and outcome.state == pb.STOPPED else EXIT_CODES[outcome.state]


def announce(accepted: pb.Accepted, *, is_new: bool, is_replayed: bool) -> None:
    if is_replayed:
        note(f"penny: replaying request {accepted.request_id}; nothing new is generated.")
    if is_new:
        if accepted.created_name:
            note(f"penny: started a new conversation named '{accepted.created_name}'.")
        for notice in accepted.notices:
            warn(notice)


def cost_text(outcome: pb.Outcome) -> str:
    return dollars(outcome.cost_micros) if outcome.HasField("cost_micros") else "cost unknown"


def _await_model(client: Client, accepted: pb.Accepted) -> None:
    if accepted.downloads_model:
        from penny.cli.progress import show_download

        # The event stream reports a lost daemon, and knows how to resume.
        with contextlib.suppress(PennyError):
            show_download(client.stream(pb.WatchDownloadRequest(request_id=accepted.request_id), pb.DownloadProgress))


def _report(accepted: pb.Accepted, outcome: pb.Outcome, request_id: str, *, with_footer: bool) -> None:
    if outcome.state != pb.COMPLETED:
        tell = complain if outcome.state == pb.FAILED else warn
        tell(f"{pb.State.Name(outcome.state).lower()}: {outcome.message.rstrip('.')}. (request {request_id})")
    if outcome.overrun:
        warn(f"this turn cost {cost_text(outcome)}, more than its hold. The whole cost is recorded.")
    if with_footer and sys.stderr.isatty():
        note(_footer(accepted, outcome))


def _footer(accepted: pb.Accepted, outcome: pb.Outcome) -> str:
    usage, facts = outcome.usage, [accepted.profile]
    if outcome.HasField("usage"):
        cached = f" ({usage.cached_input_tokens:,} cached)" if usage.cached_input_tokens else ""
        facts.append(f"{usage.input_tokens:,} in{cached}, {usage.output_tokens:,} out")
    facts.append(cost_text(outcome))
    if outcome.HasField("duration_ms"):
        facts.append(f"{outcome.duration_ms / 1000:.1f} s")
    if accepted.summarized_turns:
        facts.append(f"{accepted.summarized_turns} older turns summarized")
    return " · ".join(filter(None, facts))


@contextlib.contextmanager
def _stop_on_ctrl_c(client: Client, request_id: str, is_enabled: bool) -> Iterator[threading.Event]:
    """The first Ctrl-C asks for a stop, and the stream goes on to its outcome. A second one leaves at once."""
    pressed, left = threading.Event(), threading.Event()

    def stop() -> None:
        while not left.is_set():
            try:
                client.stop(request_id)
                return
            except PennyError as error:
                if error.reason != Reason.NOT_FOUND:
                    return
                left.wait(_STOP_RETRY_S)  # The stop overtook its own Submit.

    def on_ctrl_c(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pressed.set()
        threading.Thread(target=stop, daemon=True).start()

    previous = signal.signal(signal.SIGINT, on_ctrl_c if is_enabled else signal.default_int_handler)
    try:
        yield pressed
    finally:
        left.set()
        signal.signal(signal.SIGINT, previous)
