import json

import pytest

from tests.unit.cli.running import MODEL, linted, resource, run
from tests.unit.operations.amounts import IMPOSSIBLE, SOUND, SUSPICIOUS

PLACES = {
    "spec.triton.resources": resource(MODEL, "triton: {resources: GIVEN}"),
    "spec.triton.pod.agent.resources": resource(MODEL, "triton: {pod: {agent: {resources: GIVEN}}}"),
    "spec.modelMesh.runtime.resources": resource(MODEL, "modelMesh: {runtime: {resources: GIVEN}}"),
    "spec.resources": resource("resources: GIVEN", kind="ModelPool"),
    "spec.pod.agent.resources": resource("pod: {agent: {resources: GIVEN}}", kind="ModelPool"),
}


def written(place, given):
    return PLACES[place].replace("GIVEN", json.dumps(given))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("given", "field"), IMPOSSIBLE)
def test_what_the_api_server_would_refuse_is_an_error(place, given, field):
    assert linted(written(place, given)) == (1, [("Error", f"{place}.{field}")])
    assert run("render", "-", input=written(place, given)).exit_code == 1


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("given", "fields"), SUSPICIOUS)
def test_an_unlikely_unit_is_a_warning(place, given, fields):
    assert linted(written(place, given)) == (0, [("Warning", f"{place}.{field}") for field in fields])
    assert run("render", "-", input=written(place, given)).exit_code == 0


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("given", SOUND)
def test_sound_amounts_pass(place, given):
    assert linted(written(place, given)) == (0, [])


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("spec.triton.gpu.minMemory", resource(MODEL, "triton: {gpu: {minMemory: 40}}")),
        ("spec.triton.pod.sharedMemory", resource(MODEL, "triton: {pod: {sharedMemory: 256m}}")),
        ("spec.pool.memory", resource(MODEL, "pool: {name: small, memory: 500m}")),
        ("spec.modelMesh.runtime.capacity", resource(MODEL, "modelMesh: {runtime: {capacity: 16}}")),
        ("spec.memory", resource("memory: 8", kind="ModelPool")),
    ],
)
def test_any_size_of_a_few_bytes_is_a_warning(field, text):
    assert linted(text) == (0, [("Warning", field)])
