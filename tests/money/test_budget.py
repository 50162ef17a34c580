"""Money is held before it is spent."""

import csv
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from penny.errors import PennyError, Reason
from penny.v1 import assistant_pb2 as pb
from tests.support.home import refusal
from tests.support.provider import DONE, Gate, Reply, answer, chunk, event, http_error, usage

# With these settings every hold is exactly $1, and a reply of N output tokens costs N mills.
DOLLAR_HOLD = {"input_price": 0, "output_price": 1000, "max_output_tokens": 1000}
DOLLAR = 1_000_000


def spend(penny, provider, mills, **options):
    provider.script(answer("a", tokens=(1, mills)))
    return penny.ask(**options)


def leave_unresolved(penny, provider, text="a", **options):
    provider.script(answer(text, tokens=None))
    return penny.ask(**options)


def test_fifty_at_once_with_room_for_five_make_five_calls_and_a_crash_frees_nothing(penny, provider):
    penny.configure(**DOLLAR_HOLD)
    provider.default = lambda call: answer("a", Gate())

    def attempt(_):
        try:
            return penny.begin().until("a") and "admitted"
        except PennyError as error:
            return error.reason

    with ThreadPoolExecutor(50) as pool:
        results = list(pool.map(attempt, range(50)))
    assert results.count("admitted") == 5
    assert results.count(Reason.BUDGET_EXCEEDED) == 45
    assert penny.today() == (0, 5 * DOLLAR, 0)
    penny.restart()
    assert penny.today() == (0, 0, 5 * DOLLAR)
    assert refusal(penny.ask).reason == Reason.BUDGET_EXCEEDED
    assert len(provider.calls) == 5


def test_a_refusal_gives_the_limit_the_figures_and_the_ways_out(home, provider):
    home.set_clock("2027-03-10T12:00+00:00")
    home.configure(limits={"daily": 2}, **DOLLAR_HOLD)
    penny = home.start("clock")
    spend(penny, provider, 250)
    leave_unresolved(penny, provider)
    message = refusal(penny.ask).message
    for words in ("daily budget of $2.00", "$0.25 spent", "$0.00 held", "$1.00 unresolved", "needs $1.00"):
        assert words in message
    assert "2027-03-11 00:00" in message
    assert "close the unresolved holds" in message
    assert "penny budget resolve" in penny.cli("hi").stderr

    penny.configure(limits={"daily": 2, "monthly": 1.1}, **DOLLAR_HOLD)
    error = refusal(penny.ask)
    assert error.details["limit"] == "monthly"
    assert "2027-04-01" in error.message
    assert "close the unresolved holds" not in error.message
    assert error.fix.action == "raise_limit"
    penny.configure(limits={"per_turn": 0.99}, **DOLLAR_HOLD)
    assert refusal(penny.ask).details["limit"] == "per_turn"


def test_a_profiles_limit_is_shared_with_its_roles_and_no_one_else(penny, provider):
    others = {"role": {"extends": "test", "system": "Be brief."}, "other": penny.profile(**DOLLAR_HOLD)}
    penny.configure(budget={"daily": 1.5}, others=others, **DOLLAR_HOLD)
    spend(penny, provider, 600, profile="role")
    assert [refusal(penny.ask, profile=name).details["profile"] for name in ("test", "role")] == ["test", "test"]
    assert penny.ask(profile="other").ending[0] == "COMPLETED"
    assert penny.budget().profiles[0].daily.spent_micros == 600_000


def test_an_overrun_is_recorded_in_full_and_free_profiles_still_work(penny, provider):
    penny.configure(others={"free": penny.profile(input_price=0, output_price=0)}, **DOLLAR_HOLD)
    provider.script(answer("a", tokens=(1, 7000)))
    assert "more than its hold" in penny.cli("hi").stderr
    assert penny.today() == (7 * DOLLAR, 0, 0)
    assert refusal(penny.ask).reason == Reason.BUDGET_EXCEEDED
    free = leave_unresolved(penny, provider, profile="free")
    assert free.cost == 0
    assert len(penny.budget().unresolved_holds) == 0


