"""The comment that lists what no step of the conversion took, and what stands in for it."""

import re
from collections.abc import Iterator

from modelpact.api.schema import Json
from modelpact.conversion.arguments import Arguments
from modelpact.conversion.service import Service

# What the cluster and its tools write, and no user asked for.
_BOOKKEEPING = re.compile(
    r"kubectl\.kubernetes\.io/.*|internal\.serving\.kserve\.io/.*|meta\.helm\.sh/.*|modelFormat|modelClass"
)
# KServe's other kinds, and what stands in for each.
_OTHER_KINDS = {
    "InferenceGraph": "its steps can be a Triton ensemble, or the rules of a route",
    "TrainedModel": "run `modelpact init` on its storageUri, and put the models in a ModelPool",
    "ServingRuntime": "its image, variables and resources are not carried over",
    "ClusterServingRuntime": "its image, variables and resources are not carried over",
    "LLMInferenceService": "check it with an EndpointContract that has the protocol OpenAI",
}
# By a pattern of what is left.
_ADVICE = {
    "transformer": "Without the transformer, clients must send the model's own inputs, and get its own "
    "outputs.\nTo keep its steps, put them in an ensemble with the model, or run it as a service in front.",
    "explainer": "Nothing answers `:explain`.",
    "logger": "Requests and replies are no longer sent to the logger.",
    "canary|canaryTrafficPercent": "This address takes all the traffic once it is verified. spec.rollout "
    "gives a new one a share first.",
    "batcher": "spec.batching merges requests, in place of the batcher.",
    "minReplicas": "The model never scales to zero.",
    "maxReplicas|scaleTarget|scaleMetric|autoScaling|autoscaling[.]knative[.]dev/.*|.*/autoscalerClass": (
        "The number of pods is fixed until you set spec.triton.autoscaling."
    ),
    "ports": "HTTP is on port 8000, and gRPC on 8001.",
    "image|runtimeVersion": "The model runs on another release of its library: the image's, or that "
    "in model.requirements.",
}


def describe_leftovers(service: Service, arguments: Arguments) -> Iterator[str]:
    """Name what is left. No value is printed, since one may be a credential."""
    groups = {
        "Not carried over": _fields(service),
        "Arguments not carried over": arguments.remaining,
        "Variables not carried over": [entry["name"] for entry in service.model.get("env") or []],
        "Storage parameters not carried over": list(service.storage.get("parameters") or {}),
        "Labels not carried over": [key for key in service.labels if not _BOOKKEEPING.fullmatch(key)],
        "Annotations not carried over": [
            key for key in service.annotations if not _BOOKKEEPING.fullmatch(key)
        ],
    }
    yield from (f"{title}: {', '.join(map(str, names))}." for title, names in groups.items() if names)


def advise_on_leftovers(service: Service) -> Iterator[str]:
    """Say what changes without the fields that are left, or what stands in for them."""
    left = [str(name) for name in (*_fields(service), *service.annotations)]
    for pattern, advice in _ADVICE.items():
        if any(re.fullmatch(pattern, name) for name in left):
            yield advice


def _fields(service: Service) -> list[str]:
    model = [key for key, value in service.model.items() if value and key != "env"]
    return [
        *service.spec,
        *service.predictor,
        *model,
        *(key for key in service.storage if key != "parameters"),
    ]


def describe_other_kinds(objects: list[Json]) -> str:
    """Return a YAML comment for each of KServe's other kinds that is among the objects."""
    kinds = [manifest.get("kind") for manifest in objects]
    return "".join(
        f"# No {kind} is converted: {advice}.\n" for kind, advice in _OTHER_KINDS.items() if kind in kinds
    )
