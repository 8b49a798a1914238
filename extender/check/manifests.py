"""Judges the names of the pods that manifests would lead to."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from extender.errors import FieldError, InputError
from extender.fields import Fields, nearest
from extender.files.documents import Document, read_objects, reporting
from extender.files.syntax import is_template
from extender.objects.templates.find import Finder, is_custom_resource
from extender.objects.templates.template import Template
from extender.objects.workload_names import (
    built_in_kind,
    filled_in,
    group_of,
    namespace_of,
    parse_naming,
)
from policies.hostnames.faults import FQDN_LIMIT, Judgement, judge
from policies.hostnames.names import Kind, Naming


class Checked(NamedTuple):
    document: Document
    role: str
    naming: Naming
    judgement: Judgement


class Outcome(NamedTuple):
    checked: list[Checked]
    unchecked: list[str]  # a sentence for each thing that may have pods
    without_pods: str  # a sentence on the objects that were skipped, if any were
    errors: list[InputError]

    @property
    def denials(self) -> int:
        return sum(bool(each.judgement.denied) for each in self.checked)


def check_files(
    paths: Iterable[str], domain: str, namespace: str | None, say: Callable[[str], None]
) -> Outcome:
    """`namespace` is for objects that name none."""
    errors: list[InputError] = []
    unchecked: list[str] = []
    results = []
    documents = list(read_objects(paths, errors.append))
    finder = Finder(documents, unchecked.append)
    for document in documents:
        # A custom resource may be a patch or hold placeholders, which only --strict refuses.
        on_fault = finder.skip_unreadable if is_custom_resource(document) else errors.append
        with reporting(on_fault), document.located():
            for role, namings in _namings(document, namespace, finder, unchecked.append, say):
                results.append(_worst(document, role, namings, domain))
    return Outcome(results, unchecked, finder.without_pods(), errors)


def _namings(
    document: Document,
    fallback_namespace: str | None,
    finder: Finder,
    on_unchecked: Callable[[str], None],
    say: Callable[[str], None],
) -> Iterator[tuple[str, list[Naming]]]:
    """For each pod template, its role and the ways in which its pods are named."""
    manifest = document.fields
    if not document.kind and "spec" in manifest:
        raise manifest.error("kind", "is missing")
    kind = _built_in(document)
    templates = (
        finder.templates(document) if kind is None and document.kind != "PodTemplate" else []
    )
    if kind is None and not templates:
        return
    given = namespace_of(manifest) or fallback_namespace
    namespace = given or "default"
    found = [("", _plain(document, [parse_naming(kind, manifest, namespace)]))] if kind else []
    for template in templates:
        with reporting(finder.skip_unreadable), document.located():  # a fault costs one role
            with (template.source or document).located():
                pod = template.pod.child("spec")
            if template.namings is None:
                on_unchecked(_why_unchecked(document, template, pod))
            elif template.namings and not pod.items("containers"):
                finder.skip(document, FieldError(template.pod.path, "has no containers"))
            elif template.namings:
                namings = (each._replace(namespace=namespace) for each in template.namings)
                filled = [filled_in(each, manifest, pod) for each in namings]
                found.append((template.role, _plain(document, filled)))
    every = [naming for _, namings in found for naming in namings]
    if not given and any(each.uses_fqdn for each in every):
        say(
            f"{document.describe()}: names no namespace, so `default` "
            "is assumed; give the real one with -n, as it is part of the FQDN"
        )
    yield from found


def _built_in(document: Document) -> Kind | None:
    meant = nearest(unicodedata.normalize("NFKC", document.kind[:100]), Kind, cutoff=0.85)
    kind = built_in_kind(group_of(document.fields), meant) if meant else None
    if kind is not None and kind != document.kind:
        raise document.fields.error("kind", f"got {document.kind!r}; write {kind}")
    return kind


def _why_unchecked(document: Document, template: Template, pod: Fields) -> str:
    name = document.describe(template.pod.path) + (f"/{template.role}" if template.role else "")
    text = f"{name}: not checked: {template.why_unnamed}"
    if pod.raw.get("setHostnameAsFQDN"):
        text += f". It has setHostnameAsFQDN, so they never start if an FQDN passes {FQDN_LIMIT}"
    return text


def _plain(document: Document, namings: list[Naming]) -> list[Naming]:
    for naming in namings:
        _require_plain_names(document, naming)
    return namings


def _require_plain_names(document: Document, naming: Naming) -> None:
    """What would make a pass meaningless is an error."""
    in_fqdn = (naming.hostname, naming.subdomain, naming.namespace) if naming.uses_fqdn else ()
    suffix = naming.operator.suffix.pattern if naming.operator else ""
    for text in (naming.name, suffix.lstrip("-"), *in_fqdn):
        if is_template(text):
            raise InputError(
                f"{document.describe()}: {text!r} is a placeholder, whose length is not known; "
                "render the template first"
            )
        if not (text.isascii() and text.isprintable()):
            raise InputError(f"{document.describe()}: {text!a} holds a character that no name may")


def _worst(document: Document, role: str, namings: list[Naming], domain: str) -> Checked:
    """Of a template that serves two sets of pods, the last is the one with the longer names."""
    results = [Checked(document, role, each, judge(each, domain)) for each in reversed(namings)]
    return max(results, key=lambda each: bool(each.judgement.denied))
