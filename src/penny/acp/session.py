"""One editor session: sends its conversation's events to the editor."""

import asyncio
from contextlib import suppress

from acp import Client as Editor
from acp import schema

from penny.cli.output import advised, advised_notices
from penny.client.aio import AsyncClient, AsyncEventStream
from penny.errors import PennyError, Reason
from penny.ids import new_request_id
from penny.money import MICROS_PER_DOLLAR
from penny.v1 import assistant_pb2 as pb

# Penny bounds context in characters, and editors draw their meter in tokens.
_CHARS_PER_TOKEN = 4
_STOP_RETRY_S = 0.02


class Session:
    def __init__(self, penny: AsyncClient, editor: Editor, conversation: str, *, is_stored: bool) -> None:
        self.id = conversation
        # The editor's choice. Empty means the conversation's last, else the default.
        self.profile = ""
        self._penny = penny
        self._editor = editor
        # Editors open sessions that are never used, so a new one is stored only with its first turn.
        self._is_stored = is_stored
        self._running: set[str] = set()
        # Those of them that a prompt is relaying.
        self._prompted: set[str] = set()
        self._cancelled: set[str] = set()
        self._follower: asyncio.Task[None] | None = None

    async def prompt(self, question: pb.Question) -> pb.Outcome:
        request_id = new_request_id()
        self._running.add(request_id)
        self._prompted.add(request_id)
        try:
            if self._is_stored:
                await self.stored()  # Submit would take a deleted conversation's id for a new name.
            stream = self._penny.submit(
                request_id=request_id,
                conversation=self.id if self._is_stored else "",
                new_conversation_id="" if self._is_stored else self.id,
                profile=self.profile,
                text=question.text,
                attachments=question.attachments,
            )
            outcome = await self._relay(stream)
            # The editor must hear that its cancel was taken, even if the answer ended first.
            return pb.Outcome(state=pb.STOPPED) if request_id in self._cancelled else outcome
        finally:
            self._running.discard(request_id)
            self._prompted.discard(request_id)
            self._cancelled.discard(request_id)

    async def cancel(self) -> None:
        self._cancelled |= self._running
        for request_id in list(self._running):
            while request_id in self._running:
                try:
                    await self._penny.stop(request_id)
                    break
                except PennyError:
                    await asyncio.sleep(_STOP_RETRY_S)  # The stop overtook its own Submit.

    async def load(self) -> None:
        """Replay the history. A turn that is running is replayed as far as it has come, then followed."""
        if self._follower:
            self._follower.cancel()
        if not self._is_stored:
            return
        async for turn in self._penny.turns(conversation=self.id):
            if not turn.replaced:
                await self._replay(turn)

    async def stored(self) -> pb.ListTurnsResponse:
        return await self._penny.turns(conversation=self.id, last=1, with_cost=True).first_page()

    async def current_profile(self) -> str:
        return self.profile or ((await self.stored()).conversation.profile if self._is_stored else "")

    async def _replay(self, turn: pb.Turn) -> None:
        await self._send(schema.UserMessageChunk, turn.text)
        await self._send(schema.AgentThoughtChunk, turn.reasoning)
        await self._send(schema.AgentMessageChunk, turn.answer)
        if turn.state != pb.RUNNING:
            await self._mark_ending(turn.outcome)
        elif turn.request_id not in self._prompted:
            self._follower = asyncio.create_task(self._follow(turn))

    async def _follow(self, turn: pb.Turn) -> None:
        self._running.add(turn.request_id)
        try:
            with suppress(PennyError, OSError):
                stream = self._penny.replay(turn.request_id)
                await self._mark_ending(await self._relay(stream, len(turn.answer), len(turn.reasoning)))
        finally:
            self._running.discard(turn.request_id)

    async def _relay(self, stream: AsyncEventStream, shown_output: int = 0, shown_reasoning: int = 0) -> pb.Outcome:
        async for event in stream:
            output, reasoning = event.output.text, event.reasoning.text
            if event.HasField("accepted") and stream.replayed is not None:
                self._is_stored = True
                await self._announce(event.accepted)
            await self._send(schema.AgentThoughtChunk, reasoning[shown_reasoning:])
            await self._send(schema.AgentMessageChunk, output[shown_output:])
            shown_output, shown_reasoning = max(0, shown_output - len(output)), max(0, shown_reasoning - len(reasoning))
        assert stream.accepted and stream.outcome, "the stream began at the first event"
        await self._report_usage(stream.accepted, stream.outcome)
        return stream.outcome

    async def _announce(self, accepted: pb.Accepted) -> None:
        download = [f"Downloading {accepted.model}, once only."] * accepted.downloads_model
        for notice in (*advised_notices(accepted, "editor"), *download):
            await self._send(schema.AgentThoughtChunk, f"Penny: {notice}\n\n")

    async def _mark_ending(self, outcome: pb.Outcome) -> None:
        if outcome.state != pb.COMPLETED:
            message = advised(outcome.message, outcome.fix, "editor")
            ending = ": ".join(filter(None, [pb.State.Name(outcome.state).lower(), message]))
            await self._send(schema.AgentMessageChunk, f"\n\n*[{ending}]*")

    async def _report_usage(self, accepted: pb.Accepted, outcome: pb.Outcome) -> None:
        try:
            cost_micros = (await self.stored()).cost_micros
        except PennyError as error:
            if error.reason != Reason.NOT_FOUND:
                raise
            return
        used = outcome.usage.input_tokens + outcome.usage.output_tokens or accepted.context_chars // _CHARS_PER_TOKEN
        update = schema.UsageUpdate(
            used=used,
            size=max(used, accepted.max_context_chars // _CHARS_PER_TOKEN),
            cost=schema.Cost(amount=cost_micros / MICROS_PER_DOLLAR, currency="USD"),
        )
        await self._editor.session_update(session_id=self.id, update=update)

    async def _send(
        self, kind: type[schema.UserMessageChunk | schema.AgentThoughtChunk | schema.AgentMessageChunk], text: str
    ) -> None:
        if text:
            await self._editor.session_update(
                session_id=self.id, update=kind(content=schema.TextContentBlock(text=text))
            )
