"""The protocol's methods. Penny has no tools, so `cwd` and `mcpServers` are accepted and ignored."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema

from penny import __version__
from penny.acp.prompts import question_of
from penny.acp.session import Session
from penny.cli.output import advised
from penny.client.aio import AsyncClient
from penny.errors import PennyError, Reason
from penny.ids import new_conversation_id
from penny.v1 import assistant_pb2 as pb

_PROFILE_OPTION = "profile"
_INTERNAL_ERROR = -32603
_ERROR_CODES = {"NOT_FOUND": -32002, "INVALID_ARGUMENT": -32602}


async def serve(penny: AsyncClient) -> None:
    """Returns when the editor closes its end. Running turns go on in the daemon."""
    await acp.run_agent(cast(acp.Agent, Agent(penny)))


@contextmanager
def _readable_errors() -> Iterator[None]:
    try:
        yield
    except PennyError as error:
        code = _ERROR_CODES.get(error.reason.status, _INTERNAL_ERROR)
        message = advised(error.message, error.fix, "editor")
        raise acp.RequestError(code, f"Penny: {message}", {"reason": error.reason.value}) from None


class Agent:
    def __init__(self, penny: AsyncClient) -> None:
        self._penny = penny
        self._sessions: dict[str, Session] = {}

    def on_connect(self, conn: acp.Client) -> None:
        self._editor = conn

    async def initialize(self, protocol_version: int, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="penny", title="Penny", version=__version__),
            auth_methods=[],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(embedded_context=True),
                session_capabilities=schema.SessionCapabilities(list=schema.SessionListCapabilities()),
            ),
        )

    async def new_session(self, cwd: str, **_: Any) -> schema.NewSessionResponse:
        session = Session(self._penny, self._editor, new_conversation_id(), is_stored=False)
        self._sessions[session.id] = session
        with _readable_errors():
            return schema.NewSessionResponse(session_id=session.id, config_options=await self._options(session))

    async def load_session(self, cwd: str, session_id: str, **_: Any) -> schema.LoadSessionResponse:
        session = self._session(session_id)
        with _readable_errors():
            options = await self._options(session)
            await session.load()
        return schema.LoadSessionResponse(config_options=options)

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        with _readable_errors():
            page = await self._penny.conversations(page_token=cursor or "").first_page()
        sessions = [
            schema.SessionInfo(
                session_id=found.id,
                cwd=cwd or str(Path.home()),
                title=found.name or found.title,
                updated_at=datetime.fromtimestamp(found.updated_at_ms / 1000, UTC).isoformat(),
            )
            for found in page.conversations
        ]
        return schema.ListSessionsResponse(sessions=sessions, next_cursor=page.next_page_token or None)

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        session = self._session(session_id)
        with _readable_errors():
            if config_id != _PROFILE_OPTION:
                raise PennyError(Reason.INVALID_INPUT, f"the only option is '{_PROFILE_OPTION}'.")
            await self._penny.preview(profile=str(value))
            session.profile = str(value)
            return schema.SetSessionConfigOptionResponse(config_options=await self._options(session))

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _readable_errors():
            outcome = await self._session(session_id).prompt(question_of(prompt))
        if outcome.state == pb.COMPLETED:
            return schema.PromptResponse(stop_reason="end_turn")
        if outcome.state == pb.TRUNCATED:
            return schema.PromptResponse(stop_reason="max_tokens")
        if outcome.state == pb.STOPPED:
            return schema.PromptResponse(stop_reason="cancelled")
        message = advised(outcome.message, outcome.fix, "editor")
        raise acp.RequestError(_INTERNAL_ERROR, f"Penny: {message}", {"reason": outcome.reason})

    async def cancel(self, session_id: str, **_: Any) -> None:
        await self._session(session_id).cancel()

    def _session(self, session_id: str) -> Session:
        if session_id not in self._sessions:
            self._sessions[session_id] = Session(self._penny, self._editor, session_id, is_stored=True)
        return self._sessions[session_id]

    async def _options(self, session: Session) -> list[Any]:
        current = await session.current_profile()
        try:
            listed = await self._penny.profiles(names_only=True).first_page()
        except PennyError as error:
            if error.reason != Reason.CONFIG_INVALID:
                raise
            return []  # History can still be read, and a prompt will say what is wrong.
        current = current or next((profile.name for profile in listed.profiles if profile.is_default), "")
        choices = [
            schema.SessionConfigSelectOption(value=profile.name, name=profile.name, description=profile.model)
            for profile in listed.profiles
            if profile.enabled or profile.name == current
        ]
        if current and all(choice.value != current for choice in choices):  # Such as PROFILE:MODEL.
            choices.append(schema.SessionConfigSelectOption(value=current, name=current))
        option = schema.SessionConfigOptionSelect(
            id=_PROFILE_OPTION, name="Profile", category="model", current_value=current, options=choices
        )
        return [option]
