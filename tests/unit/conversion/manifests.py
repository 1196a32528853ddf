"""InferenceServices and Predictors for tests, and what `init` makes of them."""

import yaml
from typer.testing import CliRunner

from modelpact.cli.main import app

ON_MESH = {"serving.kserve.io/deploymentMode": "ModelMesh"}
ONNX = {"modelFormat": {"name": "onnx", "version": "1"}}


def service(predictor, annotations=ON_MESH, name="bert", **spec):
    metadata = {"name": name, "namespace": "ml", "annotations": annotations}
    return {
        "apiVersion": "serving.kserve.io/v1beta1",
        "kind": "InferenceService",
        "metadata": metadata,
        "spec": {"predictor": predictor, **spec},
    }


def predictor(**spec):
    spec = {"modelType": {"name": "pytorch"}, **spec}
    return {
        "apiVersion": "serving.kserve.io/v1alpha1",
        "kind": "Predictor",
        "metadata": {"name": "bert"},
        "spec": spec,
    }


def init(*manifests, options=()):
    return CliRunner().invoke(
        app, ["init", "-", *options], input=yaml.safe_dump_all(manifests), catch_exceptions=False
    )


def on_kserve(format="sklearn", *, pod=None, spec=None, **model):
    """An InferenceService of KServe's. `pod` has the predictor's other fields."""
    model = {"modelFormat": {"name": format}, "storageUri": "s3://m/b"} | model
    return service({"model": model, **(pod or {})}, {}, **spec or {})


def converted(manifest, *options):
    """Return the spec and the text of a conversion, which must pass `lint`."""
    result = init(manifest, options=options)
    assert result.exit_code == 0, result.stderr
    linted = CliRunner().invoke(app, ["lint", "-"], input=result.stdout)
    assert linted.exit_code == 0, linted.output
    return yaml.safe_load(result.stdout)["spec"], result.stdout


def refusal(manifest, *options):
    result = init(manifest, options=options)
    assert (result.exit_code, result.stdout) == (1, "")
    return result.stderr
