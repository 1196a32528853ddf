import pytest

from tests.unit.cli.running import CONTRACT, MODEL, linted, outcome, resource, run, violations

SAMPLE = "verification:\n  samples:\n    - name: a\n      inputs: [{name: x, data: [[1]]}]\n      outputs:"
EMPTY = {
    "spec.triton.gpu": resource(MODEL, "triton:\n  gpu:"),
    "spec.batching.dynamic": resource(
        MODEL, "batching:\n  maxBatchSize: 8\n  dynamic:\n    # maxQueueDelay: 5ms"
    ),
    "spec.modelMesh": resource(MODEL, "modelMesh:"),
    "spec.modelMesh.tls": resource(MODEL, "modelMesh:\n  tls:"),
    "spec.modelMesh.runtime.gpu": resource(MODEL, "modelMesh:\n  runtime:\n    gpu:"),
    "spec.pool": resource(MODEL, "pool:"),
    "spec.batching": resource(MODEL, "batching:"),
    "spec.contract": resource(MODEL, "contract:"),
    "spec.model.digest": resource("model: {uri: 'pvc://models/b', digest: }"),
    "spec.verification.samples": resource(MODEL, "verification:\n  samples:"),
    "spec.verification.samples[0].outputs": resource(MODEL, SAMPLE),
    "spec.routes.http.hostnames": resource(MODEL, "routes: {http: {parentRefs: [{name: a}], hostnames: }}"),
    "spec.triton.pod.resourceClaims": resource(MODEL, "triton: {pod: {resourceClaims: }}"),
    "spec.gpu": resource("gpu:", kind="ModelPool"),
    "spec.endpoint.tls": resource(
        "endpoint: {serviceRef: {name: a}, protocol: V2Http, tls: }", kind="EndpointContract"
    ),
}


@pytest.mark.parametrize("command", ["lint", "verify"])
@pytest.mark.parametrize("field", EMPTY)
def test_an_empty_field_that_turns_something_off_is_an_error(command, field):
    assert outcome(command, "-", input=EMPTY[field]) == (1, [("Error", field)])


def test_the_error_has_the_line_the_effect_and_a_fix_that_works():
    (found,) = violations(run("lint", "-", "-o", "json", input=EMPTY["spec.triton.gpu"]))

    assert (found["location"], "on the CPU" in found["message"]) == ("<stdin>:7", True)
    assert "`gpu: {}`" in found["fix"]
    assert linted(EMPTY["spec.triton.gpu"].replace("gpu:", "gpu: {}")) == (0, [])


@pytest.mark.parametrize("command", ["render", "client"])
def test_nothing_is_made_from_such_a_file(command):
    result = run(command, "-", input=resource(MODEL, CONTRACT, "triton:\n  gpu:"))

    assert (result.exit_code, result.stdout) == (1, "")
    assert "spec.triton.gpu is empty" in result.stderr


@pytest.mark.parametrize(
    "field",
    [
        "triton:",
        "verification:",
        "pool: null",
        "triton: {resources: , pod: {labels: , env: , tolerations: , affinity: , priorityClassName: }}",
    ],
)
def test_what_templates_leave_empty_without_effect_passes(field):
    assert linted(resource(MODEL, field)) == (0, [])


def test_a_switch_that_is_written_as_null_is_only_a_warning():
    assert linted(resource(MODEL, "triton: {gpu: null}")) == (0, [("Warning", "spec.triton.gpu")])


def test_diff_refuses_an_empty_field_in_the_new_file_and_accepts_its_correction(tmp_path):
    empty, corrected = (resource(MODEL, CONTRACT, f"triton:\n  gpu:{value}") for value in ("", " {}"))
    (old := tmp_path / "old.yaml").write_text(empty)

    assert outcome("diff", old, "-", input=corrected) == (0, [])
    assert outcome("diff", old, "-", input=empty) == (1, [("Error", "spec.triton.gpu")])
