from modelpact.api.deployment import ModelDeployment
from modelpact.render.defaults import Defaults
from modelpact.render.pod import pod_template


def manifest(**spec):
    return {
        "kind": "ModelDeployment",
        "metadata": {"name": "model", "namespace": "ml", "uid": "u", "generation": 1},
        "spec": {"model": {"uri": "s3://a/b"}, **spec},
    }


def resource(**spec):
    return ModelDeployment.model_validate(manifest(**spec))


def template(revision="r", **triton):
    return pod_template("model", revision, resource(triton=triton).spec, Defaults())
