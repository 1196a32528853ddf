"""What a release stored or sent is read whole by today's code, and written back as it was."""

import json
from collections import defaultdict

import pytest

from modelpact.agentapi.message import Message
from modelpact.api.deployment import Metadata, ModelDeployment
from modelpact.api.endpoint import EndpointContract
from modelpact.api.pool import ModelPool
from modelpact.controller.endpointcontract import reconciler
from modelpact.controller.modelpool.names import owner_config_maps, read_owners
from modelpact.controller.modelpool.pod_plan import fallback_config_map, read_fallback
from modelpact.render.assignments import manifest_file, pages, read_assignments
from modelpact.render.record import config_map, read_config_map
from tests.golden.files import GOLDEN, golden, keys_of, load, stored_types, type_with

# Keys that no golden file holds yet. Add a new key here, and empty the list at a release (see README.md).
NEWER_KEYS = {
    "accepted",
    "agent",
    "askedBy",
    "attempt",
    "awaitsPod",
    "batching",
    "begun",
    "candidate",
    "cause",
    "checkedFor",
    "checkRequested",
    "code",
    "comparedWith",
    "comparison",
    "defaultResources",
    "contract",
    "copies",
    "count",
    "dryRun",
    "earlier",
    "edition",
    "elapsed",
    "errors",
    "exclusions",
    "failed",
    "failure",
    "frozen",
    "grpc",
    "forbidden",
    "guessedIn",
    "hashes",
    "healing",
    "image",
    "installed",
    "interval",
    "isControl",
    "isVoid",
    "keepsFormat1Rule",
    "labelledFor",
    "last",
    "leaving",
    "level",
    "loadOverdue",
    "lock",
    "lockHolder",
    "lostAt",
    "manifest",
    "member",
    "memory",
    "message",
    "modelOnly",
    "name",
    "newImage",
    "nextAllowed",
    "obstacle",
    "of",
    "oldImage",
    "outcome",
    "packageIndex",
    "packages",
    "packagesFor",
    "periods",
    "phase",
    "platform",
    "pod",
    "podRefused",
    "pods",
    "podSuffix",
    "provided",
    "proxy",
    "python",
    "readings",
    "ready",
    "release",
    "replica",
    "restart",
    "restarted",
    "restarts",
    "restoring",
    "retries",
    "retry",
    "revision",
    "rollout",
    "runningSince",
    "seconds",
    "secret",
    "selfHeal",
    "servedName",
    "share",
    "since",
    "size",
    "slots",
    "stable",
    "staged",
    "step",
    "stored",
    "succeeded",
    "time",
    "timed",
    "traffic",
    "trafficWindow",
    "trial",
    "trials",
    "tries",
    "tritonChange",
    "tritonVerdicts",
    "uid",
    "unhealthy",
    "unsupported",
    "upgrade",
    "upgradedFrom",
    "url",
    "usedPromotion",
    "verifying",
    "waiting",
    "weight",
    "window",
    "written",
}

# How to find the type of a file, by the pattern of its name.
DOCUMENTS = {
    "reports/pod-*.json": lambda: type_with("phase", "obstacles"),
    "reports/job-*.json": lambda: type_with("phase", "obstacles"),
    "reports/pool-*.json": lambda: type_with("edition", "seats"),
    "volumes/progress-*.json": lambda: type_with("fetchedFor"),
    "volumes/tenure-*.json": lambda: type_with("uid", "holding", without=("serving", "orders")),
    "volumes/turns-*.json": lambda: type_with("crashes"),
}
KINDS = {kind.__name__: kind for kind in (ModelDeployment, ModelPool, EndpointContract)}


def owner_of(child):
    (reference,) = child["metadata"]["ownerReferences"]
    return Metadata(name=reference["name"], namespace=child["metadata"]["namespace"], uid=reference["uid"])


def read_document(path):
    (schema,) = (find() for pattern, find in DOCUMENTS.items() if path.match(pattern))
    return schema.model_validate_json(path.read_bytes())


def read_pool_page(page):
    """Return the assignments in a pool pod's ConfigMap, and its models' manifests by file name."""
    files = dict(page["data"])
    assignments = read_assignments(files.pop("seating.json"), files.pop("edition"))
    manifest_type = type_with("record", "samples")
    return assignments, {name: manifest_type.model_validate_json(text) for name, text in files.items()}


