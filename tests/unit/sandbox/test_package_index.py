"""The sandbox's operator is given the user's package index."""

import os

import pytest

from modelpact.sandbox.cluster.supervisor import users_index


@pytest.mark.parametrize(
    ("url", "is_given"), [("https://a.example/simple", True), ("https://me:secret@a.example/simple", False)]
)
def test_an_index_is_passed_on_unless_its_address_holds_a_credential(url, is_given):
    environ = {"UV_DEFAULT_INDEX": url, "PIP_CONFIG_FILE": os.devnull}
    assert users_index(environ) == ({"MODELPACT_PACKAGE_INDEX": url} if is_given else {})
