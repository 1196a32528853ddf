import codecs
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelpact.library.documents import MAX_BYTES, UnreadableError, read_documents, write_documents

values = st.recursive(
    st.booleans()
    | st.integers(-(2**62), 2**62)
    | st.text()
    | st.sampled_from(["y", "Off", "1e3", "0o7", "1_0", "~"]),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.text(max_size=8).filter("<<".__ne__), inner, max_size=4)
    ),
)


def read(text):
    return read_documents(text.encode() if isinstance(text, str) else text)[0].value


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("y", True), ("N", False), ("on", True), ("oN", "oN"), ('"y"', "y"), ("!!str y", "y"),
        ("1e-4", 1e-4), ("1e3", 1000), ("16.0", 16), (".5", 0.5), ("1_000", 1000),
        ("010", 8), ("0x10", 16), ("09", 9),
        ("1:30", "1:30"), ("2026-01-02", "2026-01-02"), ("1.2.3", "1.2.3"), ("5ms", "5ms"),
    ],
)  # fmt: skip
def test_a_scalar_means_what_it_means_to_kubectl(written, value):
    found = read(f"key: {written}")["key"]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    "content",
    [
        b"a:\r\n  b: [1]\r\n",
        codecs.BOM_UTF8 + b"a: {b: [1]}",
        "a: {b: [1]}".encode("utf-16"),
        b'{\n\t"a": {\n\t\t"b": [1]\n\t}\n}',
        b"# note\n---\na:\n  b:\n  - 1\n  empty:\n...\n",
        b"a:\n  <<: {b: [2]}\n  b: [1]",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(content):
    assert read(content) == {"a": {"b": [1]}}


@pytest.mark.parametrize(
    ("content", "words", "line"),
    [
        ("a:\n\tb: 1", "spaces, not tabs", 2),
        ("a: 1\nb: 2\na: 3", "set twice, first on line 1", 3),
        ("a:\xa0b\nc: d", "no-break space", 2),
        ("```yaml\na: 1", "Markdown fence", 1),
        ("a: *nowhere", "no earlier", 1),
        ("a: &a [*a]", "no earlier", 1),
        ("a: {{ .Values.uri }}", "template", 1),
        ("a: .inf", "JSON has no such number", 1),
        (b"a: 1\nb: caf\xe9", "UTF-8", 2),
        (b"\x08\x08:\xa1\x01", "modelpact init", 1),
        ("a: " + "[" * 65 + "]" * 65, "nested more than", 1),
        ("a: " + "[" * 100_000, "nest", 1),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(9)),
            "values",
            7,
        ),
        (b" " * (MAX_BYTES + 1), "larger than", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_refused_with_its_cause_and_line(content, words, line):
    with pytest.raises(UnreadableError, match=words) as caught:
        read(content)
    assert caught.value.line == line


def test_a_field_knows_its_line_or_else_its_parents():
    (node,) = read_documents(b"spec:\n  inputs:\n    - name: a\n    - name: b\n      dtype: X\n")
    assert [node.line_of(f"spec.inputs[1].{name}") for name in ("dtype", "shape")] == [5, 4]


@settings(derandomize=True, database=None, deadline=None)
@given(values)
def test_whatever_is_written_as_yaml_or_json_is_read_back(value):
    assert read(write_documents([{"key": value}])) == {"key": value}
    assert read(json.dumps({"key": value}, indent="\t")) == {"key": value}


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.text("a1 :-[]{},&*!|>#'\"\n\t?<.\\", max_size=40)
    | st.binary(max_size=40).map(lambda raw: raw.decode("latin-1"))
)
def test_any_text_is_read_or_refused_with_a_reason(text):
    try:
        assert isinstance(read_documents(text.encode("latin-1")), list)
    except UnreadableError as error:
        reason = str(error)
        assert reason


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16-le", "utf-32"])
def test_a_file_in_another_encoding_gets_the_one_message(encoding):
    with pytest.raises(UnreadableError, match="save it as UTF-8"):
        read("a: café".encode(encoding))
