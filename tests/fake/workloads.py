"""Kubernetes' controllers of Deployments and Jobs. They act once a second."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count

from tests.fake.apiserver import uid
from tests.fake.node import flag_values, is_ready, is_terminating


@dataclass
class ReplicaSet:
    name: str
    template: dict
    replicas: int = 0


class Workloads:
    def __init__(self, server, storage):
        self._server, self._storage, self._serials = server, storage, count(1)
        # By the Deployment's uid, oldest first. They are not stored, and their pods carry that uid.
        self._replica_sets = defaultdict(list)

    def step(self):
        for deployment in self._server.list("Deployment"):
            self._roll(deployment)
        for job in self._server.list("Job"):
            self._run(job)

    def _roll(self, deployment):
        name, spec = deployment["metadata"]["name"], deployment["spec"]
        sets = self._replica_sets[uid(deployment)]
        new = next((found for found in sets if found.template == spec["template"]), None)
        if new is None:
            sets.append(new := ReplicaSet(f"{name}-{next(self._serials)}", spec["template"]))
        ready = {found.name: sum(map(is_ready, self._pods_of(found.name))) for found in sets}
        _resize(new, [found for found in sets if found is not new], ready, spec)
        for found in sets:
            pods = sorted(self._pods_of(found.name), key=is_ready, reverse=True)
            for pod in pods[found.replicas :]:
                self._server.delete("Pod", pod["metadata"]["name"])
            for _ in range(found.replicas - len(pods)):
                self._make_pod(found.template, "ReplicaSet", found.name, uid(deployment))
        status = {"replicas": sum(found.replicas for found in sets), "readyReplicas": sum(ready.values())}
        self._server.update(deployment | {"status": status})

    def _run(self, job):
        """A sweep needs no pod here, since the operator reads only its Job's status."""
        name, template = job["metadata"]["name"], job["spec"]["template"]
        (container,) = template["spec"]["containers"]
        if container["args"][0] == "stage":
            if not self._pods_of(name):
                self._make_pod(template, "Job", name, uid(job))
        elif "status" not in job:
            (folder,) = flag_values(container, "folder")
            kept = [f"{folder}/{stage}" for stage in flag_values(container, "keep")]
            for stage in list(self._storage.stages):
                if stage.startswith(f"{folder}/") and stage not in kept:
                    del self._storage.stages[stage]
            self._server.update(job | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}})

    def _pods_of(self, owner):
        pods = (pod for pod in self._server.list("Pod") if not is_terminating(pod))
        return [pod for pod in pods if pod["metadata"]["name"].rpartition("-")[0] == owner]

    def _make_pod(self, template, kind, name, owner_uid):
        owner = {"kind": kind, "name": name, "uid": owner_uid, "controller": True}
        metadata = {"name": f"{name}-{next(self._serials):05}", "ownerReferences": [owner]}
        self._server.create("Pod", {"metadata": template["metadata"] | metadata, "spec": template["spec"]})


def _resize(new, old, ready, spec):
    """Take one step of a rolling update, by the rules of the Deployment controller."""
    wanted, steps = spec["replicas"], spec["strategy"]["rollingUpdate"]
    old_replicas = sum(found.replicas for found in old)
    new.replicas = min(wanted, max(new.replicas, wanted + steps["maxSurge"] - old_replicas))
    least_ready = max(wanted - steps["maxUnavailable"], 0)
    removable = old_replicas + min(ready[new.name], new.replicas) - least_ready
    for found in old:
        unready = max(min(found.replicas - ready[found.name], removable), 0)
        found.replicas, removable = found.replicas - unready, removable - unready
    spare = min(sum(ready.values()) - least_ready, removable)
    for found in old:
        going = max(min(found.replicas, spare), 0)
        found.replicas, spare = found.replicas - going, spare - going
