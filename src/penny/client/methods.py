"""A method for each RPC, declared once for both clients.

A method takes the fields of its request as keywords. Its kind says what it returns:

    kind     Client                      AsyncClient
    Unary    the response                the same, awaited
    Report   the pages, as one response  the same, awaited
    Listed   Listing                     AsyncListing
    Stream   an iterator                 an async iterator
    Events   EventStream                 AsyncEventStream

A new RPC needs one line in `Methods`.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, MutableSequence, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from google.protobuf.message import Message

from penny.ids import new_request_id
from penny.v1 import assistant_pb2 as pb

if TYPE_CHECKING:
    from penny.client.aio import AsyncClient, AsyncEventStream, AsyncListing
    from penny.client.blocking import Client, EventStream, Listing

_Fields = ParamSpec("_Fields")
_Response = TypeVar("_Response", bound=Message)
_Item = TypeVar("_Item")


class Method(Generic[_Fields, _Response]):
    """Each kind overloads `__get__`, which is how one declaration has one type on `Client` and another on asyncio."""

    def __init__(self, request: Callable[_Fields, Message], response: type[_Response]) -> None:
        self.request = request
        self.response = response

    def _bind(self, client: Any, send: Callable[[Any], object]) -> Any:
        return self if client is None else lambda *values, **fields: send(self.request(*values, **fields))


class Unary(Method[_Fields, _Response]):
    @overload
    def __get__(self, client: Client, owner: type) -> Callable[_Fields, _Response]: ...
    @overload
    def __get__(self, client: AsyncClient, owner: type) -> Callable[_Fields, Coroutine[Any, Any, _Response]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self._bind(client, lambda request: client.call(request, self.response))


class Report(Method[_Fields, _Response]):
    def __init__(
        self,
        request: Callable[_Fields, Message],
        response: type[_Response],
        rows: Callable[[_Response], MutableSequence[Any]],
    ) -> None:
        super().__init__(request, response)
        self._rows = rows

    @overload
    def __get__(self, client: Client, owner: type) -> Callable[_Fields, _Response]: ...
    @overload
    def __get__(self, client: AsyncClient, owner: type) -> Callable[_Fields, Coroutine[Any, Any, _Response]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self._bind(client, lambda request: client._report(request, self.response, self._rows))


class Listed(Method[_Fields, _Response], Generic[_Fields, _Response, _Item]):
    def __init__(
        self,
        request: Callable[_Fields, Message],
        response: type[_Response],
        items: Callable[[_Response], Sequence[_Item]],
    ) -> None:
        super().__init__(request, response)
        self._items = items

    @overload
    def __get__(self, client: Client, owner: type) -> Callable[_Fields, Listing[_Response, _Item]]: ...
    @overload
    def __get__(self, client: AsyncClient, owner: type) -> Callable[_Fields, AsyncListing[_Response, _Item]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self._bind(client, lambda request: client._listing(client, request, self.response, self._items))


class Stream(Method[_Fields, _Response]):
    @overload
    def __get__(self, client: Client, owner: type) -> Callable[_Fields, Iterator[_Response]]: ...
    @overload
    def __get__(self, client: AsyncClient, owner: type) -> Callable[_Fields, AsyncIterator[_Response]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self._bind(client, lambda request: client.stream(request, self.response))


class Events(Method[_Fields, _Response]):
    @overload
    def __get__(self, client: Client, owner: type) -> Callable[_Fields, EventStream]: ...
    @overload
    def __get__(self, client: AsyncClient, owner: type) -> Callable[_Fields, AsyncEventStream]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self._bind(client, lambda request: client._event_stream(client, request))


def _with_request_id(request: Callable[_Fields, Message]) -> Callable[_Fields, Message]:
    """Generates one if none is given, which makes it safe to send the request again."""

    def build(*values: _Fields.args, **fields: _Fields.kwargs) -> Message:
        if fields.get("request_id") is None:
            fields["request_id"] = new_request_id()
        return request(*values, **fields)

    return build


# These two take their fields by position as well.
def _replay_request(request_id: str, after_seq: int = 0) -> pb.ReplayRequest:
    return pb.ReplayRequest(request_id=request_id, after_seq=after_seq)


def _stop_request(request_id: str) -> pb.StopRequest:
    return pb.StopRequest(request_id=request_id)


class Methods:
    """In the order of assistant.proto, which explains each."""

    submit = Events(_with_request_id(pb.SubmitRequest), pb.Event)
    replay = Events(_replay_request, pb.Event)
    stop = Unary(_stop_request, pb.Execution)
    preview = Unary(pb.PreviewContextRequest, pb.PreviewContextResponse)
    locate = Unary(pb.LocateRequest, pb.LocateResponse)
    watch_download = Stream(pb.WatchDownloadRequest, pb.DownloadProgress)

    budget = Report(pb.GetBudgetRequest, pb.Budget, lambda page: page.unresolved_holds)
    resolve_holds = Unary(pb.ResolveHoldsRequest, pb.ResolveHoldsResponse)
    usage = Report(pb.GetUsageRequest, pb.UsageReport, lambda page: page.rows)

    add_pin = Unary(pb.AddPinRequest, pb.Pin)
    remove_pin = Unary(pb.RemovePinRequest, pb.Pin)
    pins = Listed(pb.ListPinsRequest, pb.ListPinsResponse, lambda page: page.pins)

    conversations = Listed(pb.ListConversationsRequest, pb.ListConversationsResponse, lambda page: page.conversations)
    turns = Listed(pb.ListTurnsRequest, pb.ListTurnsResponse, lambda page: page.turns)
    prompts = Listed(pb.ListPromptsRequest, pb.ListPromptsResponse, lambda page: page.texts)
    search = Listed(pb.SearchRequest, pb.SearchResponse, lambda page: page.hits)
    fork = Unary(_with_request_id(pb.ForkConversationRequest), pb.Conversation)
    rename = Unary(pb.RenameConversationRequest, pb.Conversation)
    import_history = Unary(pb.ImportRequest, pb.ImportResponse)
    backup = Stream(pb.BackupRequest, pb.BackupPiece)
    restore = Unary(pb.RestoreRequest, pb.RestoreResponse)
    delete = Unary(pb.DeleteConversationRequest, pb.DeleteConversationResponse)
    delete_many = Unary(pb.DeleteConversationsRequest, pb.DeleteConversationsResponse)

    profiles = Listed(pb.ListProfilesRequest, pb.ListProfilesResponse, lambda page: page.profiles)
    presets = Listed(pb.ListPresetsRequest, pb.ListPresetsResponse, lambda page: page.presets)
    models = Listed(pb.ListModelsRequest, pb.ListModelsResponse, lambda page: page.models)
    add_profile = Unary(pb.AddProfileRequest, pb.Profile)
    update_profile = Unary(pb.UpdateProfileRequest, pb.Profile)
    remove_profile = Unary(pb.RemoveProfileRequest, pb.RemoveProfileResponse)
    set_limits = Unary(pb.SetLimitsRequest, pb.SetLimitsResponse)
    set_key = Unary(pb.SetKeyRequest, pb.StoredKey)
    remove_key = Unary(pb.RemoveKeyRequest, pb.StoredKey)
    keys = Listed(pb.ListKeysRequest, pb.ListKeysResponse, lambda page: page.keys)

    diagnose = Unary(pb.DiagnoseRequest, pb.DiagnoseResponse)
    status = Unary(pb.GetStatusRequest, pb.Status)
    shutdown = Unary(pb.ShutdownRequest, pb.ShutdownResponse)
