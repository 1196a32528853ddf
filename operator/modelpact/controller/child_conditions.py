"""Conditions from the status that other controllers write on our autoscalers and routes. No I/O."""

from collections.abc import Iterable

from modelpact.api.schema import Json
from modelpact.controller.pods import condition_in
from modelpact.kube.conditions import ConditionValue
from modelpact.render.children import QUEUE_METRIC


def worst(values: Iterable[ConditionValue]) -> ConditionValue:
    return min(values, key=lambda value: (False, None, True).index(value.holds))


def hpa_condition(hpa: Json) -> ConditionValue:
    status = hpa.get("status") or {}
    able, active = condition_in(status, "AbleToScale"), condition_in(status, "ScalingActive")
    if able.get("status") == "False":
        return ConditionValue(False, "NotScaling", f"the HPA cannot scale: {able.get('message')}")
    if active.get("status") == "True":
        return ConditionValue(True, "Scaling", f"the HPA follows {QUEUE_METRIC}")
    if active.get("reason") == "FailedGetPodsMetric":
        return ConditionValue(
            False,
            "MetricUnavailable",
            f"the HPA cannot read {QUEUE_METRIC}. Fix: serve it on the custom metrics API, as "
            f"prometheus-adapter can, or set spec.triton.autoscaling.keda. It says: {active.get('message')}",
        )
    if active:
        return ConditionValue(False, "NotScaling", f"the HPA is not scaling: {active.get('message')}")
    return ConditionValue(None, "Pending", "the HPA has not read its metric yet")


def scaled_object_condition(scaled: Json) -> ConditionValue:
    ready = condition_in(scaled.get("status") or {}, "Ready")
    if ready.get("status") == "True":
        return ConditionValue(True, "Scaling", "KEDA follows the time that requests wait")
    if ready.get("status") == "False":
        return ConditionValue(
            False, "NotScaling", f"KEDA is not scaling: {ready.get('message') or ready.get('reason')}"
        )
    return ConditionValue(None, "Pending", "KEDA has not processed the ScaledObject yet; is it running?")


def route_condition(route: Json) -> ConditionValue:
    return worst(_gateway_condition(route, parent) for parent in route["spec"]["parentRefs"])


def _gateway_condition(route: Json, parent: Json) -> ConditionValue:
    def identity(reference: Json) -> tuple[str | None, ...]:
        namespace = reference.get("namespace") or route["metadata"].get("namespace")
        return namespace, reference["name"], reference.get("sectionName")

    gateway, answers = f"the Gateway {parent['name']}", (route.get("status") or {}).get("parents") or ()
    answer: Json = next((found for found in answers if identity(found["parentRef"]) == identity(parent)), {})
    accepted, generation = condition_in(answer, "Accepted"), route["metadata"].get("generation")
    if accepted.get("observedGeneration", generation) == generation:
        for condition in (accepted, condition_in(answer, "ResolvedRefs")):
            if condition.get("status") == "False":
                why = f"{condition.get('reason')}: {condition.get('message')}"
                return ConditionValue(False, "NotAccepted", f"{gateway} refuses the {route['kind']}: {why}")
        if accepted.get("status") == "True":
            return ConditionValue(True, "Accepted", "every Gateway has accepted its routes")
    return ConditionValue(
        None, "Pending", f"{gateway} has not answered the {route['kind']} yet; does it exist?"
    )
