"""What a resource asks for, or why it cannot be acted on."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from modelpact.agentapi.packages import PackageIndex
from modelpact.api.deployment import ModelDeployment
from modelpact.api.schema import Json
from modelpact.api.status import Violation
from modelpact.api.switches import SWITCHES, switch_fix
from modelpact.api.targets import Triton
from modelpact.contract.catalogue import INVALID_SPEC
from modelpact.contract.findings import is_fatal, sort_violations
from modelpact.contract.validation import violations_in
from modelpact.kube.blockers import Blocker
from modelpact.render.secrets import index_secret_uses
from modelpact.render.spec_checks import check_spec
from modelpact.revisions.location import Location

# A ConfigMap holds 1 MiB, and the record must have room left for an agent's report.
MAX_SPEC_BYTES = 600 * 1024

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_ABSENT = object()


@dataclass(frozen=True)
class SpecRequest:
    """The current spec, as far as it can be acted on."""

    # None if there are faults or a blocker. What is serving then goes on, and can still be scaled.
    resource: ModelDeployment | None
    replicas: int = 1
    suspended: bool = False
    faults: tuple[Violation, ...] = ()
    blocker: Blocker | None = None
    samples: Mapping[str, bytes] = field(default_factory=dict)
    # The resource even if it has faults. Scaling and routes do not wait for those to be fixed.
    parsed: ModelDeployment | None = None

    @property
    def triton(self) -> Triton:
        return (self.parsed and self.parsed.spec.triton) or Triton()

    @property
    def location(self) -> Location:
        return Location.of(self.parsed.spec) if self.parsed else Location()


def read_request(manifest: Json, index: PackageIndex | None = None) -> SpecRequest:
    """Validate a ModelDeployment's manifest."""
    spec = manifest["spec"]
    request = SpecRequest(None, spec.get("replicas", 1), spec.get("suspend", False))
    try:
        resource = ModelDeployment.model_validate(manifest | {"status": {}})
    except ValidationError as error:
        return replace(request, faults=tuple(sort_violations(violations_in(error, ModelDeployment))))
    request = replace(request, parsed=resource)
    fatal = filter(is_fatal, check_spec(resource.spec).violations)
    if faults := [*empty_switches(manifest), *fatal, *index_secret_uses(resource, index)]:
        return replace(request, faults=tuple(sort_violations(faults)))
    return replace(request, resource=resource)


def with_samples(request: SpecRequest, samples: Mapping[str, bytes]) -> SpecRequest:
    """Add the samples that were read from ConfigMaps, or a fault if they do not fit in a record."""
    if request.resource is None:
        return request
    spec = request.resource.spec
    # The pod's settings are in the record twice: in its spec, and in its template.
    size = len(json.dumps([spec.dump(), spec.triton and spec.triton.dump()])) + sum(
        map(len, samples.values())
    )
    if size <= MAX_SPEC_BYTES:
        return replace(request, samples=samples)
    fault = INVALID_SPEC.at(
        f"the spec and its samples take {size // 1024} KiB, and the limit is {MAX_SPEC_BYTES // 1024} KiB",
        field="spec",
        fix="keep large samples in .npz files beside the model",
    )
    return replace(request, resource=None, faults=(fault,))


def empty_switches(manifest: Json) -> Iterator[Violation]:
    """Report each switch that was applied as null, and that nothing has set since.

    Client-side `kubectl apply` removes an empty `gpu:` and its like before the CRD's rule can refuse it. Its
    annotation still shows the null.
    """
    applied = last_applied(manifest)
    for path, outcome in SWITCHES.items():
        if _value_at(applied, path) is None and _value_at(manifest, path) is _ABSENT:
            yield INVALID_SPEC.at(
                f"{path} was empty in the last `kubectl apply`, which counts as left out, so {outcome}",
                field=path,
                fix=f"{switch_fix(path)}, and apply it again",
            )


def last_applied(manifest: Json) -> object:
    """Return the document that client-side `kubectl apply` was last given, or None."""
    try:
        return json.loads((manifest["metadata"].get("annotations") or {}).get(LAST_APPLIED, "null"))
    except (ValueError, RecursionError):
        return None


def _value_at(document: object, path: str) -> object:
    for key in path.split("."):
        document = document.get(key, _ABSENT) if isinstance(document, dict) else _ABSENT
    return document
