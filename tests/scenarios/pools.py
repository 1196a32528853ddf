"""A ModelPool, and the things that a user does with it."""

from tests.scenarios.cluster import eventually
from tests.scenarios.tenant import restarts

SERVES = "serves.modelpact.dev/"
HASTY = {"secretRefs": [{"name": "storage"}], "maxConnectionAge": "1s", "drainTime": "1s"}


class Pool:
    def __init__(self, team, name="shared", plain=False, **spec):
        self.team, self.name = team, name
        self.spec = {} if plain else dict(HASTY)
        self.change(**spec)

    def change(self, **spec):
        self.spec |= spec
        manifest = self.team.manifest("modelpact.dev/v1alpha1", "ModelPool", self.name, spec=self.spec)
        self.team.cluster.apply(manifest)

    def deploy(self, uri, name="model", memory=None, **spec):
        self.team.deploy(uri, name, pool={"name": self.name} | ({"memory": memory} if memory else {}), **spec)

    def wait(self, type="Ready", **options):
        return self.team.wait(type, name=self.name, plural="modelpools", **options)["status"]

    def pods(self, serving=None):
        label = f"{SERVES}{serving}={self.name}" if serving else f"modelpact.dev/pool={self.name}"
        return [
            pod for pod in self.team.list("pods", label=label) if "deletionTimestamp" not in pod["metadata"]
        ]

    def restarts(self):
        return {pod["metadata"]["name"]: restarts(pod) for pod in self.pods()}

    def holds(self, copies):
        return eventually(lambda: self.wait()["models"]["copies"] == copies, f"{copies} copies in the pool")
