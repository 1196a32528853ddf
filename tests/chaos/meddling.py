"""What people and other controllers do to a resource's children. None of it needs to cost a request."""

import json

KINDS = {
    "deployments": "/apis/apps/v1",
    "services": "/api/v1",
    "configmaps": "/api/v1",
    "poddisruptionbudgets": "/apis/policy/v1",
    "horizontalpodautoscalers": "/apis/autoscaling/v2",
}
OURS = "app.kubernetes.io/managed-by=modelpact"


def children(team):
    """By kind and name."""
    return {
        (plural, child["metadata"]["name"]): child
        for plural, root in KINDS.items()
        for child in team.list(plural, root, OURS)
    }


def content(child):
    """Without what the API server chooses."""
    spec = {key: value for key, value in child.get("spec", {}).items() if not key.startswith("clusterIP")}
    return {"labels": child["metadata"]["labels"], "spec": spec, "data": child.get("data")}


def contents(team):
    return {key: content(child) for key, child in children(team).items()}


def edits(model):
    """As arguments of kubectl."""
    name, serving = model.name, model.team.resource(model.name)["status"]["servingRevision"]
    record = f"configmap/{name}-{serving}"

    def patch(child, body):
        return ("patch", child, "-p", json.dumps(body))

    shared = [
        patch(f"service/{name}", {"spec": {"ports": [{"name": "agent", "port": 8090}]}}),
        patch(record, {"data": {"record.json": "{}", "note": "mine"}}),
        ("label", record, "modelpact.dev/model-"),
        ("label", f"service/{name}", "app.kubernetes.io/managed-by-"),
        ("delete", record),
        ("delete", f"service/{name}"),
    ]
    if model.spec.get("pool"):
        page = f"configmap/{model.pods()[0]['metadata']['name']}-0"
        return [*shared, patch(page, {"data": {"seating.json": "{}"}}), ("delete", page)]
    return [
        *shared,
        ("set", "env", f"deployment/{name}", "SURPRISE=1"),
        ("set", "image", f"deployment/{name}", "triton=example.com/other:1"),
        ("rollout", "pause", f"deployment/{name}"),
        ("delete", f"deployment/{name}", "--cascade=orphan"),
    ]
