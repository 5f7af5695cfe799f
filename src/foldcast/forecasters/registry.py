"""From names in foldcast.toml to members."""

from pathlib import Path

from foldcast.config.forecast import BASELINE, ENSEMBLE
from foldcast.config.settings import Settings
from foldcast.errors import ConfigError
from foldcast.forecasters.canary import KRONOS_BASES
from foldcast.forecasters.chronos import Chronos
from foldcast.forecasters.custom import custom_member
from foldcast.forecasters.kronos.members import kronos_member
from foldcast.forecasters.protocol import Member, TrainedMember
from foldcast.forecasters.random_walk import RandomWalk
from foldcast.forecasters.volatility import Volatility
from foldcast.keys import digest

KRONOS = (*KRONOS_BASES, "kronos-event", "kronos-local-event")
BUILT_IN = (*KRONOS, "chronos-2", "volatility", BASELINE)


def build_members(settings: Settings, root: Path) -> dict[str, Member]:
    """The stack's members and the baseline. None loads a weight until it forecasts."""
    members = {name: _member(name, settings, root) for name in (*settings.forecast.stacked, BASELINE)}
    for name, member in members.items():
        if (base := base_of(member)) and base not in members:
            raise ConfigError(f"{name} is built on {base}: add {base} to forecast.members")
    return members


def base_of(member: Member) -> str | None:
    return member.base_member if isinstance(member, TrainedMember) else None


def recipe(members: dict[str, Member], name: str, settings: Settings) -> str:
    """A key for the settings and code behind a member's versions."""
    member = members[name]
    base = base_of(member)
    return digest(name, member.identity(), settings.forecast.seed, base and recipe(members, base, settings))


def canary_pair(settings: Settings) -> list[str]:
    """The two members whose divergence is the canary, or nothing where one is absent."""
    names = settings.forecast.stacked
    kronos = [name for name in names if name in KRONOS_BASES]
    return [kronos[0], "chronos-2"] if kronos and "chronos-2" in names else []


def _member(name: str, settings: Settings, root: Path) -> Member:
    if name in settings.forecast.custom:
        if name in (*BUILT_IN, "served") or name.startswith(ENSEMBLE):
            raise ConfigError(f"forecast.custom.{name}: that name is taken, and no model runs under another's name")
        return custom_member(name, settings.forecast.custom[name], root)
    if name in KRONOS:
        return kronos_member(name, settings, root)
    if name == "chronos-2":
        return Chronos(settings.chronos, root)
    if name == "volatility":
        return Volatility(settings.volatility)
    if name == BASELINE:
        return RandomWalk()
    raise ConfigError(f"forecast.members: there is no '{name}'; choose from {', '.join(BUILT_IN)}, or add your own")
