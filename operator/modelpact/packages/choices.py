"""What to ask the resolver for, and what to ask for instead when it finds no solution. No I/O."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from modelpact.artifacts.package_needs import PackageNeeds
from modelpact.formats.requirements import Line
from modelpact.packages.container import NUMPY
from modelpact.packages.failures import UvError


@dataclass(frozen=True)
class Choice:
    """A requirement, and what may take its place."""

    line: Line
    can_yield: bool = False
    # What it yields to. None drops it.
    fallback: "Choice | None" = None
    # It does not yield where it is simply wrong, as a version that does not exist is.
    yields_only_to_container: bool = False
    # It yields only if it cannot be had as wheels, as a package for Windows cannot.
    yields_only_without_wheel: bool = False


def first_choices(needs: PackageNeeds, locked: Mapping[str, str], *, keeps_lock: bool) -> list[Choice]:
    """List all that is asked for. `locked` are the versions of a lock that was made for another container."""
    named = {line.name for line in (*needs.stated, *needs.saved)}
    for_runner = {line.name for line in needs.runner}
    pins = (Line(Requirement(f"{name}=={version}"), is_constraint=True) for name, version in locked.items())
    return [
        *(_without_build(line, Choice) for line in needs.stated),
        *map(Choice, needs.runner),
        *(_saved(line, is_runners=line.name in for_runner) for line in needs.saved),
        *(_preferred(line) for line in needs.preferred if line.name not in named | locked.keys()),
        *(Choice(line, can_yield=not keeps_lock) for line in pins),
    ]


def next_choices(choices: Sequence[Choice], error: UvError, *, is_forbidden: bool) -> list[Choice] | None:
    """Replace each choice that the resolver blames and that can yield. None if there is none."""

    def yields(choice: Choice) -> bool:
        may = is_forbidden or error.is_about_container or not choice.yields_only_to_container
        may &= error.lacks_wheel or not choice.yields_only_without_wheel
        is_blamed = error.names(choice.line.name, "==" if _pinned_version(choice.line) else "")
        return choice.can_yield and may and is_blamed

    if not any(map(yields, choices)):
        return None
    return list(filter(None, (choice.fallback if yields(choice) else choice for choice in choices)))


def unmet_pins(lines: Iterable[Line], versions: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the pins that have yielded, each with the version that is used."""
    for line in lines:
        used, pinned = versions.get(line.name), _pinned_version(line)
        if not (used and pinned) or line.requirement.marker:
            continue
        if not SpecifierSet(f"=={pinned.partition('+')[0]}").contains(used, prereleases=True):
            yield f"{line.name}=={pinned}", used


def left_out(lines: Iterable[Line], versions: Mapping[str, str]) -> list[str]:
    """Return the packages that were asked for, on any platform, and that the model does not get."""
    asked = (line.name for line in lines if not (line.is_constraint or line.requirement.marker))
    return [name for name in dict.fromkeys(asked) if name not in versions]


def _saved(line: Line, *, is_runners: bool) -> Choice:
    """A pin that a tool wrote on another machine yields to this container, and to the runner's needs.

    Such a file lists much that the model does not import, so a package with no wheel at all is left out.
    """

    def last(line: Line) -> Choice:
        return Choice(line, can_yield=True, yields_only_without_wheel=True)

    def choice(line: Line) -> Choice:
        if not _pinned_version(line):
            return last(line)
        return Choice(
            line, True, _nearby(line, last(_limited(line, ""))), yields_only_to_container=not is_runners
        )

    return _without_build(line, choice)


def _preferred(line: Line) -> Choice:
    return Choice(line, can_yield=True, fallback=_nearby(line, Choice(_limited(line, ""), can_yield=True)))


def _nearby(line: Line, last: Choice) -> Choice:
    """Try releases near a pin before the last choice. They read its files more often than the newest."""
    if (pinned := _pinned_version(line)) and line.name != NUMPY:
        major, minor = Version(pinned).major, Version(pinned).minor
        for limit in (f"<{major + 2}", f"<{major}.{minor + 4}", f"<{major}.{minor + 2}"):
            last = Choice(_limited(line, limit), can_yield=True, fallback=last)
    return last


def _without_build(line: Line, choice: Callable[[Line], Choice]) -> Choice:
    """Let a pin such as torch==2.4.0+cpu yield to the plain version, since PyPI has no such builds."""
    public, plus, _ = (_pinned_version(line) or "").partition("+")
    return (
        Choice(line, can_yield=True, fallback=choice(_limited(line, f"=={public}"))) if plus else choice(line)
    )


def _pinned_version(line: Line) -> str | None:
    match list(line.requirement.specifier):
        case [only] if only.operator == "==" and "*" not in only.version:
            return only.version
    return None


def _limited(line: Line, specifier: str) -> Line:
    requirement = copy.copy(line.requirement)
    requirement.specifier = SpecifierSet(specifier)
    return replace(line, requirement=requirement, hashes=())
