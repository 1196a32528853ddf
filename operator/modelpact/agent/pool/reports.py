"""A report on hundreds of models, kept within what the operator will read. No I/O."""

from modelpact.api.record import MAX_REPORT, PodReport
from modelpact.api.seating import PoolReport
from modelpact.api.status import Violation

_BRIEF = 160


def bounded(report: PoolReport) -> PoolReport:
    """An examination that is left out is told later, once those before it have been taken."""
    if _size(report) <= MAX_REPORT:
        return report
    seats = {
        name: seat.replace(revisions={revision: _bare(each) for revision, each in seat.revisions.items()})
        for name, seat in report.seats.items()
    }
    room = MAX_REPORT - _size(report.replace(seats=seats))
    whole = [(name, *each) for name, seat in report.seats.items() for each in seat.revisions.items()]
    for name, revision, each in sorted(whole, key=lambda item: item[2].examination is None):
        brief = each.replace(obstacles=_brief(each.obstacles), findings=_brief(each.findings))
        if (more := _size(brief) - _size(seats[name].revisions[revision])) <= room:
            seats[name].revisions[revision] = brief
            room -= more
    return report.replace(seats=seats)


def _bare(report: PodReport) -> PodReport:
    return PodReport(edition=report.edition, phase=report.phase, size=report.size)


def _brief(violations: list[Violation]) -> list[Violation]:
    return [each.replace(message=each.message[:_BRIEF], fix=each.fix[:_BRIEF]) for each in violations[:1]]


def _size(report: PoolReport | PodReport) -> int:
    return len(report.model_dump_json(exclude_none=True).encode())
