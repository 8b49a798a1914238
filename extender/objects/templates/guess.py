"""Searches a kind that has no reader for what looks like a pod template."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import accumulate

from extender.errors import FieldError, FieldPath
from extender.fields import Fields
from extender.objects.templates.built_in import USUAL_TEMPLATES
from extender.objects.templates.leader_worker_set import leaders_and_workers
from extender.objects.templates.template import Template, Unread, pods_at_once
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
_OWN_AMOUNTS = ("cores", "cpu", "cpus", "memory", "gpu", "gpus")
_ROLLOUT = ("spec", "strategy")  # its pods, if any, only replace the others

# Gives the templates of a whole object inside another, or None if its kind has no reader.
ReadWhole = Callable[[Fields], list[Template | Unread] | None]


def guess(manifest: Fields, read_whole: ReadWhole) -> Iterator[Template | Unread]:
    for trail in _trails([manifest], lambda each: _stops_search(each, read_whole)):
        try:
            yield from _read(trail, read_whole)
        except FieldError as error:
            yield Unread(trail[-1].path, error)


def usual_path(manifest: Fields) -> tuple[str, ...] | None:
    """Of a template with containers where a Deployment or a CronJob has one."""
    for path in USUAL_TEMPLATES:
        value: object = manifest.raw
        for key in (*path, "spec", "containers"):
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, list) and value:
            return path
    return None


def usual_template(manifest: Fields, path: tuple[str, ...]) -> Template:
    """It is no guess, so a mistake in it or in its count is an error."""
    trail = list(accumulate((*path, "spec"), Fields.child, initial=manifest))
    controller = trail[-3]
    if not any(isinstance(controller.raw.get(key), dict) for key in _COUNTS):  # as a range is
        pods_at_once(controller)
    template = _guessed(trail)
    notes = (FieldError(each, "is not counted, but only the template") for each in _above(trail))
    return template._replace(notes=(*template.notes, *notes), is_guess=False)


def container_lists(manifest: Fields) -> Iterator[FieldPath]:
    """The path of everything that has containers."""
    return (trail[-1].path for trail in _trails([manifest], _has_containers))


def may_run_pods(manifest: Fields) -> bool:
    return any(_trails([manifest], _shows_pods))


def unread_roles(manifest: Fields, pods: Collection[FieldPath]) -> Iterator[FieldPath]:
    """What seems to stand for further pods, beside the templates that were found."""
    passed = {*pods, _ROLLOUT}
    on_the_way = {path[:length] for path in pods for length in range(len(path))}

    def stops(each: Fields) -> bool:
        is_role = _shows_pods(each) or not _SIGNS_OF_ROLES.isdisjoint(each.raw)
        return each.path in passed or (is_role and each.path not in on_the_way)

    return (t[-1].path for t in _trails([manifest], stops) if t[-1].path not in passed)


def _read(trail: list[Fields], read_whole: ReadWhole) -> list[Template | Unread]:
    found = trail[-1]
    if (parts := read_whole(found)) is None and "leaderWorkerTemplate" in found:
        parts = list(leaders_and_workers(found))
    if parts is None:
        template = _guessed(trail)
        if amounts := next(_sized_elsewhere(trail), None):
            problem = (
                f"its requests may come from {field_name(Fields({}, amounts))}, which is not read"
            )
            return [Unread(template.pod.path, FieldError(template.pod.path, problem))]
        return [template]
    own = _role(trail) if "kind" not in found else found.child("metadata").scalar("name")

    def wrapped(each: Template) -> Template:
        """The wrapper may rename what it holds."""
        role = "/".join(filter(None, (own, each.role)))
        return each._replace(role=role, namings=None, is_guess=True)

    return [wrapped(each) if isinstance(each, Template) else each for each in parts]


def _sized_elsewhere(trail: list[Fields]) -> Iterator[FieldPath]:
    """Operators such as Spark's and Flink's fill in a template from fields of their own."""
    yield from _above(trail)
    containers = _mappings(trail[-1].raw["containers"], ())
    if not all(map(_asks, containers)):
        named = (n for n, each in enumerate(trail) if n > 1 and _step_name(each))
        owner = trail[: max(named, default=1) + 1]
        for *_, last in _trails(owner, lambda each: _is_pod_spec(each) or any(_amounts(each))):
            yield from () if _is_pod_spec(last) else _amounts(last)


def _above(trail: list[Fields]) -> Iterator[FieldPath]:
    """The amounts on the way to a pod spec, the nearest first."""
    return (path for holder in trail[-2:0:-1] for path in _amounts(holder))


def _amounts(fields: Fields) -> Iterator[FieldPath]:
    keys = [key for key in _OWN_AMOUNTS if _is_scalar(fields.raw.get(key))]
    keys += (key for key in ("resources", "resource") if _has_amounts(fields.raw.get(key)))
    return ((*fields.path, key) for key in keys)


def _is_scalar(value: object) -> bool:
    return value is not None and not isinstance(value, dict | list | bool)


def _has_amounts(resources: object) -> bool:
    if not isinstance(resources, dict):
        return False
    lists = map(resources.get, ("limits", "requests"))
    asks = any(isinstance(each, dict) and each.keys() - {"storage"} for each in lists)
    return asks or not resources.keys().isdisjoint(_OWN_AMOUNTS)


def _asks(fields: Fields) -> bool:
    """Limits count only under `resources`, as quotas and node pools have them too."""
    return _has_amounts(fields.raw.get("resources")) or _has_amounts(fields.raw.get("resource"))


def _shows_pods(fields: Fields) -> bool:
    return _asks(fields) or not _SIGNS_OF_PODS.isdisjoint(fields.raw)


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
    try:
        return is_group or _is_pod_spec(fields) or read_whole(fields) is not None
    except FieldError:  # it is a whole object, with a mistake
        return True


def _has_containers(fields: Fields) -> bool:
    containers = fields.raw.get("containers")
    return isinstance(containers, list) and any(isinstance(each, dict) for each in containers)


def _is_pod_spec(fields: Fields) -> bool:
    """An object's own `spec.containers` are sidecars or patches, as in a Prometheus."""
    if len(fields.path) == 1 or not _has_containers(fields):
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
        is_guess=True,
    )


def _role(trail: list[Fields]) -> str:
    """The keys and the names of list items that lead to it, less words such as `template`."""
    return "/".join(filter(None, map(_step_name, trail[1:])))


def _step_name(fields: Fields) -> str:
    if isinstance(step := fields.path[-1], str):
        return _WRAPPING.sub("", step[:100])
    name = fields.raw.get("name") or fields.raw.get("groupName")
    return name if isinstance(name, str) else f"{fields.path[-2]}-{step}"
