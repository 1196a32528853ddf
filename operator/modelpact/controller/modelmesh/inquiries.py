"""Probing a model through ModelMesh's Service."""

from dataclasses import dataclass

from modelpact.agentapi.record import Record
from modelpact.api.deployment import ModelDeployment
from modelpact.api.endpoint import Depth, Protocol
from modelpact.api.schema import Json
from modelpact.api.tls import Tls
from modelpact.contract import catalogue as codes
from modelpact.controller.deployments.verdicts import served_terms
from modelpact.controller.modelmesh.verdicts import Purpose
from modelpact.controller.remote.credentials import access_to
from modelpact.controller.remote.inference_services import Published
from modelpact.controller.remote.prober import Prober
from modelpact.controller.remote.routes import Router
from modelpact.kube.children import BlockedError
from modelpact.kube.client import Api
from modelpact.kube.workqueue import Key
from modelpact.probes.verification import Conclusion
from modelpact.protocols.endpoints import BadAddressError
from modelpact.protocols.external import ExternalServer
from modelpact.protocols.server import MalformedReplyError, UnreachableError
from modelpact.render.mesh.storage import concrete_id
from modelpact.render.record import StoredRecord


@dataclass(frozen=True)
class Inquirer:
    api: Api
    router: Router
    prober: Prober

    async def ask(
        self, key: Key, purpose: Purpose, stored: StoredRecord, service: Json, tls: Tls | None
    ) -> Conclusion | str:
        """A string says why the revision did not answer."""
        published, name = Published.of(service), service["metadata"]["name"]
        depth = Depth.FULL if purpose.is_full else Depth.LIGHT
        if not published.grpc:
            return f"the status of the InferenceService {name} gives no address"
        try:
            route = await self.router.to_url(key.namespace, published.grpc, published=True)
            target = ExternalServer(
                f"{'grpcs' if tls or published.is_secure else 'grpc'}://{route.address}",
                Protocol.V2_GRPC,
                name,
                access=await access_to(self.api, key.namespace, route, tls),
                behind_mesh=True,
                replies_as=concrete_id(service),
            )
            conclusion = await self.prober.probe(
                key, _as_loaded(stored.record), stored.samples, target, depth
            )
        except (BlockedError, BadAddressError, UnreachableError, MalformedReplyError) as error:
            return str(error)
        # ModelMesh's pods learn of a name a moment after its status does.
        absent = (
            each.message for each in conclusion.report.errors if each.code == codes.MODEL_NOT_FOUND.name
        )
        return next(absent, conclusion)


def _as_loaded(record: Record) -> ModelDeployment:
    """With the tensors that were staged or admitted in place of the declared ones, as an agent probes."""
    staged = record.mesh_state.staged
    terms = served_terms(record) or (staged and served_terms(record.replace(result=staged.result)))
    spec = record.spec.replace(contract=terms.contract, batching=terms.batching) if terms else record.spec
    return record.resource.replace(spec=spec)
