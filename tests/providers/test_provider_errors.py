"""Retries only where nothing was generated, and keys only where they are safe."""

import socket
import ssl
from contextlib import closing

import pytest
import trustme

from penny.errors import Reason
from tests.support.home import refusal
from tests.support.provider import FINISH_AND_CLOSE, RESET, Provider, Reply, answer, http_error, json_reply

NOW = {"Retry_After": "0"}


@pytest.mark.parametrize(
    ("reply", "calls", "reason", "cost", "words"),
    [
        (http_error(429, "slow down", **NOW), 3, "RATE_LIMITED", 0, "slow down"),
        (http_error(529, retry_after_ms="1"), 3, "OVERLOADED", 0, "then retry"),
        (http_error(503, "Overloaded", Retry_After="Wed, 21 Oct 2015 07:28:00 GMT"), 3, "OVERLOADED", 0, "503"),
        (http_error(429, Retry_After="3600"), 1, "RATE_LIMITED", 0, "Wait"),
        (http_error(429, x_should_retry="false"), 1, "RATE_LIMITED", 0, "429"),
        (json_reply({"error": {"code": "insufficient_quota"}}, 429, **NOW), 1, "OUT_OF_CREDIT", 0, "credit"),
        (http_error(401, "bad key"), 1, "AUTH_FAILED", 0, "store a new one"),
        (http_error(400, "API key not valid"), 1, "AUTH_FAILED", 0, "store a new one"),
        (json_reply({"error": {"code": "content_filter"}}, 400), 1, "FILTERED", None, "content_filter"),
        (json_reply({"message": {"detail": "extra field"}}, 422), 1, "REQUEST_REJECTED", 0, "extra field"),
        (http_error(307, Location="/elsewhere"), 1, "REDIRECT", 0, "base_url"),
        (http_error(500, "boom", **NOW), 1, "PROVIDER_ERROR", None, "not retried"),
        (Reply([b"<html>"], 503, {"Content-Type": "text/html"}), 1, "PROVIDER_ERROR", None, "Service Unavailable"),
        (Reply([], before_headers=RESET), 1, "CONNECTION_LOST", None, "broke"),
    ],
)
def test_rejection(shared, reply, calls, reason, cost, words):
    shared.provider.default = lambda call: reply
    turn = shared.ask()
    assert len(shared.provider.calls) == calls
    assert turn.ending == ("FAILED", reason)
    assert turn.cost == cost
    assert words in turn.outcome.message


def test_a_server_that_is_down_costs_nothing(shared):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        shared.configure(base_url=f"http://127.0.0.1:{unused.getsockname()[1]}", max_retries=1)
        turn = shared.ask()
    assert turn.ending == ("FAILED", "UNREACHABLE")
    assert turn.cost == 0


def test_a_proxy_is_used_except_for_loopback_and_a_key_needs_leave_to_go_in_the_clear(home, provider):
    with closing(Provider()) as proxy:
        home.env |= {"http_proxy": proxy.origin, "no_proxy": "", "NO_PROXY": ""}
        home.start().ask()
        remote = {"base_url": "http://models.invalid/v1", "api_key_command": "echo k"}
        home.configure(**remote)
        assert "allow_key_over_http" in refusal(home.ask).message
        home.configure(**remote, allow_key_over_http=True)
        assert home.ask().ending[0] == "COMPLETED"
        assert [call.path for call in proxy.calls] == ["http://models.invalid/v1/chat/completions"]
        assert len(provider.calls) == 1


def test_a_certificate_must_be_trusted(home):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with closing(Provider(tls=context)) as secure:
        home.configure(base_url=secure.url)
        assert "SSL_CERT_FILE" in home.start().ask().outcome.message
        authority.cert_pem.write_to_path(home.scratch / "ca.pem")
        home.env["SSL_CERT_FILE"] = str(home.scratch / "ca.pem")
        assert home.restart().ask().ending[0] == "COMPLETED"


def test_a_key_in_the_environment_alone_enables_nothing(home):
    home.paths.config.unlink()
    home.env |= {"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k"}
    assert refusal(home.start().ask, profile="openai").reason == Reason.PROFILE_UNKNOWN


def test_a_connection_that_the_server_closed_while_idle_is_not_reused(shared):
    shared.provider.script(Reply([*answer("a").steps, FINISH_AND_CLOSE]))
    assert shared.ask().ending[0] == "COMPLETED"
    shared.provider.is_idle.set()
    assert shared.provider.calls[0].over.wait(30)
    shared.status()  # A round trip, so that the daemon has seen the close.
    assert shared.ask().ending[0] == "COMPLETED"
    assert shared.provider.calls[0].connection != shared.provider.calls[1].connection


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"https_proxy": "socks://user:secret@127.0.0.1:1"}, "proxy variables"),
        ({"SSL_CERT_FILE": "none.pem"}, "SSL_CERT_FILE"),
    ],
)
def test_a_mistake_in_the_environment_is_named(home, provider, variables, words):
    home.env |= {"https_proxy": provider.origin, "no_proxy": "", "NO_PROXY": ""} | variables
    home.configure(base_url="https://models.invalid/v1", max_retries=0)
    turn = home.start().ask()
    assert turn.ending[1] == "UNREACHABLE"
    assert turn.cost == 0
    assert words in turn.outcome.message
    assert "secret" not in turn.outcome.message
