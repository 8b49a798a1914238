"""Checks a KubeSchedulerConfiguration's use of numafit."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from extender.address import Address
from extender.config.model import SHIPPED_HTTP_TIMEOUT
from extender.doctor.extenders import Likeness, likeness, of_numafit, target_of
from extender.doctor.findings import Check, Finding
from extender.doctor.replicas import Lease, Replica
from extender.doctor.survey import DEFAULT_SCHEDULER
from extender.durations import parse_duration
from extender.errors import FieldPath, InputError
from extender.fields import Fields, nearest
from extender.files.documents import Document, objects_in, read_objects
from extender.files.text import display_name
from policies.resources import is_device

_KIND = "KubeSchedulerConfiguration"
_SAMPLING = "percentageOfNodesToScore"
_ALL_NODES = 100
_DEFAULT_TIMEOUT = 5.0  # seconds
_UNKNOWN_TO_GO = re.compile("[dwy]")  # the units from days up
# What is lost without each verb, and whether that breaks numafit's promise.
_VERBS = {
    "filter": ("numafit refuses no node", True),
    "bind": ("numafit cannot check a pod a second time, or bind a gang all together", True),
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
_TOP_KEYS = ("leaderElection", "clientConnection", "profiles", "extenders", _SAMPLING)
_PROFILE_KEYS = ("schedulerName", "plugins", "pluginConfig", _SAMPLING)
_SURELY_A_TYPO = 0.85  # a newer scheduler may have keys of its own
_ADD_NUMAFIT = "add one with urlPrefix: http://127.0.0.1:8888, as in deploy/scheduler-config.yaml"
_BESIDE = "docs/other-extenders.md"


class Scheduler(NamedTuple):
    profiles: list[str]  # their names. Every one asks the extenders
    asks_numafit: bool
    lease: Lease
    findings: list[Finding]
    calls: tuple[Address, str] | None  # where it expects numafit, and under what path


def read_scheduler_configs(path: str) -> list[Document]:
    """They may stand alone, or in a ConfigMap among other manifests."""
    found = []
    for document in read_objects([path]):
        if document.kind == _KIND or (not document.kind and "extenders" in document.fields):
            found.append(document)
        elif document.kind == "ConfigMap":
            with document.located():
                entries = document.fields.scalars("data")
            found += scheduler_configs_in(document.file, entries, f"{document.name}/")
    if not found:
        raise InputError(f"{display_name(path)}: holds no {_KIND}, alone or in a ConfigMap")
    return found


def scheduler_configs_in(source: str, files: Mapping[str, str], folder: str = "") -> list[Document]:
    """`files` is the data of a ConfigMap."""
    texts = {f"{source} ({folder}{key})": text for key, text in files.items() if _KIND in text}
    return [e for name, text in texts.items() for e in objects_in(name, text) if e.kind == _KIND]


def examine_scheduler(document: Document, http_timeout: float) -> Scheduler:
    """`http_timeout` is what numafit takes the scheduler's to be."""
    with document.located():
        config = document.fields
        profiles = list(config.children("profiles")) or [Fields(None)]
        election = config.child("leaderElection")
        lease = Lease(
            election.scalar("resourceNamespace") or "kube-system",
            election.scalar("resourceName") or "kube-scheduler",
            election.flag("leaderElect", default=True),
        )
        ours = of_numafit(list(config.children("extenders")))
        return Scheduler(
            [each.scalar("schedulerName") or DEFAULT_SCHEDULER for each in profiles],
            bool(ours),
            lease,
            list(_Checker(document, http_timeout).findings()),
            target_of(ours[0]) if ours else None,
        )


def check_address(scheduler: Scheduler, replicas: Sequence[Replica]) -> Iterator[Finding]:
    """Sets urlPrefix beside `--bind`. A Service may map ports, so only loopback's are compared."""
    binds = [each.bind for each in replicas if each.bind]
    if not (scheduler.calls and binds):
        return
    address, path = scheduler.calls
    if address.is_loopback:
        is_wrong = all(each.port != address.port for each in binds)
    else:
        is_wrong = bool(path) or all(each.is_loopback for each in binds)
    if is_wrong:
        yield Finding(
            Check.SCHEDULER,
            f"the scheduler calls numafit at {address}/{path}, "
            f"but numafit serve has --bind {binds[0]}",
            "unless a proxy stands between them, give that address as urlPrefix, with no path. "
            "The status port serves no verbs",
            [str(each) for each in replicas],
        )


