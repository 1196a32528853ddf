import pytest

from modelpact.storage.redaction import redact_text, redact_uri


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("https://user:pass@host:8443/m.onnx?sig=x#y", "https://host:8443/m.onnx"),
        ("https://token@host/m", "https://host/m"),
        ("https://user:p@ss@[::1]:80/m", "https://[::1]:80/m"),
        ("https://user:pa?ss@host/m", "https://host/m"),
        ("https://host?mail=a@b&sig=x", "https://host"),
        ("s3://KEY:sec/ret@bucket/m", "s3://bucket/m"),
        ("user:pass@host/m", "host/m"),
    ],
)
def test_credentials_are_taken_out_of_an_address(uri, expected):
    assert redact_uri(uri) == expected


@pytest.mark.parametrize(
    "uri",
    ["hf://a/b@v1/m.onnx", "oci://host:5000/a@sha256:00", "oci://busybox:v1", "s3://b/a@b", "file:///a", ""],
)
def test_an_address_with_no_credentials_is_unchanged(uri):
    assert redact_uri(uri) == uri


def test_text_loses_secrets_signed_addresses_and_control_characters():
    environ = {"HF_TOKEN": "hf_abcdefgh\n", "AWS_REGION": "eu-central-1"}
    text = "hf_abcdefgh at https://u:p@host/m?sig=x in eu-central-1\x1b"
    assert redact_text(text, environ) == "*** at https://host/m in eu-central-1\\x1b"
