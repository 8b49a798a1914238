"""Searches a kind that has no reader for what looks like a pod template."""

import re
from collections.abc import Callable, Iterator, Sequence

from extender.errors import FieldError, FieldPath
from extender.fields import Fields
from extender.objects.templates.built_in import TEMPLATE
from extender.objects.templates.leader_worker_set import leaders_and_workers
from extender.objects.templates.template import Template, pods_at_once
from extender.objects.workload_names import count, field_name
from extender.output import counted

_DEEPEST = 24
_NOT_ASKED_FOR = ("metadata", "status")
_COUNTS = ("replicas", "parallelism")
_NEAR_COUNTS = ("count", "instances")  # further from a template, these count other things
_WRAPPING = re.compile(r"(pod|job)?(template)?(specs?)?$", re.IGNORECASE)
_SIGNS_OF_PODS = frozenset(
    {"containers", "container", "image", "imageName", "predictor", "predictors"}
)
_SIGNS_OF_ROLES = frozenset({*_COUNTS, *_NEAR_COUNTS, "cores"})  # beside one that has pods

# Gives the templates of a whole object inside another, or None if its kind has no reader.
ReadWhole = Callable[[Fields], list[Template] | None]


def guess(manifest: Fields, read_whole: ReadWhole) -> Iterator[Template]:
    for trail in _trails([manifest], lambda each: _stops_search(each, read_whole)):
        found = trail[-1]
        if (templates := read_whole(found)) is None and "leaderWorkerTemplate" in found:
            templates = list(leaders_and_workers(found))
        if templates is None:
            if _is_pod_spec(found):
                yield _guessed(trail)
            continue
        own = _role(trail) if "kind" not in found else found.child("metadata").scalar("name")
        for each in templates:  # the wrapper may rename what it holds
            role = "/".join(filter(None, (own, each.role)))
            yield each._replace(role=role, namings=None, is_guess=True)


def container_lists(manifest: Fields) -> Iterator[FieldPath]:
    """The path of everything that has containers."""
    return (trail[-1].path for trail in _trails([manifest], _has_containers))


def may_run_pods(manifest: Fields) -> bool:
    return any(_trails([manifest], _shows_pods))


def unread_roles(manifest: Fields, read: Sequence[Template]) -> Iterator[FieldPath]:
    """What seems to stand for further pods, beside the templates that were found."""
    pods = {each.pod.path for each in read}
    on_the_way = {path[:length] for path in pods for length in range(len(path))}

    def stops(each: Fields) -> bool:
        is_role = _shows_pods(each) or not _SIGNS_OF_ROLES.isdisjoint(each.raw)
        return each.path in pods or (is_role and each.path not in on_the_way)

    return (t[-1].path for t in _trails([manifest], stops) if t[-1].path not in pods)


def _shows_pods(fields: Fields) -> bool:
    """Limits count only under `resources`, as quotas and node pools have them too."""
    resources = fields.raw.get("resources")
    lists = map(resources.get, ("limits", "requests")) if isinstance(resources, dict) else ()
    asks = any(isinstance(each, dict) and each.keys() - {"storage"} for each in lists)
    return asks or not _SIGNS_OF_PODS.isdisjoint(fields.raw)


def _trails(trail: list[Fields], stops: Callable[[Fields], bool]) -> Iterator[list[Fields]]:
    """For each mapping at which the search stops, those that lead to it, from the object down."""
    parent = trail[-1]
    if len(trail) > 1 and stops(parent):
        yield trail
    elif len(trail) <= _DEEPEST:
        for key, value in parent.raw.items():
            if len(trail) > 1 or key not in _NOT_ASKED_FOR:
                for child in _mappings(value, (*parent.path, key)):
                    yield from _trails([*trail, child], stops)


def _mappings(value: object, path: FieldPath) -> list[Fields]:
    if isinstance(value, list):
        return [Fields(each, (*path, n)) for n, each in enumerate(value) if isinstance(each, dict)]
    return [Fields(value, path)] if isinstance(value, dict) else []


def _stops_search(fields: Fields, read_whole: ReadWhole) -> bool:
    is_group = isinstance(fields.raw.get("leaderWorkerTemplate"), dict)
    return is_group or _has_containers(fields) or read_whole(fields) is not None


def _has_containers(fields: Fields) -> bool:
    containers = fields.raw.get("containers")
    return isinstance(containers, list) and any(isinstance(each, dict) for each in containers)


def _is_pod_spec(fields: Fields) -> bool:
    """An object's own `spec.containers` are sidecars or patches, as in a Prometheus."""
    if len(fields.path) == 1:
        return False
    has_image = any(isinstance(each, dict) and "image" in each for each in fields.raw["containers"])
    return has_image or str(fields.path[-1]).lower().endswith("spec")


def _guessed(trail: list[Fields]) -> Template:
    spec = trail[-1]
    pod = trail[-2] if spec.path[-1] == "spec" else Fields({"spec": spec.raw}, spec.path)
    replicas, counted_by = 1, []
    for holder in trail[1:]:
        keys = _COUNTS + _NEAR_COUNTS if holder.path == pod.path[:-1] else _COUNTS
        if key := next((each for each in keys if each in holder), None):
            try:
                replicas *= pods_at_once(holder) if key in _COUNTS else count(holder, key, 1)
            except FieldError:  # such as a percentage, or a range
                continue
            counted_by.append(field_name(holder, key))
    how = f"going by {' and '.join(counted_by)}" if counted_by else "as no count could be read"
    note = f"the rules of this kind are not known; {counted(replicas, 'pod')} counted, {how}"
    return Template(
        pod,
        replicas,
        _role(trail),
        notes=(FieldError(pod.path, note),),
        is_guess=pod.path != TEMPLATE,
    )


def _role(trail: list[Fields]) -> str:
    """The keys and the names of list items that lead to it, less words such as `template`."""
    parts = []
    for each in trail[1:]:
        step = each.path[-1]
        if isinstance(step, str):
            parts.append(_WRAPPING.sub("", step[:100]))
        elif isinstance(name := each.raw.get("name") or each.raw.get("groupName"), str):
            parts.append(name)
        else:
            parts.append(f"{each.path[-2]}-{step}")
    return "/".join(filter(None, parts))
