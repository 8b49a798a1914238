import codecs
import gzip
import io
import json
import lzma
from fractions import Fraction

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.errors import InputError
from extender.files import sections
from extender.files.documents import read_objects

POD = {"kind": "Pod", "metadata": {"name": "café"}, "spec": {"cpu": 1.5}}
YAML = "kind: Pod\nmetadata:\n  name: café\nspec:\n  cpu: 1.5\n"
JSON = json.dumps(POD, indent=2)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("files") / "in.yaml"

    def read(content, on_error=None):
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_objects([str(file)], on_error))

    return read


SAME_POD = {
    "crlf": YAML.replace("\n", "\r\n"),
    "cr": YAML.replace("\n", "\r"),
    "bom": "\ufeff" + YAML,
    "powershell": codecs.BOM_UTF16_LE + YAML.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be-json": codecs.BOM_UTF16_BE + JSON.encode("utf-16-be"),
    "utf-16-unmarked": YAML.encode("utf-16-le"),
    "utf-32": YAML.encode("utf-32"),
    "utf-32-unmarked": YAML.encode("utf-32-be"),
    "stray-byte": b"# 20\xb0C\n" + YAML.encode(),
    "stray-byte-after-bom": codecs.BOM_UTF8 + YAML.encode("cp1252"),
    "code-page": YAML.encode("cp1252"),
    "empty-documents": f"---\n# Source: x\n---\n\n--- # the pod\n{YAML}...\n---",
    "directive": f"%YAML 1.1\n---\n{YAML}",
    "flow": "{kind: Pod, metadata: {name: café}, spec: {cpu: 1.5}}",
    "json-after-dashes": f"---\n{JSON}\n---\n",
    "json-with-tabs": json.dumps(POD, indent="\t"),
    "json-trailing-comma": JSON.replace("1.5", "1.5,"),
    "array": json.dumps([POD]),
    "list": yaml.safe_dump({"kind": "List", "items": [POD]}),
    "lists-in-a-list": json.dumps({"kind": "List", "items": [{"kind": "List", "items": [POD]}]}),
    "beside-empty-list": f"kind: List\nitems:\n---\n{YAML}",
}


@pytest.mark.parametrize("content", SAME_POD.values(), ids=SAME_POD)
def test_reads_like_a_clean_file(read, content):
    assert [each.fields.raw for each in read(content)] == [POD]


@pytest.mark.parametrize("limit", [0, sections.MAX_HAND_WRITTEN_JSON], ids=["long", "short"])
def test_json_objects_may_follow_one_another(read, monkeypatch, limit):
    monkeypatch.setattr(sections, "MAX_HAND_WRITTEN_JSON", limit)
    assert [each.fields.raw for each in read(JSON)] == [POD]
    documents = read(f"{JSON}{JSON}\n{JSON}")
    assert [each.fields.raw for each in documents] == [POD] * 3
    assert documents[2].describe(("spec", "cpu")).endswith("in.yaml:24: Pod café")


def test_items_of_a_typed_list_get_its_kind(read):
    (pod,) = read('{"kind": "PodList", "apiVersion": "v1", "items": [{"metadata": {"name": "a"}}]}')
    assert (pod.kind, pod.name, pod.fields.text("apiVersion")) == ("Pod", "a", "v1")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("010", 8),
        ("08", 8),
        ("0x10", 16),
        ("1_000", 1000),
        ("1e3", 1000),
        ("1E", 10**18),
        ("100000000000000000001", 10**20 + 1),
        ("0.1", Fraction(1, 10)),
        ("12345678901234567.25", Fraction(49382715604938269, 4)),
    ],
)
def test_unquoted_quantities(read, written, value):
    assert read(f"cpu: {written}")[0].fields.quantity("cpu") == value


@pytest.mark.parametrize(
    "word", ["01", "1.10", "1e3", "12:30", "no", "Y", "true", "True", "2031-01-01", "=", "7"]
)
def test_unquoted_labels_keep_their_spelling(read, word):
    assert read(f"labels:\n  {word}: {word}")[0].fields.scalars("labels") == {word: word}


def test_unquoted_flags_and_times(read):
    fields = read("a: yes\nb: Off\nc: True\nat: 1970-01-01T00:01:00Z\nd: !!str true")[0].fields
    assert [fields.flag(key) for key in "abc"] == [True, False, True]
    assert fields.timestamp("at") == 60
    assert fields.text("d") == "true"


@pytest.mark.parametrize(
    ("written", "cpu"),
    [("*a", 1), ("{<<: *a, cpu: 5}", 5), ("{cpu: 5, <<: *a}", 1), ("{<<: [*b, *a]}", 7)],
)
def test_merges_as_kubectl_does(read, written, cpu):
    (document,) = read(f"a: &a {{cpu: 1, memory: 2}}\nb: &b {{cpu: 7}}\nc: {written}")
    assert document.fields.raw["c"] == {"cpu": cpu, "memory": 2}


def laughs(join):
    levels = [f"l{n + 1}: &l{n + 1} {join(', '.join([f'*l{n}'] * 9))}" for n in range(30)]
    return "\n".join(["l0: &l0 {a: b}", *levels])


