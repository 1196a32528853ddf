import pytest

from modelpact.api.addresses import has_password

DIGEST = "sha256:" + "0" * 64


@pytest.mark.parametrize(
    "uri",
    [
        "https://ann:hunter2@example.com/model.onnx",
        "http://ann:hunter2@example.com:8080",
        "https://:hunter2@example.com/model.onnx",
        "https://ann:hun@ter2@example.com/model.onnx",
        "https://ann:hun#ter?2@example.com/model.onnx",
        "https://ann@example.org:hun/ter2@example.com/model.onnx",
        "https://ann:hunter2@[::1]:8080/model.onnx",
        "https://ghp_0123456789abcdefghijklmnop@example.com/model.onnx",
        "s3://AKIA:wJalr/K7MDENG@models/scale",
        "s3://AKIA:123/K7MDENG@models/scale",
        f"oci://ann:hunter2@registry.example.com/scale@{DIGEST}",
        "hf://ann:hf_abc@acme/tiny",
    ],
)
def test_a_password_is_found(uri: str) -> None:
    assert has_password(uri)


@pytest.mark.parametrize(
    "uri",
    [
        "",
        "models/scale:1@2",
        "https://ann@example.com/model.onnx",
        "https://example.com:8443/@acme/model.onnx",
        "https://example.com/a:b@c/model.onnx",
        "https://example.com?owner=ann:1@example.com",
        "https://[::1]:8080/model@2.onnx",
        "https://acme.blob.core.windows.net/models/scale?sv=2024&sig=abc",
        "s3://models/2026-01-01T00:00:00@eu/scale",
        "hf://acme/tiny@main",
        "hf://distilbert-base-uncased-finetuned@main",
        f"oci://registry.example.com:5000/scale:1@{DIGEST}",
        f"oci://scale:1@{DIGEST}",
        "file:///home/ann:1@example/model.onnx",
    ],
)
def test_other_colons_and_at_signs_are_no_password(uri: str) -> None:
    assert not has_password(uri)
