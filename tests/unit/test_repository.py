import pytest

from tests.generated import FILES, ROOT


@pytest.mark.parametrize("name", FILES)
def test_a_generated_file_is_up_to_date(name):
    assert (ROOT / name).read_text(encoding="utf-8") == FILES[name](), "run `make generate`"


def test_the_source_root_does_not_shadow_the_standard_library():
    assert not (ROOT / "operator/__init__.py").exists()


def test_the_lock_file_holds_no_address():
    assert "://" not in (ROOT / "requirements.lock").read_text()
