"""Whatever happens to turns, the daemon's ledger equals a model that shares no code with it."""

from dataclasses import dataclass
from datetime import date, timedelta

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from penny.errors import Reason
from penny.v1 import assistant_pb2 as pb
from tests.support.home import Home, refusal
from tests.support.provider import DONE, HANG_UP, Gate, Provider, Reply, chunk, http_error, usage

HOLD, MILL = 1_000_000, 1000
DAILY, MONTHLY = 4 * HOLD, 7 * HOLD
picks = st.integers(0, 100)


@dataclass
class Entry:
    id: str
    day: date
    state: str = "held"
    micros: int = HOLD
    is_deleted: bool = False
    hold: int = HOLD
    overrun: int = 0


class Ledger(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.provider = Provider()
        self.home = Home(self.provider.url)
        limits = {"daily": DAILY / HOLD, "monthly": MONTHLY / HOLD}
        self.home.configure(limits=limits, input_price=0, output_price=MILL, max_output_tokens=HOLD // MILL)
        self.day = date(2027, 1, 29)
        self.home.set_clock(f"{self.day}T12:00+00:00")
        self.home.start("clock")
        self.entries, self.running = [], {}

    def teardown(self):
        self.home.close()
        self.provider.close()

    def having(self, state):
        return [entry for entry in self.entries if entry.state == state]

    def pick(self, state, number):
        return self.having(state)[number % len(self.having(state))]

    def sums(self, since):
        states = ("spent", "held", "unresolved")
        return [sum(entry.micros for entry in self.having(state) if entry.day >= since) for state in states]

    def end(self, entry, steps, spent=None):
        turn, gate, script = self.running.pop(entry.id)
        script += steps
        gate.open()
        turn.to_end()
        entry.state, entry.micros = ("unresolved", entry.hold) if spent is None else ("spent", spent)
        entry.overrun = entry.micros if entry.micros > entry.hold else 0

    @rule(is_rejected=st.sampled_from([False, False, False, True]))
    def submit(self, is_rejected):
        name = f"r{len(self.entries)}"
        month = self.day.replace(day=1)
        hold = max([HOLD, *(entry.overrun for entry in self.entries if entry.day >= month)])
        if sum(self.sums(self.day)) + hold > DAILY or sum(self.sums(month)) + hold > MONTHLY:
            assert refusal(self.home.ask, request_id=name).reason == Reason.BUDGET_EXCEEDED
        elif is_rejected:
            self.provider.script(http_error(400))
            self.home.ask(request_id=name, conversation=name)
            self.entries.append(Entry(name, self.day, "spent", 0))
        else:
            script = [chunk("four"), gate := Gate()]
            self.provider.script(Reply(script))
            self.running[name] = self.home.begin(request_id=name, conversation=name).until("four"), gate, script
            self.entries.append(Entry(name, self.day, micros=hold, hold=hold))

    @precondition(lambda self: self.running)
    @rule(number=picks, tokens=st.integers(1, 1500))
    def finish(self, number, tokens):
        self.end(self.pick("held", number), [chunk(finish="stop"), usage(1, tokens), DONE], tokens * MILL)

    @precondition(lambda self: self.running)
    @rule(number=picks)
    def fail(self, number):
        self.end(self.pick("held", number), [HANG_UP])

    @precondition(lambda self: self.running)
    @rule(number=picks)
    def stop(self, number):
        entry = self.pick("held", number)
        self.home.client.stop(entry.id)
        self.end(entry, [])

    @precondition(lambda self: self.running)
    @rule()
    def crash(self):
        self.home.restart("clock")
        self.running.clear()
        for entry in self.having("held"):
            entry.state = "unresolved"

    @precondition(lambda self: self.having("unresolved"))
    @rule(number=picks, how=st.sampled_from([("stated_micros", 7, 7), ("full", True, HOLD), ("estimate", True, MILL)]))
    def resolve(self, number, how):
        entry, (field, value, charged) = self.pick("unresolved", number), how
        self.home.client.call(pb.ResolveHoldsRequest(request_id=entry.id, **{field: value}), pb.ResolveHoldsResponse)
        entry.state, entry.micros = "spent", entry.hold if field == "full" else charged

    @precondition(lambda self: self.entries)
    @rule(number=picks)
    def delete(self, number):
        entry = self.entries[number % len(self.entries)]
        if not entry.is_deleted:
            self.home.delete(entry.id)
            entry.is_deleted = True
        if entry.state == "held":
            self.end(entry, [])
        assert refusal(self.home.ask, request_id=entry.id, conversation=entry.id).reason == Reason.NOT_FOUND

    @rule()
    def midnight(self):
        self.day += timedelta(days=1)
        self.home.set_clock(f"{self.day}T00:00+00:00")

    @invariant()
    def agrees(self):
        budget = self.home.budget()
        for meter, since in ((budget.daily, self.day), (budget.monthly, self.day.replace(day=1))):
            assert [meter.spent_micros, meter.held_micros, meter.unresolved_micros] == self.sums(since)
        assert [hold.request_id for hold in budget.unresolved_holds] == [e.id for e in self.having("unresolved")]
        assert len(self.provider.calls) == len(self.entries)


TestLedger = Ledger.TestCase
TestLedger.settings = settings(max_examples=6, stateful_step_count=50, phases=[Phase.generate])
