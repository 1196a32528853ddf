"""A Paddle Serving pipeline called `pipe`, which answers in each of the ways that real ones do."""

from pathlib import Path

import numpy as np
from paddle_serving_server.web_service import Op, WebService


class Answer(Op):
    def preprocess(self, input_dicts, data_id, log_id):
        (inputs,) = input_dicts.values()
        if "features" in inputs:
            features = inputs["features"]
            outputs = {"scores": features * 2, "best": features.argmax(1), "none": np.zeros((0, 4), "int32")}
        else:
            outputs = {"length": str([len(inputs["sentence"])]), "label": "positive"}
        return outputs, True, None, ""


class Service(WebService):
    def get_pipeline_response(self, read_op):
        return Answer(name="answer", input_ops=[read_op])


Path("config.yml").write_text(
    "{http_port: 18080, rpc_port: 18090, worker_num: 2, op: {answer: {concurrency: 1}}}"
)
service = Service(name="pipe")
service.prepare_pipeline_config("config.yml")
service.run_service()
