import json
import random

import pytest
from pydantic import ValidationError

from modelpact.agent.actions import gate_violations, safe_checks
from modelpact.agent.records import AssignmentReader
from modelpact.agentapi.assignments import (
    SLOTS,
    Assignment,
    ModelManifest,
    PodAssignments,
    manifest_file_name,
)
from modelpact.agentapi.record import VerificationResult
from modelpact.api.deployment import Metadata
from modelpact.api.pool import PoolSpec
from modelpact.api.schema import fingerprint
from modelpact.contract import catalogue as codes
from modelpact.contract.findings import Finding, build_report
from modelpact.probes.suite import LIGHT
from modelpact.render.assignments import PAGES, SLOT_BYTES, ManifestFile, manifest_file, pages
from modelpact.render.defaults import Defaults
from modelpact.render.pool import connection_age, pool_budget, pool_pod, pool_revision
from modelpact.render.record import new_record, spec_hash
from modelpact.sandbox.node.pod_spec import project
from tests.models import resource

POOL = Metadata(name="shared", namespace="ml", uid="u")


def rendered(**spec):
    return pool_pod(POOL, PoolSpec.model_validate(spec), "abc", Defaults())


def test_a_pools_pod_takes_the_settings_of_a_dedicated_one():
    pod = rendered(image="triton:1", gpu={"count": 2}, instances=3, pod={"nodeSelector": {"zone": "a"}})
    triton, agent = pod["spec"]["containers"]
    assert (triton["image"], triton["resources"]["limits"]) == ("triton:1", {"nvidia.com/gpu": 2})
    assert pod["spec"]["nodeSelector"] == {"zone": "a"}
    assert json.loads(agent["args"][-1].removeprefix("--pool=")) == {
        "image": "triton:1",
        "gpu": {"count": 2},
        "instances": 3,
    }


def test_only_the_agent_is_given_the_storage():
    pod = rendered(secretRefs=[{"name": "s3"}], claimRefs=[{"name": "disk"}])["spec"]
    triton, agent = pod["containers"]
    mounted = {mount["mountPath"]: mount["name"] for mount in agent["volumeMounts"]}
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    secret, claim = (volumes[mounted[flag.rpartition("=")[2]]] for flag in agent["args"][-2:])
    assert (secret["secret"]["secretName"], claim["persistentVolumeClaim"]["claimName"]) == ("s3", "disk")
    assert not {secret["name"], claim["name"]} & {mount["name"] for mount in triton["volumeMounts"]}


def test_connections_are_bounded_and_both_containers_outlast_a_drain():
    pod = rendered(maxConnectionAge="1m30s", drainTime="5m")
    assert "--grpc-max-connection-age=90000" in pod["spec"]["containers"][0]["args"]
    assert connection_age(pod) == 90
    assert [
        container["lifecycle"]["preStop"]["sleep"]["seconds"] for container in pod["spec"]["containers"]
    ] == [
        300,
        300,
    ]
    assert pod["spec"]["terminationGracePeriodSeconds"] > 300
    assert (
        pool_budget(POOL, PoolSpec(disruption_budget={"maxUnavailable": 2}), 1)["spec"]["maxUnavailable"] == 3
    )


@pytest.mark.parametrize("spec", [{"maxConnectionAge": "5ms"}, {"drainTime": "2h"}, {"replicas": 257}])
def test_a_value_out_of_bounds_is_refused(spec):
    with pytest.raises(ValidationError):
        PoolSpec.model_validate(spec)


def test_what_needs_no_new_pod_or_load_changes_no_revision():
    calm = PoolSpec(replicas=9, memory="1Gi", update_strategy="Replace", disruption_budget={"enabled": False})
    assert pool_revision(PoolSpec()) == pool_revision(calm) != pool_revision(PoolSpec(instances=2))
    hashes = [
        spec_hash(resource(**spec).spec) for spec in ({}, {"pool": {"name": "a"}}, {"pool": {"name": "b"}})
    ]
    assert len(set(hashes)) == 3
    assert spec_hash(resource(pool={"name": "a", "memory": "1Gi"}).spec) == hashes[1]


@pytest.mark.parametrize("largest", [1, 40, 130, 210])
def test_a_full_pod_in_the_middle_of_every_update_fits_its_pages_and_the_agent_reads_them(largest, tmp_path):
    chance, assignments, manifests, free = random.Random(largest), {}, {}, SLOTS
    while free:
        slots, name = (
            min(chance.randint(largest // 2 + 1, largest), free),
            f"{len(assignments):x<50}{len(assignments)}",
        )
        texts = {revision: revision * (slots * SLOT_BYTES - 100) for revision in "ab"}
        files = [
            ManifestFile(manifest_file_name(name, revision, fingerprint(text)), text)
            for revision, text in texts.items()
        ]
        assignments[name] = Assignment(
            uid="u" * 36, manifests=[file.name for file in files], names=["n" * 128] * 2
        )
        manifests |= {file.name: file.text for file in files}
        free -= files[0].slots

    contents = [
        page["data"] for page in pages(POOL, "pod", PodAssignments(assignments=assignments), manifests)
    ]

    assert len(contents) <= PAGES
    assert all(sum(len(key) + len(text) for key, text in page.items()) <= 2**20 for page in contents)
    project(tmp_path, {key: text.encode() for page in contents for key, text in page.items()})
    reader = AssignmentReader(tmp_path)
    reader.refresh()
    assert reader.assignments == assignments
    assert {file: reader.manifest(file) for file in manifests} == manifests


def test_an_agent_ignores_assignments_or_a_manifest_that_were_edited(tmp_path):
    file = manifest_file_name("a", "r", fingerprint("manifest"))
    (page,) = pages(
        POOL, "pod", PodAssignments(assignments={"a": Assignment(manifests=[file])}), {file: "manifest"}
    )
    reader = AssignmentReader(tmp_path)
    for edits in ({}, {"seating.json": "{}", "edition": "mine", file: "mine"}):
        project(tmp_path, {key: text.encode() for key, text in (page["data"] | edits).items()})
        reader.refresh()
    assert (list(reader.assignments), reader.manifest(file)) == (["a"], None)


def test_a_manifest_keeps_what_the_gate_and_the_periodic_check_go_by():
    failure = Finding.failed("Samples", codes.SAMPLE_MISMATCH.at("x" * 1000))
    result = VerificationResult(attempt="1", report=build_report([failure]), config="c" * 60_000)
    stored = new_record(resource(pool={"name": "a"}), "r", 1, {}, Defaults()).changed(result=result)

    manifest = manifest_file(stored)

    record = ModelManifest.model_validate_json(manifest.text).record
    assert (manifest.slots, gate_violations(record, result.report)) == (1, [])
    assert safe_checks(LIGHT, record).keys() == LIGHT.keys() - {"Samples"}
    assert manifest_file(stored.changed(served=3, rolled_out=True)) == manifest
