"""Checks a KubeSchedulerConfiguration's use of numafit."""

from collections.abc import Iterator

from extender.config.model import SHIPPED_HTTP_TIMEOUT
from extender.config.values import nearest
from extender.doctor.findings import Check, Finding
from extender.durations import parse_duration
from extender.errors import FieldPath, InputError
from extender.fields import Fields
from extender.files.documents import Document, objects_in, read_objects
from extender.files.text import display_name

_KIND = "KubeSchedulerConfiguration"
_SAMPLING = "percentageOfNodesToScore"
_ALL_NODES = 100
_DEFAULT_TIMEOUT = 5.0  # seconds
# What is lost without each verb, and whether that breaks numafit's promise.
_VERBS = {
    "filter": ("numafit refuses no node", True),
    "bind": ("numafit cannot book a pod's zones, and pods in a burst can get the same ones", True),
    "prioritize": ("numafit's scores are not used", False),
    "preempt": ("pods may be evicted from a node whose zones still cannot hold the new one", False),
}
_EXTENDER_KEYS = (
    *(f"{verb}Verb" for verb in _VERBS),
    "urlPrefix",
    "weight",
    "enableHTTPS",
    "tlsConfig",
    "httpTimeout",
    "nodeCacheCapable",
    "managedResources",
    "ignorable",
)


def read_scheduler_configs(path: str) -> list[Document]:
    """They may stand alone, or in a ConfigMap among other manifests."""
    found = []
    for document in read_objects([path]):
        if document.kind == _KIND or (not document.kind and "extenders" in document.fields):
            found.append(document)
        elif document.kind == "ConfigMap":
            with document.located():
                entries = document.fields.scalars("data")
            for key, text in entries.items():
                if _KIND in text:
                    inner = objects_in(f"{document.file} ({document.name}/{key})", text)
                    found += [each for each in inner if each.kind == _KIND]
    if not found:
        raise InputError(f"{display_name(path)}: holds no {_KIND}, alone or in a ConfigMap")
    return found


def check_scheduler(document: Document, http_timeout: float) -> list[Finding]:
    """`http_timeout` is what numafit takes the scheduler's to be."""
    with document.located():
        return list(_Checker(document, http_timeout).findings())


def profile_names(document: Document) -> list[str]:
    """Every profile of a scheduler asks its extenders."""
    with document.located():
        profiles = list(document.fields.children("profiles")) or [Fields(None)]
        return [each.scalar("schedulerName") or "default-scheduler" for each in profiles]


