"""A Paddle Serving pipeline with no model in it. Given `broken`, it fails as the reported ERNIE did."""

import sys
from pathlib import Path

import numpy as np
from paddle_serving_server.web_service import Op, WebService

ERROR = """In user code:

    File "export_model.py", line 42, in <module>
      paddle.jit.save(model, save_path)
    File "paddlenlp/transformers/ernie/modeling.py", line 331, in forward
      (input_ids == self.pad_token_id).astype(self.pooler.dense.weight.dtype) * -1e4

    InvalidArgumentError: Axis should be less than 2, but received axis is 2.
      [Hint: Expected axis < max_dim, but received axis:2 >= max_dim:2.]
      [operator < equal > error]"""


class Ernie(Op):
    def preprocess(self, input_dicts, data_id, log_id):
        if sys.argv[1] == "broken":
            raise ValueError(ERROR)
        return {"probabilities": np.array([[0.25, 0.75]], "float32")}, True, None, ""


class Service(WebService):
    def get_pipeline_response(self, read_op):
        return Ernie(name="ernie", input_ops=[read_op])


Path("config.yml").write_text("{http_port: 18080, rpc_port: 18090, op: {ernie: {concurrency: 1}}}")
service = Service(name="ernie")
service.prepare_pipeline_config("config.yml")
service.run_service()
