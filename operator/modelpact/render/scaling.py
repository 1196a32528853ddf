"""The autoscaler and the disruption budget."""

import json
import math

from modelpact.api.deployment import Metadata
from modelpact.api.names import API_VERSION
from modelpact.api.scalars import INT32_MAX, seconds
from modelpact.api.schema import Json
from modelpact.api.targets import Autoscaling, DisruptionBudget, Keda
from modelpact.render.metadata import child_of

KEDA_API = "keda.sh/v1alpha1"
# In microseconds, since an HPA rounds its quantities to thousandths.
QUEUE_METRIC = "triton_queue_microseconds"


def autoscaler(owner: Metadata, scaling: Autoscaling) -> Json:
    """Render an HPA or a KEDA ScaledObject.

    It sets the resource's spec.replicas, which the operator only copies, so the two never disagree.
    """
    target = {"apiVersion": API_VERSION, "kind": "ModelDeployment", "name": owner.name}
    wait = str(math.ceil(round(seconds(scaling.queue_time) * 1e6, 3)))
    if scaling.keda:
        api_version, kind = KEDA_API, "ScaledObject"
        spec: Json = {
            "minReplicaCount": scaling.min_replicas,
            "maxReplicaCount": scaling.max_replicas,
            "triggers": [_trigger(owner, scaling.keda, wait)],
        }
    else:
        api_version, kind = "autoscaling/v2", "HorizontalPodAutoscaler"
        pods = {"metric": {"name": QUEUE_METRIC}, "target": {"type": "AverageValue", "averageValue": wait}}
        spec = {
            "minReplicas": scaling.min_replicas,
            "maxReplicas": scaling.max_replicas,
            "metrics": [{"type": "Pods", "pods": pods}],
        }
    spec = {"scaleTargetRef": target, **spec}
    return {"apiVersion": api_version, "kind": kind, "metadata": child_of(owner), "spec": spec}


def queue_query(owner: Metadata) -> str:
    """Return PromQL for the mean wait of a request, in microseconds.

    It is 0, not NaN, when there are none.
    """
    labels = {"namespace": owner.namespace or "default", "modelpact_dev_model": owner.name}
    # PromQL reads every escape that JSON writes, except for surrogate pairs.
    pods = ",".join(f"{label}={json.dumps(value, ensure_ascii=False)}" for label, value in labels.items())
    waited, served = (
        f"sum(rate({counter}{{{pods}}}[1m]))"
        for counter in ("nv_inference_queue_duration_us", "nv_inference_request_success")
    )
    return f"{waited} / clamp_min({served}, 0.001)"


def _trigger(owner: Metadata, keda: Keda, wait: str) -> Json:
    settings = {
        "serverAddress": keda.prometheus_url,
        "query": queue_query(owner),
        "threshold": wait,
        # No data must be an error. Read as 0, it would scale a busy model down.
        "ignoreNullValues": "false",
    }
    # The query is a mean already, and the default type would divide it by the number of pods.
    trigger = {"type": "prometheus", "metricType": "Value", "metadata": settings}
    if keda.authentication_ref:
        settings["authModes"] = keda.auth_modes
        return trigger | {"authenticationRef": keda.authentication_ref.dump()}
    return trigger


def disruption_budget(metadata: Json, pods: dict[str, str], budget: DisruptionBudget, stuck: int = 0) -> Json:
    """Render a PodDisruptionBudget.

    `stuck` pods will never be ready. If they counted against the budget, a drain would wait for ever.
    """
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": metadata,
        "spec": {
            "selector": {"matchLabels": pods},
            "maxUnavailable": min(budget.max_unavailable + stuck, INT32_MAX),
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        },
    }
