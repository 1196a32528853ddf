"""A ModelDeployment's decisions in and between pools, played without a cluster."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import AsyncMock

from modelpact.agentapi.record import VerificationResult
from modelpact.agentapi.report import AgentReport
from modelpact.api.pool import PoolSpec
from modelpact.api.status import Report
from modelpact.contract.catalogue import BATCH_CROSSTALK
from modelpact.controller.modelpool.cache import PlacementCache, PoolState
from modelpact.controller.modelpool.membership import PlacementRequest, PlacementStatus
from modelpact.controller.pods import Pod
from modelpact.controller.targets.dedicated.workload import desired_deployment
from modelpact.controller.targets.pool import PoolTarget
from modelpact.controller.traffic import GatewayTraffic
from modelpact.kube.blockers import Blocker
from modelpact.kube.workqueue import Key
from modelpact.render.defaults import Defaults
from modelpact.render.pool import pool_revision
from modelpact.revisions.location import Location
from modelpact.revisions.request import read_request
from modelpact.revisions.rollout import plan_rollout
from modelpact.revisions.state import History, Observed
from modelpact.revisions.status import status_of
from tests.models import contract

NOW = datetime(2030, 1, 1, tzinfo=UTC)
CONTRACT = contract([("x", "FP32", ["batch", 4])], [("y", "FP32", ["batch", 4])])


class Pools:
    """In place of the PlacementCache: every pool has been reconciled, and the last requests are kept."""

    def __init__(self):
        self.states, self.requests = defaultdict(lambda: PoolState(statuses={}, spec=PoolSpec())), {}

    def subscribe(self, member, names, has_grpc_route):
        return {name: self.states[name] for name in names}

    def pool_spec(self, namespace, name):
        return self.states[name].spec

    def post(self, member, uid, requests, manifests):
        self.requests = requests


class Member:
    def __init__(self):
        self.records, self.replicas, self.traffic, self.placements = {}, [], None, Pools()
        self.pools = self.placements.states

    def apply(self, pool, **spec):
        fields = {"model": {"uri": "s3://m/a"}, "contract": CONTRACT, "replicas": 2, **spec}
        metadata = {"name": "model", "namespace": "ml", "uid": "1", "generation": 1}
        self.manifest = {"metadata": metadata, "spec": fields | ({"pool": {"name": pool}} if pool else {})}
        self.reconcile()

    def reconcile(self):
        request = read_request(self.manifest)
        context = SimpleNamespace(
            key=Key("ModelDeployment", "ml", "model"),
            shared=self,
            find_all=AsyncMock(return_value=[]),
            children=AsyncMock(),
        )
        target, gateway = PoolTarget(context), GatewayTraffic(context)
        observed = Observed(
            request.parsed.metadata,
            request,
            history=History(self.records),
            replicas=tuple(self.replicas),
            traffic=self.traffic,
        )
        observed = asyncio.run(target.observe(observed))
        plan = plan_rollout(observed, Defaults(), NOW)
        self.plan = plan = plan if plan.frozen else target.amend_plan(observed, plan, NOW)
        asyncio.run(target.apply(observed, plan))
        self.records, self.traffic, self.requests = (
            plan.history.stored,
            plan.traffic,
            self.placements.requests,
        )
        self.deployment = desired_deployment(observed, plan, Defaults())
        self.routes = {
            child.kind.name: route
            for child, route in gateway.optional_children(observed, plan, NOW).items()
            if route
        }
        details = target.details(observed, plan, NOW).merged(gateway.details(observed, plan, NOW))
        self.status = status_of(observed, plan, details, NOW)

    def gain_a_copy(self, verdict="Pass"):
        record = self.plan.attempted
        result = VerificationResult(
            attempt=record.attempt,
            report=Report(verdict=verdict, violations=[BATCH_CROSSTALK.at("rows mix")] * (verdict == "Fail")),
            digest="sha256:" + "0" * 64,
            contract=CONTRACT,
        )
        report = AgentReport(result=result)
        replica = Pod(f"pod-{len(self.replicas)}", record.revision, NOW, report=report).as_replica()
        self.replicas.append(replace(replica, location=Location.of(record.spec), ready=verdict == "Pass"))
        self.reconcile()

    def serve(self, pool):
        self.apply(pool)
        self.gain_a_copy()
        self.gain_a_copy()
        return self.plan.attempted.revision

    def runs_on(self):
        return {*self.requests, *([None] if self.deployment else [])}


def test_the_old_target_serves_until_the_new_one_has_as_many_copies():
    for old, new in ((None, "a"), ("a", None), ("a", "b")):
        member = Member()
        first = member.serve(old)
        member.apply(new)
        assert (member.traffic.pool, member.runs_on()) == (old, {old, new})
        member.gain_a_copy()
        assert (member.traffic.pool, member.runs_on(), member.status.serving_revision) == (
            old,
            {old, new},
            first,
        )
        member.gain_a_copy()
        assert (member.traffic.pool, member.runs_on()) == (new, {new})


def test_a_refused_move_leaves_nothing_on_the_new_target():
    for old, new in ((None, "a"), ("a", None)):
        member = Member()
        member.serve(old)
        member.apply(new)
        member.gain_a_copy("Fail")
        assert (member.traffic.pool, member.runs_on()) == (old, {old})


def test_a_member_waits_for_its_pool_and_for_its_secret_to_be_listed():
    member = Member()
    member.pools["a"].spec = None
    member.apply("a", model={"uri": "s3://m/a", "secretRef": {"name": "s3"}})
    assert member.status.condition("Reconciling").reason == "PoolNotFound"

    member.pools["a"].spec = PoolSpec()
    member.reconcile()
    assert (member.status.condition("Stalled").reason, member.requests) == ("StorageNotInPool", {})

    member.pools["a"].spec = PoolSpec(secret_refs=[{"name": "s3"}])
    member.reconcile()
    assert member.requests["a"].candidate


def test_what_the_pool_said_of_an_earlier_spec_does_not_stall_this_one():
    member = Member()
    member.apply("a")
    full = Blocker("DoesNotFit", "no room", stalls=True)
    member.pools["a"].statuses = {"model": PlacementStatus("1", member.requests["a"], blocker=full)}
    member.reconcile()
    assert member.status.condition("Stalled").reason == "DoesNotFit"
    member.apply("a", replicas=1)
    assert member.status.condition("Stalled") is None


def test_a_suspended_member_keeps_its_revision_and_its_copies_though_it_has_no_assignment():
    member = Member()
    revision = member.serve("a")
    member.apply("b", suspend=True, replicas=5)
    assert {
        pool: (request.copies, request.stable.revision, request.candidate)
        for pool, request in member.requests.items()
    } == {"a": (2, revision, None)}


def test_a_suspended_member_of_format_1_keeps_the_copies_that_it_is_assigned():
    for assigned, copies in ((2, 2), (0, 5)):
        member = Member()
        member.serve("a")
        member.records = {
            revision: stored.changed(copies=None) for revision, stored in member.records.items()
        }
        member.pools["a"].statuses = {"model": PlacementStatus("1", assigned_copies=assigned)}
        member.apply("a", suspend=True, replicas=5)
        assert member.requests["a"].copies == copies


def test_a_grpc_route_is_withheld_from_before_a_move_into_a_pool_that_does_not_allow_it():
    routes = {kind: {"parentRefs": [{"name": "edge"}]} for kind in ("http", "grpc")}
    member = Member()
    member.serve(None)
    member.apply(None, routes=routes)
    assert list(member.routes) == ["HTTPRoute", "GRPCRoute"]
    member.apply("a", routes=routes)
    assert (member.traffic.pool, list(member.routes)) == (None, ["HTTPRoute"])
    assert "allowGrpcRoutes" in member.status.condition("RoutesReady").message

    member.pools["a"].spec = PoolSpec(allow_grpc_routes=True)
    member.reconcile()
    assert list(member.routes) == ["HTTPRoute", "GRPCRoute"]
    assert pool_revision(member.pools["a"].spec) == pool_revision(PoolSpec())


def test_an_http_route_leaves_out_a_name_that_the_pool_has_not_given_to_the_member():
    member = Member()
    member.serve("a")
    member.apply(
        "a", model={"uri": "s3://m/a", "name": "ranker"}, routes={"http": {"parentRefs": [{"name": "edge"}]}}
    )
    route = member.routes["HTTPRoute"]
    paths = [match["path"]["value"] for match in route["spec"]["rules"][0]["matches"]]
    assert [path for path in paths if "models" in path] == ["/v2/models/model"]


POOL, MODEL = Key("ModelPool", "ml", "a"), Key("ModelDeployment", "ml", "model")
REQUEST = PlacementRequest(uid="1", copies=1)


def test_a_new_operator_wakes_each_assigned_member_and_then_falls_quiet():
    woken = []
    cache = PlacementCache(woken.append)
    cache.publish(POOL, PoolSpec(), {"model": PlacementStatus("1")})
    cache.post(MODEL, "1", {"a": REQUEST}, {})
    assert woken == [MODEL, POOL]

    cache.publish(POOL, PoolSpec(), {"model": PlacementStatus("1")})
    cache.post(MODEL, "1", {"a": REQUEST}, {})
    assert woken == [MODEL, POOL]

    cache.post(MODEL, None, {}, {})
    assert cache.requests(POOL) == ({"model": None}, {})
    cache.publish(POOL, PoolSpec(), {})
    assert cache.requests(POOL) == ({}, {})


def test_a_stored_request_does_not_replace_one_that_was_posted():
    cache = PlacementCache(lambda _: None)
    cache.subscribe(MODEL, ["a"])
    cache.post(MODEL, "1", {"a": REQUEST}, {})
    cache.restore(POOL, dict.fromkeys(("model", "other"), REQUEST.replace(copies=2)))
    assert cache.requests(POOL)[0] == {"model": REQUEST, "other": REQUEST.replace(copies=2)}


def test_a_deleted_pool_is_dropped_once_no_member_names_it():
    cache = PlacementCache(lambda _: None)
    cache.publish(Key("ModelPool", "ml", "unused"), PoolSpec(), {})
    cache.subscribe(MODEL, ["a"])
    cache.forget(Key("ModelPool", "ml", "unused"))
    cache.forget(POOL)
    assert (len(cache), cache.subscribe(MODEL, ["a"])["a"].spec) == (1, None)
    cache.subscribe(MODEL, [])
    assert len(cache) == 0


def test_allowing_grpc_routes_wakes_only_the_members_that_have_one():
    woken = []
    cache = PlacementCache(woken.append)
    cache.publish(POOL, PoolSpec(), {})
    cache.subscribe(MODEL, ["a"], has_grpc_route=True)
    cache.subscribe(replace(MODEL, name="plain"), ["a"])
    cache.publish(POOL, PoolSpec(allow_grpc_routes=True), {})
    assert woken == [MODEL]
