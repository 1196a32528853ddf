"""One resource is as large or as hostile as can be. Its status stays small, and the others do not wait."""

import bisect
import itertools
import json
import time
from contextlib import ExitStack

import pytest

from modelpact.api.contract import MAX_RANK, MAX_TENSORS
from modelpact.api.status import MAX_VIOLATIONS
from tests import models
from tests.chaos.runs import LONG, long_only
from tests.scenarios.cluster import eventually
from tests.scenarios.outsiders import contract, holds
from tests.scenarios.tenant import codes, condition
from tests.servers.raw import raw_server

KIB = 1024
# The seconds that the operator may spend on a core while a change to another resource waits.
DELAY = 1.0


@pytest.fixture
def require_prompt(model, operator):
    """The witness has no pods, so its status waits for the operator alone."""
    team = model.team
    team.deploy(model.spec["uri"], "witness", replicas=0)

    def note(write):
        if write.url.path.endswith("/witness/status"):
            worked.setdefault(json.loads(write.reply)["status"]["observedGeneration"], operator.worked())

    def require():
        patch = json.dumps({"spec": {"verification": {"interval": f"{600 + model.number()}s"}}})
        changed = team.kubectl("patch", "modeldeployment", "witness", "--type=merge", "-p", patch, "-ojson")
        before, generation = operator.worked(), json.loads(changed)["metadata"]["generation"]
        model.wait(lambda: generation in worked, "the other resource's status")
        delays.append(worked[generation] - before)
        if delays[-1] > DELAY:  # An assertion would count as "not yet" inside a wait.
            pytest.fail(f"another resource waited for {delays[-1]:.1f} s of the operator's work")

    delays, worked, operator.relay.after = [0], {}, note
    yield require
    print(f"Another resource waited for at most {max(delays):.2f} s of work")
    team.kubectl("delete", "modelpact", "--field-selector=metadata.name!=model")
    model.settle()


def status_size(resource):
    return len(json.dumps(resource["status"]))


def create(team, name, uri, **spec):
    """`kubectl apply` would keep a copy in an annotation, which may not be so large."""
    spec["model"] = {"uri": uri, "secretRef": {"name": "storage"}}
    manifest = team.manifest("modelpact.dev/v1alpha1", "ModelDeployment", name, spec=spec)
    return team.kubectl("create", "-f", "-", input=json.dumps(manifest), check=False)


def wide(dtype, shape, length=16):
    """As many tensors as a contract may have."""
    sides = ("in", "out")
    return [[(f"{side}{n}".ljust(length, "_"), dtype, shape) for n in range(MAX_TENSORS)] for side in sides]


def passing_through(team, key, inputs, outputs):
    nodes = [
        models.node("Identity", [one[0]], [other[0]]) for one, other in zip(inputs, outputs, strict=True)
    ]
    return team.upload(key, models.onnx_model(team.folder / key / "model.onnx", nodes, inputs, outputs))


