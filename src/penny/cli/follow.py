"""Shows a turn's events as they come, and gives its exit code."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable
from typing import Self

from penny.cli.commands import EXIT_CTRL_C
from penny.cli.connection import model_choice
from penny.cli.output import Place, advised, advised_notices, complain, counted, note, warn
from penny.cli.views import JsonView, TerminalView, View
from penny.client import Client, EventStream, PennyError
from penny.money import dollars
from penny.v1 import assistant_pb2 as pb

EXIT_CODES = {pb.COMPLETED: 0, pb.FAILED: 1, pb.STOPPED: 5, pb.INTERRUPTED: 5, pb.TRUNCATED: 6}
# Takes a whole answer and whether it is complete, and gives what to print in its place.
Extract = Callable[[str, bool], str]


def follow(
    client: Client,
    stream: EventStream,
    *,
    as_json: bool,
    raw: bool,
    has_new_id: bool,
    place: Place = "shell",
    extract: Extract | None = None,
) -> int:
    """`has_new_id` means a Submit whose id was unused just before. Ctrl-C stops only a turn that it started."""
    view = JsonView() if as_json else TerminalView(raw=raw or bool(extract)) if sys.stdout.isatty() else View()
    if extract:
        view = _ExtractView(view, extract)
    with _CtrlC(client, stream.request_id, may_be_ours=has_new_id) as ctrl_c, contextlib.closing(view):
        for event in stream:
            if event.HasField("accepted"):
                announce(stream, event.accepted, has_new_id, place)
                ctrl_c.decide(is_ours=_started_it(stream, has_new_id))
                _await_model(client, event.accepted)
            view.show(event)
    # With the cursor past the end there was no outcome to read, and stopping a finished turn only reports it.
    outcome = stream.outcome or client.stop(stream.request_id).outcome
    _report(outcome, stream.request_id, place)
    if view.is_for_person and sys.stderr.isatty():
        note(_footer(client, stream.accepted or pb.Accepted(), outcome))
    return EXIT_CTRL_C if ctrl_c.was_pressed and outcome.state == pb.STOPPED else EXIT_CODES[outcome.state]


def code_alone(answer: str, _is_complete: bool) -> str:
    from penny.cli.extraction import code_of

    return code_of(answer)


def announce(stream: EventStream, accepted: pb.Accepted, has_new_id: bool, place: Place = "shell") -> None:
    if _started_it(stream, has_new_id):
        if accepted.created_name:
            note(f"penny: started a new conversation named '{accepted.created_name}'.")
        for notice in advised_notices(accepted, place):
            warn(notice)
    elif stream.replayed:
        note(f"penny: replaying request {accepted.request_id}; nothing new is generated.")


def _started_it(stream: EventStream, has_new_id: bool) -> bool:
    return stream.replayed is False or (has_new_id and stream.resubmitted)


def cost_text(outcome: pb.Outcome) -> str:
    return dollars(outcome.cost_micros) if outcome.HasField("cost_micros") else "cost unknown"


def _await_model(client: Client, accepted: pb.Accepted) -> None:
    if accepted.downloads_model:
        from penny.cli.progress import show_download

        # The event stream reports a lost daemon, and knows how to resume.
        with contextlib.suppress(PennyError):
            show_download(client.watch_download(request_id=accepted.request_id))


def _report(outcome: pb.Outcome, request_id: str, place: Place) -> None:
    if outcome.state != pb.COMPLETED:
        tell = complain if outcome.state == pb.FAILED else warn
        message = advised(outcome.message, outcome.fix, place, request_id=request_id)
        tell(f"{pb.State.Name(outcome.state).lower()}: {message.rstrip('.')}. (request {request_id})")
    if outcome.overrun:
        warn(f"this turn cost {cost_text(outcome)}, more than its hold. The whole cost is recorded.")


def _footer(client: Client, accepted: pb.Accepted, outcome: pb.Outcome) -> str:
    is_daemon_gone = outcome.state == pb.INTERRUPTED  # A call would start it again.
    choice = accepted.profile if is_daemon_gone else model_choice(client, accepted.profile, accepted.model)
    usage, facts = outcome.usage, [choice]
    if outcome.HasField("usage"):
        cached = f" ({usage.cached_input_tokens:,} cached)" if usage.cached_input_tokens else ""
        facts.append(f"{usage.input_tokens:,} in{cached}, {usage.output_tokens:,} out")
    facts.append(cost_text(outcome))
    if outcome.HasField("duration_ms"):
        facts.append(f"{outcome.duration_ms / 1000:.1f} s")
    if accepted.summarized_turns:
        facts.append(f"{counted(accepted.summarized_turns, 'older turn')} summarized")
    return " · ".join(filter(None, facts))


class _ExtractView(View):
    """Holds the text back until the outcome, and lets all else through."""

    def __init__(self, inner: View, extract: Extract) -> None:
        self.is_for_person = inner.is_for_person
        self._inner = inner
        self._extract = extract
        self._pieces: list[str] = []

    def show(self, event: pb.Event) -> None:
        if event.output.text:
            self._pieces.append(event.output.text)
            return
        self._inner.show(event)
        if event.HasField("outcome") and (
            text := self._extract("".join(self._pieces), event.outcome.state == pb.COMPLETED)
        ):
            self._inner.write(text)

    def close(self) -> None:
        self._inner.close()


class _CtrlC:
    """On our own turn the first Ctrl-C asks for a stop, and the stream goes on to its outcome. Any other leaves.

    One that comes before the daemon has said whose turn it is waits for that answer.
    """

    def __init__(self, client: Client, request_id: str, *, may_be_ours: bool) -> None:
        self.was_pressed = False
        self._client = client
        self._request_id = request_id
        self._is_ours = None if may_be_ours else False

    def __enter__(self) -> Self:
        self._previous = signal.signal(signal.SIGINT, self._on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        signal.signal(signal.SIGINT, self._previous)

    def decide(self, *, is_ours: bool) -> None:
        self._is_ours = is_ours
        if self.was_pressed:
            self._act()

    def _on_signal(self, *_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self.was_pressed = True
        if self._is_ours is not None:
            self._act()

    def _act(self) -> None:
        if not self._is_ours:
            raise KeyboardInterrupt
        threading.Thread(target=self._stop, daemon=True).start()

    def _stop(self) -> None:
        # The event stream reports a lost daemon.
        with contextlib.suppress(PennyError):
            self._client.stop(self._request_id)