MISTAKES = {
    "template-value": ("a: 1\ncpu: {{ .Values.cpu }}", 2, "unrendered template"),
    "template-line": ("a: 1\n{{- if .Values.x }}\nb: 2\n{{- end }}", 2, "unrendered template"),
    "template-prefix": ("name: {{ .Release.Name }}-web", 1, "unrendered template"),
    "flow-comma": ("---\nlimits: {cpu: 1,5}", 2, "cpu: '1,5' is split in two by its comma"),
    "flow-comma-unit": ("limits: {memory: 1,5Gi, cpu: 1}", 1, "write 1.5Gi"),
    "json-comma": ('{\n"cpu": 1,5\n}', 2, "write 1.5"),
    "tab": ("a:\n\tb: 1", 2, "use spaces"),
    "duplicate": ("a: 1\n---\ncpu: 1\ncpu: 2", 4, "'cpu' appears twice"),
    "json-duplicate": ('{"a": 1}\n{"cpu": 1,\n"cpu": 2}', 3, "'cpu' appears twice"),
    "no-separator": ("kind: Pod\nkind: Pod", 2, "put a line of --- between objects"),
    "indentation": ("a:\n    b: 1\n  c: 2", 3, "check the indentation"),
    "cut-short": ('{"items": [\n{"a": 1}', 2, "cut short"),
    "json-comment": ('// mine\n{\n"a": 1\n}', 1, "no such comments"),
    "conflict": ("a: 1\n<<<<<<< HEAD\nb: 2", 2, "merge conflict"),
    "control": ("a: 1\nb: \x1b[0m", 2, "U+001B"),
    "gzip": (gzip.compress(YAML.encode(), mtime=0), 1, "unpack it first"),
    "xz": (lzma.compress(YAML.encode()), 1, "unpack it first"),
    "surrogate": ('{"a": "\\ud83d\\ude00"}\n{"a": "\\ud83d"}', 2, "half of a surrogate pair"),
    "items-mapping": ("kind: List\nitems:\n  kind: Pod", 2, "items: expected a list"),
    "no-anchor": ("a: *b", 1, "*b has no anchor"),
    "cycle": ("a: &a [*a]", 1, "*a has no anchor"),
    "bad-merge": ("<<: 1", 1, "<< takes a mapping"),
    "kubectl-table": ("NAME READY\nweb 1/1", 1, "kubectl get -o yaml"),
    "deep-yaml": ("a: " + "[" * 1_000_000, 1, "more than 200 levels"),
    "deep-json": ('{"a":' * 300_000, 1, "nested too deeply"),
    "deep-aliases": (f"a: &a {'[' * 150}{']' * 150}\nb: {'[' * 150}*a", 2, "200 levels"),
    "laughs": (laughs(lambda aliases: f"[{aliases}]"), 6, "aliases expand"),
    "merged-laughs": (laughs(lambda aliases: f"{{<<: [{aliases}]}}"), 6, "aliases expand"),
}


@pytest.mark.parametrize(("content", "line", "fix"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_gets_its_place_and_fix(read, content, line, fix):
    with pytest.raises(InputError) as error:
        read(content)
    assert f"in.yaml:{line}: " in str(error.value)
    assert fix in str(error.value)


def test_utf_16_that_was_cut_is_not_guessed_at(read):
    with pytest.raises(InputError, match=r"in.yaml: is damaged utf-16; save it as UTF-8"):
        read(YAML.encode("utf-16")[:-1])


@settings(derandomize=True)
@given(st.text("aüé€ß\U0001f600", max_size=8), st.integers(0x80, 0xFF))
def test_a_stray_byte_changes_no_other_text(read, word, stray):
    (document,) = read(f"a: '{word}'\n# ".encode() + bytes([stray]))
    assert document.fields.raw == {"a": word}


def test_a_field_error_gets_its_line_and_object(read):
    text = "# x\n---\nkind: List\nitems:\n- kind: Pod\n  metadata: {name: a}\n  memory: 1GB\n"
    (pod,) = read(text)
    with pytest.raises(InputError, match=r"in.yaml:7: Pod a: memory: .*write 1Gi"), pod.located():
        pod.fields.quantity("memory")


def test_a_bad_document_costs_only_itself(read):
    errors = []
    documents = read(f"{YAML}---\na: [\n---\nitems: [3, {{kind: Node}}]", errors.append)
    assert [each.kind for each in documents] == ["Pod", "Node"]
    assert len(errors) == 2


def test_folders_and_standard_input(tmp_path, monkeypatch):
    for name in ("b.yml", "a.JSON", "sub/c.yaml", "notes.txt", ".git/d.yaml", ".e.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps({"kind": name}))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"kind: piped")))
    kinds = [each.kind for each in read_objects([str(tmp_path), "-"])]
    assert kinds == ["a.JSON", "b.yml", "sub/c.yaml", "piped"]


@pytest.mark.parametrize(("name", "cause"), [("gone.yaml", "No such file"), ("", "has no .json")])
def test_nothing_to_read(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        list(read_objects([str(tmp_path / name)]))


WORDS = st.text("abxyz-: #'\"\n{é", max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**18), 10**18) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@given(VALUES, st.booleans())
def test_reads_what_pyyaml_and_json_write(read, value, flow):
    written = {"a": value, "again": value}
    for text in (yaml.safe_dump(written, default_flow_style=flow), json.dumps(written)):
        assert read(text)[0].fields.raw == written


TOKENS = [
    *"{}[],:\"'\n\t#|>?!%-1 ",
    "a: ",
    "&a ",
    "*a",
    "<<: ",
    "\n---\n",
    "items: ",
    '{"a":',
    "\\u",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(TOKENS), max_size=16).map("".join) | st.binary(max_size=12))
def test_any_content_gives_objects_or_errors_with_a_place(read, content):
    errors = []
    places = [each.describe(("a",)) for each in read(content, errors.append)]
    assert all("in.yaml" in str(each) for each in (*places, *errors))