class _Checker:
    def __init__(self, document: Document, http_timeout: float) -> None:
        self._document, self._http_timeout = document, http_timeout

    def findings(self) -> Iterator[Finding]:
        config = self._document.fields
        extenders = list(config.children("extenders"))
        ours = of_numafit(extenders)
        binders = [each for each in extenders if each.scalar("bindVerb")]
        yield from self._typos(config, _TOP_KEYS, _SURELY_A_TYPO)
        for profile in config.children("profiles"):
            yield from self._typos(profile, _PROFILE_KEYS, _SURELY_A_TYPO)
        yield from self._identity(extenders, ours)
        yield from self._binders(binders, ours)
        yield from self._order(extenders, ours)
        for extender in extenders:
            yield from self._validity(extender)
        for extender in ours:
            yield from self._verbs(extender, may_bind=not binders)
            yield from self._switches(extender)
            yield from self._timeout(extender)
        yield from self._sampling(config)

    def _typos(self, section: Fields, valid: Sequence[str], cutoff: float) -> Iterator[Finding]:
        for key in section.raw:
            if key not in valid and (meant := nearest(str(key), valid, cutoff)):
                yield self._finding(
                    (*section.path, key),
                    f"there is an unknown key, {key!r}, so the scheduler will not start",
                    f"the nearest valid one is {meant}",
                )

    def _identity(self, extenders: list[Fields], ours: list[Fields]) -> Iterator[Finding]:
        if not extenders:
            message = "the scheduler has no extenders, so it never asks numafit"
            yield self._finding(
                (), message, f"{_ADD_NUMAFIT}; in the chart, set scheduler.extender"
            )
        elif not ours:
            yield self._finding(
                ("extenders",),
                f"the scheduler never asks numafit: no extender has its address or its verbs "
                f"({_urls(extenders)})",
                f"{_ADD_NUMAFIT}. numafit's URL has no path, and only one extender may bind",
            )
        elif likeness(ours[0]) is Likeness.SOME:
            yield self._finding(
                (*ours[0].path, "urlPrefix"),
                f"{_urls(ours)} is taken to be numafit, but only its verbs suggest that",
                f"none is needed if that is numafit's --bind address; otherwise {_ADD_NUMAFIT}",
            )._replace(is_problem=False, is_gap=True)

    def _binders(self, binders: list[Fields], ours: list[Fields]) -> Iterator[Finding]:
        others = [each for each in binders if each not in ours[:1]]
        if len(binders) > 1:
            fix = f"take bindVerb away from numafit, which works without; {_BESIDE} has the cost"
            if len(others) > 1:
                fix = f"give all but one of {_urls(others)} a scheduler and nodes of their own"
            yield self._finding(
                (*(others if len(others) > 1 else ours)[-1].path, "bindVerb"),
                f"{len(binders)} extenders have a bindVerb ({_urls(binders)}), "
                "so the scheduler will not start: only one extender can implement bind",
                fix,
            )
        elif others and ours:
            yield self._finding(
                (*others[0].path, "bindVerb"),
                f"{_urls(others)} binds, so numafit cannot check a pod a second time, "
                "record its zones, or bind a gang all together",
                f"none is needed if you can do without those; see {_BESIDE}. "
                "Otherwise give that extender a scheduler and nodes of its own",
            )._replace(is_problem=False)

    def _order(self, extenders: list[Fields], ours: list[Fields]) -> Iterator[Finding]:
        earlier = extenders[: extenders.index(ours[0])] if ours else []
        if binders := [e for e in earlier if e.scalar("bindVerb") and e.scalar("filterVerb")]:
            yield self._finding(
                (*binders[0].path, "urlPrefix"),
                f"{_urls(binders)} binds, and is asked before numafit. If it passes only the node "
                "that it has chosen, as HAMi does, a pod can wait although it fits another",
                "put numafit first under extenders",
            )._replace(is_problem=False)

    def _validity(self, extender: Fields) -> Iterator[Finding]:
        """A mistake in any extender stops the scheduler."""
        yield from self._typos(extender, _EXTENDER_KEYS, 0)
        if extender.scalar("prioritizeVerb") and extender.integer("weight") < 1:
            yield self._finding(
                (*extender.path, "weight"),
                "the extender has a prioritizeVerb and no weight, so the scheduler will not start",
                "set weight: 5",
            )
        for managed in extender.children("managedResources"):
            if not is_device(name := managed.scalar("name")):
                yield self._finding(
                    managed.path,
                    f"{name!r} is no extended resource, so the scheduler will not start",
                    "remove it from managedResources",
                )

    def _verbs(self, extender: Fields, *, may_bind: bool) -> Iterator[Finding]:
        if not extender.scalar("urlPrefix").startswith(("http://", "https://")):
            yield self._finding(
                (*extender.path, "urlPrefix"),
                "the extender's urlPrefix is no URL",
                "give numafit's --bind address, as in urlPrefix: http://127.0.0.1:8888",
            )
        elif (target := target_of(extender)) and target[1] and target[0].is_loopback:
            yield self._finding(
                (*extender.path, "urlPrefix"),
                f"urlPrefix has the path /{target[1]}, but numafit serves its verbs at the root",
                "remove the path",
            )
        for verb, (loss, is_vital) in _VERBS.items():
            key = f"{verb}Verb"
            path, given, fix = (*extender.path, key), extender.scalar(key), f"set {key}: {verb}"
            if given not in ("", verb):
                yield self._finding(path, f"{key} is {given!r}, which numafit does not serve", fix)
            elif not given and (may_bind or verb != "bind"):
                message = f"the extender has no {key}, so {loss}"
                yield self._finding(path, message, fix)._replace(is_problem=is_vital)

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
        is_number = isinstance(extender.raw.get("httpTimeout"), int)  # Go takes even 0 only as text
        if theirs is None or is_number or _UNKNOWN_TO_GO.search(text):
            message = (
                f"httpTimeout is {text!r}, which is no duration, so the scheduler will not start"
            )
            yield self._finding(path, message, f"set httpTimeout: {shipped}")
        elif not extender.scalar("bindVerb"):
            return
        elif (theirs := theirs or _DEFAULT_TIMEOUT) < ours:
            yield self._finding(
                path,
                f"the scheduler gives up on a call after {theirs:g} s, and numafit counts on "
                f"{ours:g} s, so a slow Binding may land after that",
                f"set httpTimeout: {shipped}, here and in numafit's configuration",
            )
        elif theirs < SHIPPED_HTTP_TIMEOUT:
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


def _urls(extenders: Sequence[Fields]) -> str:
    return ", ".join(each.scalar("urlPrefix") or "one with no urlPrefix" for each in extenders)
