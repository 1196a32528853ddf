"""Specs that the API server and pydantic must both refuse, and words of the refusal."""


def pod(**fields):
    return {"triton": {"pod": fields}}


def mounted(path):
    return pod(volumes=[{"name": "data", "emptyDir": {}}], volumeMounts=[{"name": "data", "mountPath": path}])


REFUSED = [
    (pod(env=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]), "which modelpact sets"),
    (pod(agent={"env": [{"name": "POD_NAME", "value": "other"}]}), "which modelpact sets"),
    (pod(env=[{"name": "A B"}]), "the name of a variable"),
    (pod(volumes=[{"name": "models", "emptyDir": {}}]), "which modelpact uses"),
    (pod(volumes=[{"name": "node", "hostPath": {"path": "/data"}}]), "set exactly one of configMap"),
    (pod(volumeMounts=[{"name": "record", "mountPath": "/data"}]), "must name one of volumes"),
    (pod(agent={"volumeMounts": [{"name": "data", "mountPath": "/data"}]}), "must name one of volumes"),
    (mounted("/models/model"), "which modelpact mounts"),
    (mounted("/dev/shm/"), "which modelpact mounts"),
    (mounted("/data/../models"), "without . or .."),
    (pod(labels={"modelpact.dev/model": "other"}), "must not set modelpact.dev/*"),
    (pod(annotations={"container.apparmor.security.beta.kubernetes.io/triton": "unconfined"}), "AppArmor"),
    (pod(resourceClaims=[{"name": "gpu"}]), "set exactly one of resourceClaimName"),
    ({"triton": {"resources": {"limits": {"nvidia.com/gpu": 1}}}}, "must not name a GPU"),
    ({"triton": {"autoscaling": {"minReplicas": 3, "maxReplicas": 2}}}, "must not be greater"),
    (
        {"modelMesh": {}, "routes": {"http": {"parentRefs": [{"name": "edge"}]}}},
        "cannot be used with modelMesh",
    ),
]