def test_the_cli_warns_from_80_percent(penny, provider):
    penny.configure(**DOLLAR_HOLD)
    for mills in (1000, 1000, 999):
        spend(penny, provider, mills)
    assert penny.cli("hi").stderr == ""
    assert "80% of the daily budget" in penny.cli("hi").stderr


@pytest.mark.parametrize(
    ("reply", "cost"),
    [
        *((http_error(status), 0) for status in (400, 401, 402, 403, 404, 413, 422)),
        *((http_error(status), None) for status in (408, 409, 424, 500, 502, 504)),
        (Reply([chunk("a"), chunk(finish="stop"), usage(cost=0.0012341), DONE]), 1235),
        (Reply([chunk("a"), chunk(finish="stop"), usage(cost=-1), DONE]), 20),
        (Reply([chunk("a"), chunk(finish="error"), usage(), DONE]), 20),
        (Reply([event({"choices": [{"delta": {"content": "a"}}], "usage": {"prompt_tokens": 9}})]), None),
        (Reply([usage(9, 0), chunk("a")]), None),
        (answer("a", tokens=(0, 0)), None),
        (Reply([chunk("a"), chunk(finish="stop"), usage(0, 0, cost=0), DONE]), None),
        (Reply([chunk("a"), chunk(finish="stop"), usage(cost=False), DONE]), 20),
        (Reply([chunk("a"), usage(10, 1)]), None),
        (Reply([chunk("a", "stop"), usage(10, 1), chunk("b", "stop"), DONE]), None),
    ],
)
def test_how_a_hold_ends(shared, reply, cost):
    shared.provider.script(reply)
    before = shared.today()
    turn = shared.ask()
    change = [after - earlier for after, earlier in zip(shared.today(), before, strict=True)]
    assert turn.cost == cost
    assert change == [cost or 0, 0, turn.accepted.hold_micros if cost is None else 0]


def test_prices_are_frozen_on_the_execution(shared):
    shared.provider.script(answer("a", gate := Gate()))
    turn = shared.begin().until("a")
    shared.configure(input_price=100, output_price=100)
    gate.open()
    assert turn.to_end().cost == 20


def test_holds_are_resolved_only_by_the_owner_in_three_ways(penny, provider):
    penny.configure(**DOLLAR_HOLD)
    ids = [leave_unresolved(penny, provider, "x" * 40).accepted.request_id for _ in range(4)]
    for request_id in ids:
        assert request_id in penny.ok("budget")
    assert penny.cli("budget", "resolve", "--all").returncode == 2
    assert penny.cli("budget", "resolve", "--all", "--amount", "-1").returncode == 2
    penny.ok("budget", "resolve", ids[0], "--amount", "0.25")
    assert penny.cli("budget", "resolve", ids[0], "--full").returncode == 3
    penny.ok("budget", "resolve", ids[1], "--full")
    assert penny.today() == (1_250_000, 0, 2 * DOLLAR)
    assert "$0.02 as spent (estimated)" in penny.ok("budget", "resolve", "--all", "--estimate")
    assert penny.today() == (1_270_000, 0, 0)
    assert "$0.02 of the cost is estimated" in penny.ok("usage")


def test_a_turn_stays_in_its_admission_day(home, provider):
    home.set_clock("2027-01-31T23:59+00:00")
    penny = home.start("clock")
    provider.script(answer("a", gate := Gate()))
    turn = penny.begin().until("a")
    penny.set_clock("2027-02-01T00:01+00:00")
    gate.open()
    turn.to_end()
    assert penny.today() == (0, 0, 0)
    assert penny.budget().monthly.spent_micros == 0
    assert [(row["key"], row["cost_micros"]) for row in penny.json("usage")[0]["rows"]] == [("2027-01-31", 20)]


@pytest.mark.parametrize(
    ("clock", "zone"),
    [
        ("2027-03-01T12:00+00:00", "EAST-14"),
        ("2027-03-01T11:00+00:00", "WEST+12"),
        ("2027-02-28T12:00+00:00", "UTC"),
        ("2020-01-01T12:00+00:00", "UTC"),
    ],
)
def test_a_changed_clock_or_zone_gives_no_money_back(home, provider, clock, zone):
    home.set_clock("2027-03-01T11:00+00:00")
    home.configure(limits={"daily": 1.5}, **DOLLAR_HOLD)
    spend(home.start("clock"), provider, 900)
    home.set_clock(clock)
    home.env["TZ"] = zone
    assert refusal(home.restart("clock").ask).details["spent_micros"] == "900000"
    home.set_clock("2027-03-02T13:00+00:00")
    assert home.ask().ending[0] == "COMPLETED"


