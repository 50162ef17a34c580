"""Where a chat stands, and the turns that it runs."""

from functools import partial

from penny.cli.connection import model_choice
from penny.cli.follow import follow
from penny.cli.output import advised, note, one_line, say
from penny.cli.transcript import label, print_question, print_turn
from penny.cli.way_out import WayOut
from penny.client import Client, EventStream, PennyError, Reason
from penny.money import counted_micros, dollars
from penny.v1 import assistant_pb2 as pb

_TURNS_SHOWN = 3


class Chat:
    def __init__(
        self,
        client: Client,
        profile: str | None,
        system: str | None,
        raw: bool,
        options: list[str],
        max_cost: int | None,
    ) -> None:
        self.client = client
        self.profile = profile
        self.system = system
        # An id, a name that its first turn will create, or empty for a new conversation.
        self.conversation = ""
        # The last message, if the daemon did not take it. The store has no turn for /retry to find.
        self.refused_text = ""
        self.is_over = False
        self._raw = raw
        self._options = options
        self._max_cost = max_cost
        self._first_choices = profile, system

    def switch(self, name: str) -> None:
        """A new conversation starts as the chat did. An existing one keeps its own profile and system text."""
        self.conversation, self.profile, self.system = "", None, None
        self.refused_text = ""
        if not (name and self.open(name)):
            self.profile, self.system = self._first_choices
            note("A new conversation.")

    def open(self, conversation: str) -> bool:
        """Show how it ended, and attach to its turn if one is running. False if it does not exist yet."""
        self.conversation = conversation
        try:
            pages = list(self.client.turns(conversation=conversation, last=_TURNS_SHOWN).pages())
        except PennyError as error:
            if error.reason != Reason.NOT_FOUND:
                raise
            return False
        found = pages[0].conversation
        self.conversation = found.id
        note(f"Conversation {label(found)}: {found.title}\n")
        for turn in (turn for page in pages for turn in page.turns):
            if turn.state == pb.RUNNING:
                self._attach(turn)
            else:
                print_turn(turn, raw=self._raw, place="chat")
        return True

    def _attach(self, turn: pb.Turn) -> None:
        print_question(turn)
        try:
            follow(
                self.client,
                self.client.replay(turn.request_id),
                as_json=False,
                raw=self._raw,
                has_new_id=False,
                place="chat",
            )
        except KeyboardInterrupt:
            note("That turn was started elsewhere, and goes on. /stop ends it.")

    def submit(self, text: str = "", *, retry: bool = False, profile: str = "") -> None:
        submit = partial(
            self.client.submit,
            text=text,
            retry=retry,
            conversation=self.conversation,
            profile=profile or self.profile or "",
            system=self.system,
            options=self._options,
        )
        stream = submit(max_cost_micros=self._max_cost)
        try:
            self._show(stream, text)
        except PennyError as error:
            way_out = WayOut(error, self._max_cost)
            if not way_out.can_be_offered():
                raise
            if way_out.offer(self.client, "chat"):
                self._show(submit(request_id=stream.request_id, max_cost_micros=way_out.max_cost), text)

    def _show(self, stream: EventStream, text: str) -> None:
        try:
            follow(self.client, stream, as_json=False, raw=self._raw, has_new_id=True, place="chat")
        finally:
            if stream.accepted:
                self.conversation = stream.accepted.conversation
            self.refused_text = "" if stream.accepted else text
        say()

    def preview(self) -> pb.PreviewContextResponse:
        return self.client.preview(
            conversation=self.conversation, profile=self.profile or "", system=self.system, options=self._options
        )

    def status(self) -> str:
        try:
            preview, today = self.preview(), self.client.budget().daily
        except PennyError as error:
            return one_line(advised(error.message, error.fix, "chat"))
        pending = counted_micros(today) - today.spent_micros
        facts = [
            model_choice(self.client, preview.profile, preview.model),
            f"context {preview.context_chars * 100 // preview.max_context_chars}%"
            + (f" ({preview.summarized_turns} turns summarized)" if preview.summarized_turns else ""),
            f"today {dollars(today.spent_micros)}{f' + {dollars(pending)} pending' if pending else ''} "
            f"of {dollars(today.limit_micros)}",
        ]
        return one_line(" · ".join(facts))
