import re

import pytest

from modelpact.api.targets import DEFAULT_TRITON_IMAGE
from tests.generated import FILES, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")])


@pytest.mark.parametrize("name", FILES)
def test_a_generated_file_is_up_to_date(name):
    assert (ROOT / name).read_text(encoding="utf-8") == FILES[name](), "run `make generate`"


def test_the_source_root_does_not_shadow_the_standard_library():
    assert not (ROOT / "operator/__init__.py").exists()


def test_the_lock_file_holds_no_address():
    assert "://" not in (ROOT / "requirements.lock").read_text()


def test_the_manual_states_the_default_triton_image_once():
    assert [page.name for page in PAGES if DEFAULT_TRITON_IMAGE in page.read_text()] == ["install.md"]


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_in_the_manual_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