def stuffed(size):
    """Many small values, since they are what takes time to read. Each takes two bytes."""
    tensors = wide("FP32", ["batch", *[1] * (MAX_RANK - 1)])
    sample = {"name": "long", "inputs": [{"name": tensors[0][0][0], "data": [1] * (size // 2)}]}
    return {"contract": models.contract(*tensors), "verification": {"samples": [sample]}}


def largest(model, require_prompt, step):
    """Creates resources until it has found the largest that is admitted, to `step` bytes, and names it."""
    sizes = range(1408 * KIB, 1536 * KIB, step)

    def is_refused(size):
        refusal = create(model.team, f"size-{size}", model.spec["uri"], **stuffed(size)).stderr
        require_prompt()
        return bool(refusal)

    limit = bisect.bisect(sizes, False, key=is_refused)
    assert 0 < limit < len(sizes), "the limit is not where it was looked for"
    return f"size-{sizes[limit - 1]}"


def test_a_resource_near_the_largest_that_is_admitted_is_told_that_it_is_too_large(model, require_prompt):
    told = model.team.wait("Stalled", reason="InvalidSpec", name=largest(model, require_prompt, 16 * KIB))
    require_prompt()

    assert "the limit is 600 KiB" in condition(told, "Stalled")["message"]
    assert status_size(told) < 4 * KIB


@long_only
def test_a_resource_with_no_room_left_for_a_status_is_told_so_by_an_event(model, require_prompt):
    name = largest(model, require_prompt, 256)

    (event,) = model.wait(lambda: model.team.events(name), "the Event")
    for _ in range(5):
        require_prompt()

    assert "the limit is 600 KiB" in event["message"]
    assert model.team.resource(name)["status"] == {"observedGeneration": -1}


def test_a_model_with_a_thousand_violations_is_refused_with_the_first_few(model, require_prompt):
    team = model.team
    # The dtype and the shape of each of 512 tensors are wrong, in a spec nearly as large as a record holds.
    uri = passing_through(team, "wrong", *wide("INT64", ["batch", 2]))
    declared = models.contract(*wide("FP32", ["batch", 60]))
    for tensor in declared["outputs"]:
        tensor["labels"] = [f"label {n}".ljust(30, ".") for n in range(60)]
    assert create(team, "wrong", uri, contract=declared).stderr == ""

    eventually(lambda: require_prompt() or condition(team.resource("wrong"), "Stalled"), "the refusal")

    refused = team.wait("Stalled", name="wrong")
    assert len(codes(refused)) == MAX_VIOLATIONS
    assert set(codes(refused)) <= {"DtypeMismatch", "ShapeMismatch"}
    assert status_size(refused) < 32 * KIB
    assert len(team.events("wrong")) == 1


@long_only
@pytest.mark.parametrize(("length", "verdict"), [(8, "Serving"), (48, "InvalidSpec")])
def test_the_widest_model_gets_a_verdict_whether_or_not_a_record_holds_it(
    model, require_prompt, length, verdict
):
    team, axes = model.team, [f"axis{n}".ljust(length, "_") for n in range(MAX_RANK)]
    tensors = wide("FP32", axes, length=128)
    declared = models.contract(*tensors, dimensions=[{"name": axis, "min": 1, "max": 1} for axis in axes])
    assert create(team, "wide", passing_through(team, "wide", *tensors), contract=declared).stderr == ""

    def is_decided():
        require_prompt()
        return condition(team.resource("wide"), "Ready").get("reason") == verdict

    model.wait(is_decided, "the verdict")
    assert status_size(team.resource("wide")) < 256 * KIB


def reply(body, length=None):
    return b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (
        length or len(body),
        body,
    )


def dripping(first, drop):
    yield first
    while True:
        time.sleep(0.2)
        yield drop


def nonsense(chance):
    """By name, what each server sends to whoever connects."""
    noise = chance.randbytes(4 * KIB)
    tensor = {"name": "scores", "datatype": "FP32", "shape": [2**40, 4], "data": [0]}
    settings = bytes.fromhex("000000040000000000")  # The frame that an HTTP/2 server begins with.
    return {
        "noise": lambda: [noise],
        "noisy-body": lambda: [reply(noise)],
        "noisy-frames": lambda: [settings, noise],
        "nested": lambda: [reply(b"[" * 200_000)],
        "lying": lambda: [reply(json.dumps({"inputs": 7, "outputs": [tensor]}).encode())],
        "cut": lambda: [reply(b'{"outputs": [', length=1000)],
        "endless": lambda: itertools.chain([reply(b"", length=2**50)], itertools.repeat(noise)),
        "endless-headers": lambda: itertools.chain(
            [b"HTTP/1.1 200 OK\r\n"], itertools.repeat(b"A: b\r\n" * 99)
        ),
        "dripping": lambda: dripping(reply(b"", length=2**20), b" "),
        "silent": lambda: dripping(b"", b""),
    }


def test_servers_that_hang_or_send_garbage_or_never_stop_pass_no_contract(model, require_prompt, chance):
    team, servers = model.team, nonsense(chance)
    names = list(itertools.product(("http", "grpc") if LONG else ("http",), servers))

    def is_probed(resource):
        return condition(resource, "Ready")["reason"] != "Probing"

    with ExitStack() as stack:
        for scheme, name in names:
            url = f"{scheme}://127.0.0.1:{stack.enter_context(raw_server(servers[name]))}"
            contract(team, f"{scheme}-{name}", {"url": url}, verification={"timeout": "2s"})
        require_prompt()

        for name in map("-".join, names):
            found = holds(team, name, "Ready", "False", also=is_probed)
            assert condition(found, "ContractSatisfied")["status"] != "True"
            assert status_size(found) < 32 * KIB
        require_prompt()
