"""The checks behind `penny doctor`."""

import shlex
import shutil
import stat

from penny.config.loader import BUILT_IN_PROFILES, Config, Profile
from penny.errors import NO_FIX, Fix, PennyError, known_fix
from penny.manage import messages
from penny.manage.deletion import scrub
from penny.manage.profiles import describe
from penny.money import dollars
from penny.providers.resolve.routes import cuts_prompts
from penny.store import flags, ledger, versions
from penny.store.connection import corrupt_store
from penny.store.database import Database
from penny.store.files import kept_copies
from penny.turns.resources import Resources
from penny.v1 import assistant_pb2 as pb

_LOW_SPACE_BYTES = 50 * 2**20


async def diagnose(resources: Resources) -> pb.DiagnoseResponse:
    checks = [*await _config(resources), _permissions(resources)]
    for subject, check in (("store", _store), ("ledger", _ledger)):
        try:
            checks.append(await check(resources.database))
        except PennyError as error:
            checks.append(_failed(subject, error))
    return pb.DiagnoseResponse(checks=checks)


def _check(subject: str, problem: object, otherwise: str, fix: Fix = NO_FIX) -> pb.Check:
    return pb.Check(subject=subject, ok=not problem, message=str(problem or otherwise), fix=messages.fix(fix))


def _failed(subject: str, error: PennyError) -> pb.Check:
    return _check(subject, error.message, "", error.fix)


async def _config(resources: Resources) -> list[pb.Check]:
    try:
        config = resources.config.current()
    except PennyError as error:
        return [_failed("config", error)]
    default, path = config.profiles.get(config.default_profile), resources.config.path
    if not (default and default.settings.enabled):
        checks = [
            _check("config", "there is no enabled default profile. Choose one.", "", Fix("choose_default_profile"))
        ]
    elif path.exists():
        checks = [_check("config", "", str(path))]
    else:
        checks = [_check("config", "", "no file yet: adding a provider writes one", Fix("add_provider"))]
    for name, profile in config.profiles.items():
        if profile.settings.enabled and (name not in BUILT_IN_PROFILES or profile is default):
            checks.append(await _profile(resources, config, profile))
    return checks


async def _profile(resources: Resources, config: Config, profile: Profile) -> pb.Check:
    subject, described = f"profile {profile.name}", await describe(resources, config, profile.name)
    try:
        await resources.providers.server(profile).access(profile)
    except PennyError as error:
        return _failed(subject, error)
    if problem := _poor_setting(config, profile, described):
        return _check(subject, problem, "")
    fix = known_fix(described.problem_fix.action, described.problem_fix.target)
    return _check(subject, described.problem, profile.settings.model, fix)


def _poor_setting(config: Config, profile: Profile, described: pb.Profile) -> str:
    limits = [n for a in config.allowances if a.covers(profile.name) for n in a[:3] if n is not None]
    if described.least_hold_micros > min(limits):
        return (
            f"even a short turn holds {dollars(described.least_hold_micros)}, and a limit is {dollars(min(limits))}. "
            "Raise the budget, or lower max_output_tokens or max_reasoning_tokens."
        )
    if cuts_prompts(profile) and not profile.settings.context_tokens:
        return (
            "this server silently cuts long prompts, so Penny assumes a small window. Set context_tokens to the real "
            'one or, for Ollama, use protocol = "ollama" with no /v1 in base_url.'
        )
    return ""


def _permissions(resources: Resources) -> pb.Check:
    folder, config = resources.database.path.parent, resources.config.path
    kept = [folder, *folder.glob("penny.*"), *folder.glob("keys"), *folder.glob("keys/*")]
    loose = [path for path in kept if path.exists() and path.stat().st_mode & 0o077]
    # Whoever can write the config can run a key command, or send the keys elsewhere.
    if config.exists() and config.stat().st_mode & stat.S_IWOTH:
        loose.append(config)
    problem = loose and f"other users have access. Run: chmod go-rwx {shlex.join(map(str, loose))}"
    return _check("permissions", problem, "only the owner has access")


async def _store(database: Database) -> pb.Check:
    if damage := await database.read(lambda db: versions.find_damage(db, thorough=True)):
        raise corrupt_store(database.path, damage)
    if await database.read(lambda db: flags.is_set(db, flags.SCRUB_NEEDED)):
        try:
            await scrub(database)
        except PennyError as error:
            return _check("store", f"a delete is not finished: {error.message}", "", error.fix)
    kept = "".join(f"; {copy.name} is an earlier one, kept until you remove it" for copy in kept_copies(database.path))
    free = shutil.disk_usage(database.path.parent).free
    problem = free < _LOW_SPACE_BYTES and f"only {free // 2**20} MiB are free beside {database.path}. Free some space."
    return _check("store", problem, f"{database.path}, {database.path.stat().st_size / 1e6:,.1f} MB, is sound{kept}")


async def _ledger(database: Database) -> pb.Check:
    days, holds = await database.read(lambda db: (ledger.miscounted_days(db), len(ledger.unresolved(db))))
    problem = days and f"the totals of {', '.join(days[:5])} differ from their entries. Restore a backup."
    waiting = f"; {holds} unresolved holds count in full until they are closed" if holds else ""
    return _check(
        "ledger",
        problem,
        f"the totals match the entries{waiting}",
        Fix("resolve_holds") if holds and not problem else NO_FIX,
    )
