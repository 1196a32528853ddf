"""Keeping a report on hundreds of models within what the operator will read. No I/O."""

from modelpact.agentapi.assignments import AssignmentReport, PoolReport
from modelpact.agentapi.message import Message
from modelpact.agentapi.record import MAX_REPORT
from modelpact.agentapi.report import AgentReport
from modelpact.api.status import Violation

_BRIEF_LENGTH = 160


def limit_size(report: PoolReport) -> PoolReport:
    """Cut a report down to the essentials, then put details back while there is room: results first.

    A result that is left out is reported later, once the operator has taken those before it.
    """
    if _size(report) <= MAX_REPORT:
        return report
    kept = {name: _essentials(assignment) for name, assignment in report.assignments.items()}
    room = MAX_REPORT - _size(report.replace(assignments=kept))
    details = [(name, *item) for name, full in report.assignments.items() for item in full.revisions.items()]

    def put_back(name: str, **changes: object) -> None:
        nonlocal room
        if (more := _size(larger := kept[name].replace(**changes)) - _size(kept[name])) <= room:
            kept[name], room = larger, room - more

    for name, revision, full in sorted(details, key=lambda detail: detail[2].result is None):
        brief = full.replace(blockers=_brief(full.blockers), findings=_brief(full.findings))
        put_back(name, revisions=kept[name].revisions | {revision: brief})
    for name, assignment in report.assignments.items():
        if assignment.errors:
            put_back(name, errors=_brief(assignment.errors))
    return report.replace(assignments=kept)


def _essentials(assignment: AssignmentReport) -> AssignmentReport:
    revisions = {
        name: AgentReport(level=full.level, config_hash=full.config_hash, phase=full.phase, size=full.size)
        for name, full in assignment.revisions.items()
    }
    return assignment.replace(revisions=revisions, errors=[])


def _brief(violations: list[Violation]) -> list[Violation]:
    return [
        first.replace(message=first.message[:_BRIEF_LENGTH], fix=first.fix[:_BRIEF_LENGTH])
        for first in violations[:1]
    ]


def _size(report: Message) -> int:
    return len(report.model_dump_json(exclude_none=True).encode())