def fallback_in(stored):
    return read_fallback(owner_of(stored).name, {stored["metadata"]["name"]: stored})


def as_read(model):
    """Dump only the keys that were read, so that a key which nothing reads any more is missing."""
    return model.model_dump(mode="json", exclude_unset=True)


@golden("records/*.json")
def test_a_record_is_written_back_byte_for_byte(path):
    stored = load(path)

    assert config_map(owner_of(stored), read_config_map(stored)) == stored


@golden("records/*.json")
def test_the_hash_that_a_running_agent_repeats_is_still_the_one_computed(path):
    stored = read_config_map(load(path))

    assert stored.changed() == stored


@golden("pools/assignments-*.json")
def test_a_pool_pods_assignments_and_manifests_are_written_back_byte_for_byte(path):
    stored = load(path)
    assignments, manifests = read_pool_page(stored)
    pod = stored["metadata"]["name"].removesuffix("-0")

    texts = {name: canonical(manifest.dump()) for name, manifest in manifests.items()}

    assert pages(owner_of(stored), pod, assignments, texts) == [stored]


def canonical(content):
    return json.dumps(content, sort_keys=True, separators=(",", ":"))


@golden("records/member-admitted.json")
def test_a_members_record_gives_the_manifest_that_its_pod_already_has(path):
    manifest = manifest_file(read_config_map(load(path)))

    page = load(path.parents[1] / "pools/assignments-serving.json")
    assert page["data"].get(manifest.name) == manifest.text


@golden("pools/names.json")
def test_the_owners_of_a_pools_names_are_written_back(path):
    stored = load(path)
    pool = owner_of(stored)

    assert owner_config_maps(pool, read_owners(pool.name, {stored["metadata"]["name"]: stored})) == [stored]


@golden("pools/fallback-*.json")
def test_a_pools_fallback_is_written_back_byte_for_byte(path):
    stored = load(path)

    assert fallback_config_map(owner_of(stored), fallback_in(stored)) == stored


@golden("reports/*.json")
def test_an_agents_report_is_read_whole(path):
    assert as_read(read_document(path)) == load(path)


@golden("volumes/*.json")
def test_what_an_agent_left_on_its_volume_is_read_whole(path):
    assert as_read(read_document(path)) == load(path)


@golden("statuses/*.json")
def test_a_status_is_written_back_whole(path):
    resource = load(path)

    assert KINDS[resource["kind"]].model_validate(resource).status.dump() == resource["status"]


def messages_in(value):
    if isinstance(value, Message):
        yield value
        yield from messages_in(list(vars(value).values()))
    elif isinstance(value, dict):
        yield from messages_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from messages_in(item)


def test_every_stored_key_is_in_a_golden_file_or_is_listed_as_newer():
    readers = dict.fromkeys(DOCUMENTS, read_document) | {
        "records/*.json": lambda path: read_config_map(load(path)).record,
        "pools/assignments-*.json": lambda path: read_pool_page(load(path)),
        "pools/fallback-*.json": lambda path: fallback_in(load(path)),
    }
    contents = [read(path) for pattern, read in readers.items() for path in GOLDEN.glob(f"*/{pattern}")]
    seen = defaultdict(set)
    for message in messages_in(contents):
        for schema in type(message).__mro__:
            seen[schema] |= {type(message).model_fields[name].alias for name in message.model_fields_set}

    unseen = {
        f"{schema.__name__}.{key}"
        for schema in stored_types()
        if issubclass(schema, Message)
        for key in keys_of(schema) - seen[schema] - NEWER_KEYS
    }

    assert not unseen, "add a golden file that has these keys, or list them in NEWER_KEYS"


@pytest.mark.parametrize(
    "path", sorted(GOLDEN.glob("format-1/statuses/endpoint-*.json")), ids=lambda path: path.stem
)
def test_a_stored_endpoint_contract_keeps_its_verdict(path):
    manifest = load(path)

    assert reconciler._attempt(*reconciler._read(manifest)) == manifest["status"]["attemptedRevision"]