def test_spending_under_a_clock_that_ran_ahead_counts_once_and_not_for_years(home, provider):
    home.set_clock("2030-01-01T12:00+00:00")
    home.configure(limits={"daily": 1.5}, **DOLLAR_HOLD)
    spend(home.start("clock"), provider, 900)
    home.set_clock("2027-03-09T12:00+00:00")
    assert "2027-03-10 00:00" in refusal(home.ask).message
    home.set_clock("2027-03-10T00:00+00:00")
    assert home.today() == (0, 0, 0)
    assert home.budget().monthly.spent_micros == 900_000


def test_sql_keeps_the_ledger_append_only(penny):
    penny.ask()
    penny.kill()
    entry = "INSERT INTO entries (hold, stage, kind, charged_micros, at_ms) VALUES"
    with closing(sqlite3.connect(penny.paths.store)) as db:
        for statement in (
            "UPDATE holds SET micros = 0",
            "DELETE FROM holds",
            "UPDATE entries SET charged_micros = 0",
            "DELETE FROM entries",
            f"{entry} (1, 1, 'released', 0, 0)",
            f"{entry} (1, 2, 'stated', 0, 0)",
            f"{entry} (2, 1, 'settled', -1, 0)",
            f"{entry} (2, 1, 'settled', 0.5, 0)",
            "UPDATE turns SET state = 4",
            "UPDATE steps SET outcome = NULL",
            "UPDATE parts SET text = ''",
        ):
            with pytest.raises(sqlite3.IntegrityError):
                db.execute(statement)


def test_usage_reports(home, provider):
    home.set_clock("2027-03-01T12:00+00:00")
    penny = home.start("clock")
    penny.configure(others={"other": penny.profile()})
    penny.ask("=HYPERLINK(1)")
    penny.set_clock("2027-03-02T12:00+00:00")
    cached = usage(100, 50, prompt_tokens_details={"cached_tokens": 60})
    provider.script(Reply([chunk("a"), chunk(finish="stop"), cached, DONE]))
    penny.ask(profile="other", conversation="b")

    (report,) = penny.json("usage", "--by", "profile")
    rows = [(row["key"], row["cached_input_tokens"], row["cost_micros"]) for row in report["rows"]]
    assert rows == [("other", 60, 200), ("test", 0, 20)]
    assert report["total"]["input_tokens"] == 110
    assert penny.json("usage", "--until", "2027-03-01")[0]["total"]["turns"] == 1
    table = list(csv.DictReader(penny.ok("usage", "--by", "conversation", "--csv").splitlines()))
    assert [(row["label"], row["cost_usd"]) for row in table] == [("b", "0.000200"), ("'=HYPERLINK(1)", "0.000020")]
    assert [line.count("█") for line in penny.ok("usage").splitlines()[2:4]] == [2, 20]
    assert penny.cli("usage", "--since", "01/03/2027").returncode == 2
    pages = penny.client.pages(pb.GetUsageRequest(page_size=1), pb.UsageReport)
    assert [[row.key for row in page.rows] for page in pages] == [["2027-03-01"], ["2027-03-02"]]


def reporting(**fields):
    return Reply([chunk("a"), chunk(finish="stop"), usage(**fields), DONE])


def spend_until_refused(penny):
    for _ in range(20):
        try:
            penny.ask()
        except PennyError as error:
            return error
    pytest.fail("no turn was refused")


@pytest.mark.parametrize("price", [0, 0.001])
def test_a_reported_cost_that_the_prices_missed_is_held_for_from_then_on(penny, provider, price):
    penny.configure(input_price=price, output_price=price)
    provider.default = lambda call: reporting(cost=1.0)
    assert penny.ask().outcome.overrun
    assert not penny.ask().outcome.overrun
    assert spend_until_refused(penny.restart()).reason == Reason.BUDGET_EXCEEDED
    assert penny.today() == (5 * DOLLAR, 0, 0)


