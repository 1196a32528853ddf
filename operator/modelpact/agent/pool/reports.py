"""A report on hundreds of models, kept within what the operator will read. No I/O."""

from modelpact.agentapi.assignments import PoolReport
from modelpact.agentapi.record import MAX_REPORT
from modelpact.agentapi.report import AgentReport
from modelpact.api.status import Violation

_BRIEF = 160


def bounded(report: PoolReport) -> PoolReport:
    """An examination that is left out is told later, once those before it have been taken."""
    if _size(report) <= MAX_REPORT:
        return report
    seats = {
        name: seat.replace(revisions={revision: _bare(each) for revision, each in seat.revisions.items()})
        for name, seat in report.assignments.items()
    }
    room = MAX_REPORT - _size(report.replace(assignments=seats))
    whole = [(name, *each) for name, seat in report.assignments.items() for each in seat.revisions.items()]
    for name, revision, each in sorted(whole, key=lambda item: item[2].result is None):
        brief = each.replace(blockers=_brief(each.blockers), findings=_brief(each.findings))
        if (more := _size(brief) - _size(seats[name].revisions[revision])) <= room:
            seats[name].revisions[revision] = brief
            room -= more
    return report.replace(assignments=seats)


def _bare(report: AgentReport) -> AgentReport:
    return AgentReport(
        level=report.level, config_hash=report.config_hash, phase=report.phase, size=report.size
    )


def _brief(violations: list[Violation]) -> list[Violation]:
    return [each.replace(message=each.message[:_BRIEF], fix=each.fix[:_BRIEF]) for each in violations[:1]]


def _size(report: PoolReport | AgentReport) -> int:
    return len(report.model_dump_json(exclude_none=True).encode())
