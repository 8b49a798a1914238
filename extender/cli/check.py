"""`numafit check`: the webhook's check, on files."""

import argparse
import difflib
import re
import unicodedata
from typing import NamedTuple

from extender.cli.domain_options import add_cluster_domain
from extender.cli.options import add_files, add_output, notice, print_json
from extender.errors import InputError
from extender.fields import Json
from extender.files.documents import Document, read_objects, reporting
from extender.files.syntax import is_template
from extender.objects.workload_names import built_in_kind, group_of, namespace_of, parse_naming
from policies.hostnames.advice import cuts, describe
from policies.hostnames.faults import Fault, Judgement, judge
from policies.hostnames.names import Kind, Naming, hostnames

_DENIED = 1
_BAD_INPUT = 2
_SPELLINGS = {kind.lower(): kind for kind in Kind}


class _Checked(NamedTuple):
    document: Document
    naming: Naming
    judgement: Judgement


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files(parser, "pods and workloads")
    add_cluster_domain(parser)
    parser.add_argument(
        "-n",
        "--namespace",
        type=_namespace,
        metavar="NS",
        help="for objects that name none (default: default)",
    )
    add_output(parser)


def run(arguments: argparse.Namespace) -> int:
    domain = arguments.cluster_domain
    errors: list[InputError] = []
    results = []
    for document in read_objects(arguments.filename, errors.append):
        with reporting(errors.append), document.located():
            if naming := _read(document, arguments.namespace):
                results.append(_Checked(document, naming, judge(naming, domain)))

    if arguments.output == "json":
        print_json([_as_json(each, domain) for each in results])
    else:
        for document, naming, (denied, tolerated) in results:
            place = document.describe(("metadata", "name"))
            for fault in denied:
                print(f"{place}: {describe(naming, fault, domain)}", flush=True)
            for fault in tolerated:
                print(f"{place}: warning, once it has pods: {describe(naming, fault, domain)}")
    denials = sum(bool(each.judgement.denied) for each in results)
    if results:
        notice(f"numafit check: {len(results)} checked, {denials} denied")
    elif not errors:
        notice("numafit check: notice: the input holds no pod and no workload")
    for error in errors:
        notice(f"numafit check: {error}")
    if errors:
        return _BAD_INPUT
    return _DENIED if denials else 0


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError(
            f"expected up to 63 lower-case letters, digits and dashes, got {text!r}"
        )
    return text


def _read(document: Document, fallback_namespace: str | None) -> Naming | None:
    """None for other kinds. What would make a pass meaningless is an error."""
    manifest = document.fields
    group = group_of(manifest)
    if not document.kind and "spec" in manifest:
        raise manifest.error("kind", "is missing")
    spelling = unicodedata.normalize("NFKC", document.kind[:100]).lower()
    meant = difflib.get_close_matches(spelling, _SPELLINGS, n=1, cutoff=0.85)
    kind = built_in_kind(group, _SPELLINGS[meant[0]]) if meant else None
    if kind is None:
        return None
    if kind != document.kind:
        raise manifest.error("kind", f"got {document.kind!r}; write {kind}")
    namespace = namespace_of(manifest) or fallback_namespace
    naming = parse_naming(kind, manifest, namespace or "default")
    in_fqdn = (naming.hostname, naming.subdomain, naming.namespace) if naming.uses_fqdn else ()
    for text in (naming.name, *in_fqdn):
        if is_template(text):
            raise InputError(
                f"{document.describe()}: {text!r} is a placeholder, whose length is not known; "
                "render the template first"
            )
        if not (text.isascii() and text.isprintable()):
            raise InputError(f"{document.describe()}: {text!a} holds a character that no name may")
    if naming.uses_fqdn and not namespace:
        notice(
            f"numafit check: notice: {document.describe()}: names no namespace, so `default` "
            "is assumed; give the real one with -n, as it is part of the FQDN"
        )
    return naming


def _as_json(checked: _Checked, domain: str) -> Json:
    document, naming, (denied, tolerated) = checked
    names = hostnames(naming)

    def fault_json(fault: Fault) -> Json:
        advice = {"cut": cuts(naming, fault, domain), "message": describe(naming, fault, domain)}
        return fault._asdict() | advice

    return {
        "file": document.file,
        "kind": document.kind,
        "name": document.name,
        "namespace": naming.namespace,
        "allowed": not denied,
        "hostname": names._asdict(),
        "faults": [fault_json(fault) for fault in (*denied, *tolerated)],
    }