class _Checker:
    def __init__(self, document: Document, http_timeout: float) -> None:
        self._document, self._http_timeout = document, http_timeout

    def findings(self) -> Iterator[Finding]:
        config = self._document.fields
        extenders = list(config.children("extenders"))
        if not extenders:
            yield self._finding(
                (),
                "the scheduler has no extenders, so it never asks numafit",
                "add one with urlPrefix: http://127.0.0.1:8888, as in deploy/scheduler-config.yaml",
            )
        for extender in _of_numafit(extenders):
            yield from self._verbs(extender)
            yield from self._switches(extender)
            yield from self._timeout(extender)
        yield from self._sampling(config)

    def _verbs(self, extender: Fields) -> Iterator[Finding]:
        for key in extender.raw:
            if key not in _EXTENDER_KEYS:
                yield self._finding(
                    (*extender.path, key),
                    f"the extender has an unknown key, {key!r}, so the scheduler will not start",
                    f"the nearest valid one is {nearest(str(key), _EXTENDER_KEYS)}",
                )
        if not extender.scalar("urlPrefix").startswith(("http://", "https://")):
            yield self._finding(
                (*extender.path, "urlPrefix"),
                "the extender's urlPrefix is no URL",
                "give numafit's --bind address, as in urlPrefix: http://127.0.0.1:8888",
            )
        for verb, (loss, is_vital) in _VERBS.items():
            key = f"{verb}Verb"
            path, given, fix = (*extender.path, key), extender.scalar(key), f"set {key}: {verb}"
            if not given:
                message = f"the extender has no {key}, so {loss}"
                yield self._finding(path, message, fix)._replace(is_problem=is_vital)
            elif given != verb:
                yield self._finding(path, f"{key} is {given!r}, which numafit does not serve", fix)
        if extender.scalar("prioritizeVerb") and extender.integer("weight") < 1:
            yield self._finding(
                (*extender.path, "weight"),
                "the extender has a prioritizeVerb and no weight, so the scheduler will not start",
                "set weight: 5",
            )

    def _switches(self, extender: Fields) -> Iterator[Finding]:
        if not extender.flag("nodeCacheCapable"):
            yield self._finding(
                (*extender.path, "nodeCacheCapable"),
                "the extender is not nodeCacheCapable, so each call carries every whole Node",
                "set nodeCacheCapable: true",
            )
        if extender.flag("ignorable"):
            binds = bool(extender.scalar("bindVerb"))
            loss = "binds a pod that numafit has vetoed" if binds else "goes on if numafit fails"
            yield self._finding(
                (*extender.path, "ignorable"),
                f"the extender is ignorable, so the scheduler {loss}",
                "set ignorable: false; to try numafit without refusals, use its mode: observe",
            )._replace(is_problem=binds)
        if extender.items("managedResources"):
            yield self._finding(
                (*extender.path, "managedResources"),
                "with managedResources, pods that name none of them bypass numafit, "
                "even those with exclusive CPUs",
                "remove managedResources, unless every pod that is aligned asks for one of them",
            )._replace(is_problem=False)
        tls = extender.child("tlsConfig")
        has_ca = tls.scalar("caFile") or tls.scalar("caData")
        if tls.flag("insecure") or (extender.flag("enableHTTPS") and not has_ca):
            yield self._finding(
                (*extender.path, "tlsConfig"),
                "the scheduler accepts any certificate from the extender",
                "set tlsConfig.caFile, and remove tlsConfig.insecure",
            )

    def _timeout(self, extender: Fields) -> Iterator[Finding]:
        path, text = (*extender.path, "httpTimeout"), extender.scalar("httpTimeout")
        theirs, ours = parse_duration(text) if text else _DEFAULT_TIMEOUT, self._http_timeout
        shipped = f"{max(SHIPPED_HTTP_TIMEOUT, ours):g}s"
        if theirs is None:
            message = (
                f"httpTimeout is {text!r}, which is no duration, so the scheduler will not start"
            )
            yield self._finding(path, message, f"set httpTimeout: {shipped}")
        elif (theirs := theirs or _DEFAULT_TIMEOUT) < ours:
            yield self._finding(
                path,
                f"the scheduler gives up on a call after {theirs:g} s, and numafit counts on "
                f"{ours:g} s, so a slow Binding may land after that",
                f"set httpTimeout: {shipped}, here and in numafit's configuration",
            )
        elif theirs < SHIPPED_HTTP_TIMEOUT and extender.scalar("bindVerb"):
            yield self._finding(
                path,
                f"all members of a gang must be placed within httpTimeout, and {theirs:g} s is "
                "too short for a large one",
                f"set httpTimeout: {shipped}, here and in numafit's configuration",
            )._replace(is_problem=False)

    def _sampling(self, config: Fields) -> Iterator[Finding]:
        """A profile's own percentage wins over the top-level one."""
        profiles = list(config.children("profiles"))
        holders = [each for each in profiles if _SAMPLING in each]
        if len(holders) < len(profiles) or not profiles:
            holders.append(config)
        for holder in holders:
            if (percentage := holder.integer(_SAMPLING)) < _ALL_NODES:
                yield self._finding(
                    (*holder.path, _SAMPLING),
                    f"node sampling is on ({_SAMPLING} is {percentage or 'adaptive'}), "
                    "so from 100 nodes up the only node whose zones fit may never be offered",
                    f"set {_SAMPLING}: {_ALL_NODES}",
                )

    def _finding(self, path: FieldPath, message: str, fix: str) -> Finding:
        place = self._document.section.place((*self._document.path, *path))
        return Finding(Check.SCHEDULER, message, fix, [place])


def _of_numafit(extenders: list[Fields]) -> list[Fields]:
    """The file does not say which extender is numafit, so this goes by URL, then by verb."""
    named = [e for e in extenders if any(w in e.scalar("urlPrefix") for w in ("numafit", ":8888"))]
    binders = [each for each in extenders if each.scalar("bindVerb") == "bind"]
    if len(named) > 1:
        named = [each for each in named if "numafit" in each.scalar("urlPrefix")] or named
    return named or binders or extenders
