"""What the records say of a resource on ModelMesh: which revision answers, and which stages are in use.

No I/O. The served name is pointed at a revision as soon as that is admitted. The switch is *confirmed* once a
reply bears the revision's hash.
"""

from modelpact.agentapi.record import Record, State
from modelpact.render.mesh.objects import mesh_of
from modelpact.revisions.history import History


def with_state(history: History, revision: str, **changes: object) -> History:
    """Change this target's own state in a record."""
    return history.changed(revision, mesh=history[revision].mesh_state.replace(**changes))


def is_confirmed(record: Record) -> bool:
    return 0 < record.served == record.mesh_state.confirmed


def last_confirmed(history: History) -> Record | None:
    """Return the revision that was last seen to answer under the served name."""
    confirmed = (record for record in history if record.mesh_state.confirmed)
    return max(confirmed, key=lambda record: record.mesh_state.confirmed, default=None)


def undecided(history: History) -> Record | None:
    """Return the newest revision, while it awaits its verdict."""
    newest = history.newest
    return newest if newest and newest.state is State.UNDECIDED else None


def in_use(history: History) -> list[Record]:
    """Return the revisions whose files and runtime ModelMesh may need."""
    needed = (last_confirmed(history), history.stable, undecided(history))
    return list({record.revision: record for record in needed if record}.values())


def unswept(history: History) -> list[Record]:
    """Return the other revisions that may have left a stage behind, the newest first."""
    needed = {record.revision for record in in_use(history)}
    staged = (record for record in history if mesh_of(record).staging and not record.mesh_state.swept)
    return [record for record in staged if record.revision not in needed]


def needs_job(record: Record) -> bool:
    """Whether a Job must stage the revision, or read its source again."""
    unstaged = record.state is State.UNDECIDED and record.mesh_state.staged is None
    return bool(mesh_of(record).staging) and (unstaged or record.needs_source_check)