def test_an_overrun_past_per_turn_is_not_repeated(penny, provider):
    provider.script(reporting(cost=2.5))
    penny.ask()
    assert "an earlier turn overran" in refusal(penny.ask).message


def test_a_free_profile_that_claims_absurd_costs_is_stopped_too(penny, provider):
    penny.configure(input_price=0, output_price=0)
    provider.default = lambda call: reporting(cost=5000)
    assert spend_until_refused(penny).reason == Reason.BUDGET_EXCEEDED
    assert penny.today() == (0, 0, 5 * DOLLAR)


@pytest.mark.parametrize(("preset", "cost"), [(None, 20), ("groq", 20), ("openrouter", 0)])
def test_a_reported_cost_lowers_the_figure_only_where_the_provider_defines_it(shared, preset, cost):
    shared.configure(preset=preset)
    shared.provider.script(reporting(cost=0))
    assert shared.ask().cost == cost


@pytest.mark.parametrize("fields", [{"prompt": 99_000_000}, {"completion": 1_000_000}, {"cost": 990}])
def test_an_unbelievable_report_leaves_the_hold_unresolved(penny, provider, fields):
    provider.script(reporting(**fields))
    turn = penny.ask()
    assert turn.cost is None
    assert penny.today() == (0, 0, turn.accepted.hold_micros)


@pytest.mark.parametrize(
    "edited",
    [
        {"parent": "own", "renamed": {"extends": "parent"}},
        {"parent": "own"},
        {"parent": "own", "child": "plain"},
        {"renamed": "own", "child": {"extends": "renamed"}},
        {"renamed": "own"},
        {"renamed": "own", "parent": "disabled"},
        {"renamed": "own", "parent": "other model"},
    ],
    ids=["child renamed", "child removed", "child set free", "parent renamed", "both", "copied", "name reused"],
)
def test_no_edit_of_the_config_gives_money_back(penny, provider, edited):
    tables = {"own": penny.profile(budget={"daily": 1.5}, **DOLLAR_HOLD), "plain": penny.profile()}
    tables |= {"disabled": penny.profile(enabled=False), "other model": penny.profile(model="n")}
    penny.configure(others={"parent": tables["own"], "child": {"extends": "parent"}})
    spend(penny, provider, 600, profile="child")
    penny.configure(others={name: tables[table] if isinstance(table, str) else table for name, table in edited.items()})
    (own,) = penny.budget().profiles
    assert own.daily.spent_micros == 600_000
    assert refusal(penny.ask, profile=own.profile).reason == Reason.BUDGET_EXCEEDED


def test_removing_an_unrelated_profile_charges_no_other(penny, provider):
    own = penny.profile(budget={"daily": 1.5})
    penny.configure(others={"own": own, "other": penny.profile(**DOLLAR_HOLD)})
    spend(penny, provider, 600, profile="other")
    penny.configure(others={"own": own})
    assert penny.budget().profiles[0].daily.spent_micros == 0


@pytest.mark.parametrize(
    "days", [["03-20", "03-15", "03-20"], ["03-02", "02-25", "03-02"], ["03-20", "03-15", "03-10", "03-15", "03-20"]]
)
def test_a_clock_set_back_and_corrected_counts_all_that_was_spent_meanwhile(home, provider, days):
    home.set_clock(f"2027-{days[0]}T12:00+00:00")
    home.configure(**DOLLAR_HOLD)
    penny = home.start("clock")
    for count, day in enumerate(days, 1):
        penny.set_clock(f"2027-{day}T12:00+00:00")
        spend(penny, provider, 300)
        assert penny.today()[0] == count * 300_000
    penny.set_clock("2027-03-21T12:00+00:00")
    assert penny.today()[0] == 0
    assert penny.budget().monthly.spent_micros == len(days) * 300_000


def test_a_clock_set_back_to_just_before_midnight_opens_no_new_day(home, provider):
    home.set_clock("2027-03-15T12:00+00:00")
    home.configure(**DOLLAR_HOLD)
    spend(home.start("clock"), provider, 300)
    for clock in ("03-10T23:59", "03-11T00:01", "03-15T12:05"):
        home.set_clock(f"2027-{clock}+00:00")
        spend(home, provider, 300)
    assert home.today()[0] == 1_200_000
