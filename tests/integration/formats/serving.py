"""From files to a model on a real Triton."""

import itertools

import pytest
from tritonclient.utils import InferenceServerException

from modelpact.artifacts.inspection import amend_from_load_error, inspect_model
from modelpact.artifacts.repository import write_repository
from modelpact.contract.diagnosis import diagnose_inference, diagnose_load
from tests.integration.sandbox.server import Server
from tests.models import resource


class Serving(Server):
    _numbers = itertools.count()

    def serve(self, root, **spec):
        """Returns the name that the model is served under."""
        name = f"model{next(self._numbers)}"
        self.inspection = inspect_model(resource(name, **spec), root)
        while True:
            write_repository(self.inspection, self.repository)
            try:
                self.client.load_model(name)
            except InferenceServerException as error:
                self.inspection = amend_from_load_error(self.inspection, error.message())
                if not self.inspection:
                    raise
            else:
                return name

    def load_error(self, root, **spec):
        with pytest.raises(InferenceServerException) as raised:
            self.serve(root, **spec)
        return diagnose_load(raised.value.message())

    def request_error(self, model, **arrays):
        with pytest.raises(InferenceServerException) as raised:
            self.infer(model, **arrays)
        return diagnose_inference(raised.value.message())
