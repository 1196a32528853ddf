from dataclasses import replace
from importlib import import_module
from pkgutil import iter_modules

from modelpact import formats
from modelpact.api.deployment import Format
from modelpact.formats import table
from modelpact.formats.base import FormatSpec


def test_every_format_has_exactly_one_spec():
    assert [spec.format for spec in table.SPECS] == list(Format)


def test_every_module_with_a_spec_is_in_the_table_and_is_named_after_its_format():
    names = [module.name for module in iter_modules(formats.__path__)]
    specs = {name: getattr(import_module(f"modelpact.formats.{name}"), "SPEC", None) for name in names}
    assert {name: spec for name, spec in specs.items() if spec} == table.FORMATS


def test_every_backend_of_a_primary_format_has_exactly_one_native_format():
    backends = {spec.backend for spec in table.PRIMARY if spec.backend}
    assert sorted(spec.backend for spec in table.SPECS if spec.is_native) == sorted(backends)


def test_a_further_format_on_the_python_backend_does_not_take_it_over(monkeypatch):
    further = FormatSpec(format="joblib", backend="python", default_files=("model.py",))
    monkeypatch.setattr(table, "SPECS", (further, *table.SPECS, replace(further, format="gguf")))
    assert table.format_by_backend("python") is Format.PYTHON
    assert table.format_by_default_file("model.py") is Format.PYTHON
    assert further.needs_runner
