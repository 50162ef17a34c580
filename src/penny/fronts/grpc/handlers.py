"""Turns plain coroutines into gRPC handlers, and errors into statuses with a stable reason."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

import grpc
import structlog
from google.protobuf import any_pb2
from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2

from penny import __version__
from penny.errors import ERROR_DOMAIN, Fix, PennyError, Reason
from penny.v1 import assistant_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["Assistant"]
# Statuses travel as headers, which clients limit to 8 KiB in all.
_MAX_MESSAGE_BYTES = 1400
_VERSION = ("penny-version", __version__)

_Context = grpc.aio.ServicerContext[Any, Any]

log = structlog.get_logger()


class Stream(NamedTuple):
    messages: AsyncIterator[Message]
    metadata: tuple[tuple[str, str], ...] = ()


_Request = TypeVar("_Request", bound=Message)
_Response = Awaitable[Message | Stream]


class Service:
    def __init__(self) -> None:
        self._methods: dict[str, Callable[[Any, str], _Response]] = {}

    def add(self, request: type[_Request], method: Callable[[_Request], _Response]) -> None:
        self.add_with_caller(request, lambda given, _: method(given))

    def add_with_caller(self, request: type[_Request], method: Callable[[_Request, str], _Response]) -> None:
        self._methods[request.__name__] = method

    def handler(self) -> grpc.GenericRpcHandler:
        handlers = {}
        for rpc in SERVICE.methods:
            make: Any = (
                grpc.unary_stream_rpc_method_handler if rpc.server_streaming else grpc.unary_unary_rpc_method_handler
            )
            handlers[rpc.name] = make(
                _handler(rpc.name, self._methods[rpc.input_type.name]),
                request_deserializer=getattr(pb, rpc.input_type.name).FromString,
                response_serializer=getattr(pb, rpc.output_type.name).SerializeToString,
            )
        return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)


def _handler(
    name: str, method: Callable[[Any, str], _Response]
) -> Callable[[Message, _Context], Awaitable[Message | None]]:
    async def handle(request: Message, context: _Context) -> Message | None:
        try:
            response = await method(request, _caller(context))
            if not isinstance(response, Stream):
                context.set_trailing_metadata((_VERSION,))
                return response
            await context.send_initial_metadata((_VERSION, *response.metadata))
            async for message in response.messages:
                await context.write(message)
            return None
        except PennyError as error:
            refusal = error
        except grpc.aio.BaseError:  # The client left during a write.
            return None
        except OSError as error:
            refusal = PennyError(Reason.STORE_FAULT, f"{error.filename or 'a file'}: {error.strerror}.")
        except Exception as error:
            log.error("call crashed", method=name, request_id=getattr(request, "request_id", ""), exc_info=error)
            refusal = PennyError(
                Reason.INTERNAL, f"a fault in Penny ({type(error).__name__}). See the daemon's log.", Fix("read_log")
            )
        await _abort(context, refusal)
        return None

    return handle


def _caller(context: _Context) -> str:
    for key, value in context.invocation_metadata() or ():
        if key == "penny-caller" and value in ("terminal", "script"):
            return str(value)
    return ""


async def _abort(context: _Context, error: PennyError) -> None:
    code = grpc.StatusCode[error.reason.status]
    message = error.message.encode(errors="replace")[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
    fix = {"fix": error.fix.action, "fix_target": error.fix.target}
    metadata = error.details | {name: value for name, value in fix.items() if value}
    info = any_pb2.Any()
    info.Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain=ERROR_DOMAIN, metadata=metadata))
    status = status_pb2.Status(code=code.value[0], message=message, details=[info])
    await context.abort(code, message, (_VERSION, ("grpc-status-details-bin", status.SerializeToString())))
