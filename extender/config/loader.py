"""Reads the configuration file."""

import logging
import re
from dataclasses import replace
from typing import Literal

from extender.config.kubelet import log_warning, parse_pasted
from extender.config.model import AUTO, Config, ImageLocality, Mode, NodePool, Numbering
from extender.config.values import Warn, only_keys, seconds, whole_number
from extender.config.wrappers import WRAPPERS
from extender.errors import FieldError, InputError
from extender.fields import Fields, nearest
from extender.files.documents import located_in
from extender.files.sections import split_sections
from extender.files.text import display_name, read_text
from extender.output import printable
from policies.resources import CPU, MEMORY, Amounts, freeze, is_device, is_memory
from policies.scoring import Scoring, Strategy
from policies.versions import Version, parse_version

_log = logging.getLogger(__name__)

_KEYS = (
    "nodePools",
    "mode",
    "scoring",
    "shortlist",
    "probeOverhead",
    "exporterPeriod",
    "zonePreemption",
    "httpTimeout",
)
_POOL_KEYS = (
    "name",
    "selector",
    "threadsPerCore",
    "threadNumbering",
    "zonesPerSocket",
    "kubeletVersion",
    "mode",
    "zonePreemption",
    "kubelet",
)
_SCORING_KEYS = ("strategy", "weights", "imageLocality")
_IMAGE_KEYS = ("weight", "ignoredHandlers")
_LABEL_WORD = r"[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"({_LABEL_WORD}/)?{_LABEL_WORD}", re.ASCII)
_LABEL_VALUE = re.compile(rf"({_LABEL_WORD})?", re.ASCII)
MAX_POOLS = 10_000
MAX_WEIGHT = 10_000
_DEFAULT = Config()


def load_config(path: str | None) -> Config:
    """The defaults, if there is no file or it is empty."""
    return _DEFAULT if path is None else read_config(display_name(path), read_text(path))


def read_config(name: str, text: str) -> Config:
    """`name` stands for the text in errors."""
    sections = split_sections(name, text, as_kubectl=False)
    documents = [each for section in sections for each in section.decode()]
    if not documents:
        return _DEFAULT
    if len(documents) > 1:
        raise InputError(
            f"{documents[1][0].place(())}: a second document starts here; "
            "the configuration is one document, so remove the --- and join them"
        )
    section, value = documents[0]
    warnings: list[FieldError] = []
    with located_in(section.place):
        config = parse_config(Fields(value), warnings.append)
    ignored = tuple(f"{section.place(each.path)}: {each}" for each in warnings)
    for each in ignored:
        _log.warning("%s", printable(each))
    return replace(config, ignored=ignored)


def parse_config(config: Fields, warn: Warn = log_warning) -> Config:
    if (kind := config.raw.get("kind")) in ("KubeletConfiguration", *WRAPPERS):
        raise config.error("kind", f"a {kind} goes under a pool's `kubelet` key")
    only_keys(config, _KEYS)
    scoring = config.child("scoring")
    only_keys(scoring, _SCORING_KEYS)
    only_keys(config.child("probeOverhead"), (CPU, MEMORY))
    probe_cost = {name: cost for name, cost in config.amounts("probeOverhead").items() if cost}
    return Config(
        node_pools=_pools(config, warn),
        mode=config.choice("mode", Mode) or _DEFAULT.mode,
        scoring=Scoring(
            scoring.choice("strategy", Strategy) or _DEFAULT.scoring.strategy, _weights(scoring)
        ),
        image_locality=_image_locality(scoring.child("imageLocality")),
        shortlist=_shortlist(config),
        probe_overhead=freeze(probe_cost),
        exporter_period=seconds(config, "exporterPeriod", 1, 86_400, _DEFAULT.exporter_period),
        zone_preemption=config.flag("zonePreemption"),
        http_timeout=seconds(config, "httpTimeout", 2, 600, _DEFAULT.http_timeout),
    )


def _shortlist(config: Fields) -> int | Literal["auto"]:
    if config.raw.get("shortlist") == AUTO:
        return AUTO
    try:
        return whole_number(config, "shortlist", 0, 1_000_000, 0)
    except FieldError as error:
        raise FieldError(error.path, f"{error.problem}, or {AUTO}") from error


def _pools(config: Fields, warn: Warn) -> tuple[NodePool, ...]:
    pools: dict[str, NodePool] = {}
    for number, entry in enumerate(config.children("nodePools", MAX_POOLS), 1):
        only_keys(entry, _POOL_KEYS)
        name = entry.scalar("name") or f"pool-{number}"
        if name in pools:
            raise entry.error("name", f"an earlier pool is also called {name!r}; rename one")
        kubelet = parse_pasted(entry.child("kubelet"), warn)
        cpus = kubelet.cpus._replace(
            threads_per_core=whole_number(entry, "threadsPerCore", 1, 8, 1),
            zones_per_socket=whole_number(entry, "zonesPerSocket", 1, 64, 0),
            adjacent_threads=entry.choice("threadNumbering", Numbering) is Numbering.ADJACENT,
        )
        kubelet = kubelet._replace(cpus=cpus, version=_kubelet_version(entry))
        if kubelet.cpu_options.full_pcpus_only and "threadsPerCore" not in entry:
            _log.warning("pool %r: full-pcpus-only has no effect until threadsPerCore is set", name)
        preempts = entry.flag("zonePreemption") if "zonePreemption" in entry else None
        mode = entry.choice("mode", Mode)
        pools[name] = NodePool(name, _selector(entry), kubelet, mode, preempts)
    return tuple(pools.values())


def _kubelet_version(pool: Fields) -> Version | None:
    if "kubeletVersion" not in pool:
        return None
    if version := parse_version(pool.scalar("kubeletVersion")):
        return version
    raise pool.error("kubeletVersion", 'write a version of Kubernetes, such as "1.36"')


def _selector(pool: Fields) -> dict[str, str]:
    try:
        labels = pool.scalars("selector")
    except FieldError as error:
        fix = "write the node labels directly, as in selector: {pool: gpu}"
        raise FieldError(error.path, f"{error.problem}; {fix}") from error
    for key, value in labels.items():
        if not (_LABEL_KEY.fullmatch(key) and _LABEL_VALUE.fullmatch(value)):
            raise pool.child("selector").error(
                key,
                f"no node can have the label {key!r}: {value!r}; write one exact label, "
                "of letters and digits with -, _ or . between them",
            )
    return labels


def _weights(scoring: Fields) -> Amounts:
    given = scoring.child("weights")
    for name in given.raw:
        if not (name == CPU or is_memory(name) or is_device(name)):
            raise given.error(
                name,
                f"unknown resource; the nearest valid one is {nearest(name, (CPU, MEMORY))!r} "
                "(also valid: hugepages-SIZE, and devices such as nvidia.com/gpu)",
            )
    weights = {name: whole_number(given, name, 0, MAX_WEIGHT, 0) for name in given.raw}
    if weights and not any(weights.values()):
        raise scoring.error("weights", "all are 0; give at least one resource a weight")
    return freeze({name: each for name, each in weights.items() if each}) or Scoring().weights


def _image_locality(images: Fields) -> ImageLocality:
    only_keys(images, _IMAGE_KEYS)
    handlers = images.items("ignoredHandlers")
    if not all(isinstance(each, str) and each for each in handlers):
        raise images.error("ignoredHandlers", "write a list of handler names, such as [kata]")
    return ImageLocality(whole_number(images, "weight", 0, 100, 0), frozenset(handlers))
