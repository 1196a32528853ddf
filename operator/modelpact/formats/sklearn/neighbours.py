"""Notice a scaler or the like in a file beside a model. Without it, the answers are wrong and look right."""

from pathlib import Path

from modelpact.api.status import Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.formats.folders import list_folder, list_names
from modelpact.formats.sklearn import detection
from modelpact.formats.sklearn.contents import JOIN

_MAX_NEIGHBOURS = 64


def unapplied_transformers(path: Path) -> tuple[Violation, ...]:
    """Return a warning if files beside the model at `path` hold transformers."""
    others = [other for other in list_folder(path.parent) if other.suffix.lower() in detection.SUFFIXES]
    names = [
        other.name
        for other in others[:_MAX_NEIGHBOURS]
        if other.is_file() and detection.holds_transformer(other)
    ]
    if not names:
        return ()
    warning = codes.ARTIFACT_LAYOUT.at(
        f"{path.name} is served alone, so the transformer in {list_names(names)} is not applied to requests",
        fix=f"{JOIN}; or remove {list_names(names)}, if clients send what {path.name} was fitted on",
        severity=Severity.WARNING,
    )
    return (warning,)
