"""Stored before shown, under SIGKILL and down to the system calls."""

import re

import pytest

from scripts import crash_campaign
from tests.support.home import program
from tests.support.provider import Gate, answer


def test_25_kills_break_no_promise():
    counts = crash_campaign.run(kills=25, seed=1)
    assert sum(count for name, count in counts.items() if name.startswith("kills")) == 25
    for action in ("submit", "resubmit", "replay", "stop", "fork", "delete"):
        assert counts[action], action


def test_the_campaign_catches_delivery_before_the_commit():
    with pytest.raises(crash_campaign.Violation, match="all that a client saw is stored"):
        crash_campaign.run(kills=25, seed=1, rigs=["deliver_before_commit"])


def test_each_event_is_synced_before_it_is_sent(home, provider):
    trace = home.scratch / "trace"
    calls = "trace=pwrite64,fsync,fdatasync,sendmsg,sendto,writev"
    home.start(prefix=[program("strace"), "--seccomp-bpf", "-fyqq", "-s", "9000", "-e", calls, "-o", trace])
    provider.script(answer("first-delta", gate := Gate(), "second-delta", finish="length"))
    turn = home.begin(request_id="accepted-id").until("first-delta")
    gate.open()
    turn.to_end()
    home.ok("daemon", "stop")
    home.daemon.wait()
    lines = re.sub(r'", iov_len=\d+}, {iov_base="', "", trace.read_text()).splitlines()

    def first(pattern, after=0):
        return next(number for number in range(after, len(lines)) if re.search(pattern, lines[number]))

    for marker in ("accepted-id", "first-delta", "second-delta", "TOKEN_CAP"):
        written = first(rf"pwrite64\(.*db-wal.*{marker}")
        synced = first(r"sync\(.*db-wal.* = 0|sync resumed.* = 0", written)
        assert synced < first(rf"sendmsg\(.*{marker}")
