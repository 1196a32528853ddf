import pytest

from modelpact.sandbox.node.translation import Translation, expand

translate = Translation(
    "127.9.9.9", {"/tmp": "/tmp/v/tmp", "/models": "/tmp/v/models", "/models/hot": "/hot"}
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$(A)-$(A)", "$(B)-$(B)"),
        ("$(missing)", "$(missing)"),
        ("$$(A)", "$(A)"),
        ("$$$(B)", "$b"),
        ('key=$$(cat "$1"); exec x "$@"', 'key=$(cat "$1"); exec x "$@"'),
        ("$(A", "$(A"),
        ("$()$", "$()$"),
    ],
)
def test_references_expand_once_by_the_rules_of_kubernetes(text, expected):
    assert expand(text, {"A": "$(B)", "B": "b"}) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/tmp", "/tmp/v/tmp"),
        ("--repository=/models/tmp", "--repository=/tmp/v/models/tmp"),
        ("/models/hot/a:/models/hotel", "/hot/a:/tmp/v/models/hotel"),
        ('cat "/models/a" >/tmp/b', 'cat "/tmp/v/models/a" >/tmp/v/tmp/b'),
        ("file:///models/a", "file:///tmp/v/models/a"),
        ("--listen=0.0.0.0:8090", "--listen=127.9.9.9:8090"),
        ("http://127.0.0.1:8000/models", "http://127.9.9.9:8000/models"),
    ],
)
def test_mount_paths_and_the_pods_own_addresses_are_rewritten_once(text, expected):
    assert translate(text) == expected


@pytest.mark.parametrize(
    "text", ["/tmpfs", "/models.bak", "/var/tmp", "s3://models/a", "$(DIR)/tmp", "10.0.0.0/8", "127.0.0.10"]
)
def test_lookalikes_are_left_alone(text):
    assert translate(text) == text


def test_a_container_without_mounts_keeps_its_paths():
    assert Translation("127.9.9.9", {})("/tmp 0.0.0.0") == "/tmp 127.9.9.9"
