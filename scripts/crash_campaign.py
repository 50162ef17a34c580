"""Kills the real daemon at random moments under load, and checks its promises against outside records.

    python -m scripts.crash_campaign --kills 1000 --seed 1

The seed fixes every choice. The moment at which each takes effect is up to the scheduler.
"""

import argparse
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from penny.client import Client, PennyError, Reason
from penny.client.launcher import is_listening
from penny.v1 import assistant_pb2 as pb
from tests.support.home import Home, eventually
from tests.support.provider import Call, Provider, Reply, answer

WORKERS = 6
_EXPECTED = (Reason.DAEMON_UNREACHABLE, Reason.NOT_FOUND, Reason.CONVERSATION_BUSY)


class Violation(Exception):
    pass


def require(condition: object, promise: str) -> None:
    if not condition:
        raise Violation(promise)


class Campaign:
    def __init__(self, home: Home, provider: Provider, seed: int, rigs: Sequence[str]) -> None:
        self.counts: Counter[str] = Counter()
        self._home, self._rigs, self._random = home, rigs, random.Random(seed)
        provider.default = self._generate
        # The witnesses: what the provider was asked, and what clients sent and saw.
        self._generations: Counter[str] = Counter()
        self._requests: dict[str, str] = {}
        self._seen: dict[str, dict[int, pb.Event]] = defaultdict(dict)
        self._conversations: list[str] = []
        self._forks: dict[str, int] = {}
        self._maybe_deleted: set[str] = set()
        self._deleted: set[str] = set()
        self._unchecked: set[str] = set()
        self._errors: list[Exception] = []

    def run(self, kills: int) -> None:
        for _ in range(kills):
            self._home.spawn(*self._rigs)
            self._random.choice([self._kill_under_load] * 4 + [self._kill_in_start_up, self._kill_in_recovery])()
        self._home.start(*self._rigs)
        self._unchecked = set(self._requests)
        self._check()
        self.counts["provider calls"] = self._generations.total()
        self.counts["events seen"] = sum(map(len, self._seen.values()))

    def _kill_in_start_up(self) -> None:
        time.sleep(self._random.uniform(0, 0.3))
        self._kill("kills in start-up")

    def _kill_in_recovery(self) -> None:
        """Aims at the few milliseconds between opening the store and opening the socket."""
        while not (self._has_store_open() or is_listening(self._home.paths.socket)):
            require(self._home.daemon.poll() is None, "the daemon starts")
        time.sleep(self._random.uniform(0, 0.01))
        self._kill("kills just after start" if is_listening(self._home.paths.socket) else "kills in recovery")

    def _kill_under_load(self) -> None:
        eventually(lambda: is_listening(self._home.paths.socket) or self._home.daemon.poll() is not None)
        require(self._home.daemon.poll() is None, "the daemon starts")
        self._check()
        seeds = [self._random.random() for _ in range(WORKERS)]
        workers = [threading.Thread(target=self._work, args=[random.Random(seed)]) for seed in seeds]
        for worker in workers:
            worker.start()
        time.sleep(self._random.uniform(0.02, 0.35))
        self._kill("kills under load")
        for worker in workers:
            worker.join()
        require(not self._errors, f"no unexpected error: {self._errors}")

    def _kill(self, kind: str) -> None:
        self._home.daemon.kill()
        self._home.daemon.wait()
        self.counts[kind] += 1

    def _has_store_open(self) -> bool:
        with suppress(OSError):
            return any(
                fd.readlink() == self._home.paths.store for fd in Path(f"/proc/{self._home.daemon.pid}/fd").iterdir()
            )
        return False

    def _generate(self, call: Call) -> Reply:
        request_id = call.texts[-1].split()[-1]
        self._generations[request_id] += 1

        def paced(steps: Iterable[bytes]) -> Iterator[bytes]:
            for step in steps:
                time.sleep(0.002)
                yield step

        return Reply(paced(answer(*(f"{n}é " for n in range(random.Random(request_id).randint(1, 40)))).steps))

    def _work(self, dice: random.Random) -> None:
        actions = (
            [self._submit] * 9 + [self._resubmit] * 4 + [self._replay, self._stop] * 2 + [self._fork, self._delete]
        )
        with Client(self._home.paths.socket) as client:
            while self._home.daemon.returncode is None:
                action = dice.choice(actions) if self._conversations else self._submit
                try:
                    action(client, dice)
                    self.counts[action.__name__.strip("_")] += 1
                except Exception as error:
                    if getattr(error, "reason", None) not in _EXPECTED:
                        self._errors.append(error)

    def _recent(self, dice: random.Random) -> str:
        return dice.choice(list(self._requests)[-12:])

    def _submit(self, client: Client, dice: random.Random) -> None:
        request_id = f"r{dice.getrandbits(64):x}"
        self._requests[request_id] = f"talk-{dice.randrange(12)}"
        self._send(client, request_id)

    def _resubmit(self, client: Client, dice: random.Random) -> None:
        self._send(client, self._recent(dice))

    def _send(self, client: Client, request_id: str) -> None:
        conversation = self._requests[request_id]
        schema = '{"type": "object"}' if request_id[-1] in "01" else None  # Such a turn has two steps.
        events = client.submit(
            request_id=request_id, conversation=conversation, text=f"say {request_id}", json_schema=schema
        )
        self._watch(request_id, events)

    def _replay(self, client: Client, dice: random.Random) -> None:
        request_id = self._recent(dice)
        self._watch(request_id, client.replay(request_id, dice.randint(0, len(self._seen[request_id]))))

    def _stop(self, client: Client, dice: random.Random) -> None:
        ended = client.stop(self._recent(dice))
        self._unchecked.add(ended.request_id)
        if self._seen[ended.request_id]:
            self._note(ended.request_id, pb.Event(seq=ended.last_seq, outcome=ended.outcome))

    def _fork(self, client: Client, dice: random.Random) -> None:
        fork = client.call(
            pb.ForkConversationRequest(conversation=dice.choice(self._conversations[-12:])), pb.Conversation
        )
        self._forks[fork.id] = fork.turn_count

    def _delete(self, client: Client, dice: random.Random) -> None:
        conversation = dice.choice(self._conversations[-24:] + list(self._forks)[-4:])
        self._maybe_deleted.add(conversation)
        client.call(pb.DeleteConversationRequest(conversation=conversation), pb.DeleteConversationResponse)
        self._deleted.add(conversation)

    def _watch(self, request_id: str, events: Iterable[pb.Event]) -> None:
        self._unchecked.add(request_id)
        for event in events:
            self._note(request_id, event)
            if event.accepted.turn == 1:
                self._conversations.append(event.accepted.conversation)

    def _note(self, request_id: str, event: pb.Event) -> None:
        require(self._seen[request_id].setdefault(event.seq, event) == event, "every stream carries the same events")

    def _check(self) -> None:
        home = self._home
        require(home.sql("PRAGMA integrity_check") == [("ok",)], "the integrity check passes")
        require(max(self._generations.values(), default=1) == 1, "no request id generates twice")
        ended = Counter(
            row[0] for row in home.sql("SELECT request_id FROM holds JOIN entries ON hold = key AND stage = 1")
        )
        require(all(ended[each] == 1 for each in self._generations), "every provider call has one ledger entry")
        require(
            home.sql("SELECT 1 FROM totals WHERE held UNION SELECT 1 FROM turns WHERE state = 1") == [], "nothing runs"
        )
        require(home.sql("SELECT 1 FROM steps WHERE outcome IS NULL UNION SELECT 1 FROM deltas") == [], "steps ended")
        stored = dict(home.sql("SELECT id, turn_count FROM conversations"))
        require(not self._deleted & stored.keys(), "what was deleted stays deleted")
        require(all(stored.get(k) == n or k in self._maybe_deleted for k, n in self._forks.items()), "forks are whole")
        with Client(home.paths.socket) as client:
            while self._unchecked:
                self._check_turn(client, self._unchecked.pop())

    def _check_turn(self, client: Client, request_id: str) -> None:
        seen = self._seen[request_id]
        try:
            events = list(client.replay(request_id))
        except PennyError as error:
            was_deleted = "deleted" in error.message and (
                1 not in seen or seen[1].accepted.conversation in self._maybe_deleted
            )
            require(was_deleted or not (seen or self._generations[request_id]), f"{request_id} is still stored")
            return
        require([event.seq for event in events] == list(range(1, len(events) + 1)), "events have no gaps")
        require([event.HasField("outcome") for event in events] == [False] * (len(events) - 1) + [True], "one outcome")
        require(all(events[seq - 1 : seq] == [event] for seq, event in seen.items()), "all that a client saw is stored")


def run(kills: int, seed: int, rigs: Sequence[str] = ()) -> Counter[str]:
    with closing(Provider()) as provider, closing(Home(provider.url)) as home:
        home.configure(limits={"daily": 100_000, "monthly": 100_000}, max_context_chars=4000)
        campaign = Campaign(home, provider, seed, rigs)
        campaign.run(kills)
        return campaign.counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=25)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for name, count in sorted(run(arguments.kills, arguments.seed).items()):
        print(f"{count:>9,} {name}")
    print("No violation.")
