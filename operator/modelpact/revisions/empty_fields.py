"""Finding an empty `gpu:` and its like in what client-side `kubectl apply` was given.

kubectl removes such a field before the CRD's rule can refuse it. Its annotation still shows the null.
"""

import json
from collections.abc import Iterator

from modelpact.api.schema import Json
from modelpact.api.status import Violation
from modelpact.api.switches import SWITCHES, switch_fix
from modelpact.contract.catalogue import INVALID_SPEC

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_ABSENT = object()


def empty_switches(manifest: Json) -> Iterator[Violation]:
    """Report each switch that was applied as null, and that nothing has set since."""
    try:
        applied = json.loads((manifest["metadata"].get("annotations") or {}).get(LAST_APPLIED, "{}"))
    except (ValueError, RecursionError):
        return
    for path, outcome in SWITCHES.items():
        if _value_at(applied, path) is None and _value_at(manifest, path) is _ABSENT:
            yield INVALID_SPEC.at(
                f"{path} was empty in the last `kubectl apply`, which counts as left out, so {outcome}",
                field=path,
                fix=f"{switch_fix(path)}, and apply it again",
            )


def _value_at(document: object, path: str) -> object:
    for key in path.split("."):
        document = document.get(key, _ABSENT) if isinstance(document, dict) else _ABSENT
    return document
