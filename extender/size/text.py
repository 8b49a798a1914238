"""Prints a workload's size for people."""

from collections.abc import Iterator, Mapping

from extender.output import aligned, byte_unit, printable
from extender.size.report import ContainerSize, Figure, Size
from policies.quantity import format_amount
from policies.resources import CPU, is_device
from policies.topology import Scope

_LONGEST_READABLE = len("99999Mi")


def render(size: Size) -> str:
    lines = [_heading(size)]
    for block in (_requests(size), _alignment(size), _node(size), _probes(size)):
        if block:
            lines += ["", *(f"  {line}".rstrip() for line in block)]
    return "\n".join(map(printable, lines))


def _heading(size: Size) -> str:
    workload = size.workload
    name = "/".join(filter(None, (workload.namespace, workload.name)))
    reason = f" ({size.qos_reason})" if size.qos_reason else ""
    return f"{workload.kind} {name}: {size.qos}{reason}"


def _requests(size: Size) -> list[str]:
    if not size.requests:
        return ["It requests nothing, so it fits on any node with a free pod slot."]
    rows = [(name, _amount(name, each.amount), each.set_by) for name, each in size.requests.items()]
    return aligned([("RESOURCE", "REQUEST", "SET BY"), *rows])


def _alignment(size: Size) -> list[str]:
    if not any(each.requests for each in size.containers):
        return []
    rows = [row for each in size.containers for row in _container_rows(each)]
    return aligned([("CONTAINER", "ROLE", "REQUEST", "ALIGNED TO A ZONE"), *rows])


def _container_rows(container: ContainerSize) -> Iterator[tuple[str, ...]]:
    """A row for each answer, so that a container with one answer takes one line."""
    by_answer: dict[str, dict[str, int]] = {}
    for name, amount in container.requests.items():
        reason = container.not_aligned.get(name)
        by_answer.setdefault(f"no: {reason}" if reason else "yes", {})[name] = amount
    label = container.name, str(container.role)
    for answer, amounts in by_answer.items():
        yield *label, _listed(amounts), answer
        label = "", ""
    if not by_answer:
        yield *label, "nothing", ""


def _node(size: Size) -> list[str]:
    if not size.requests:
        return []
    totals = {name: each.amount for name, each in size.requests.items()}
    lines = [f"One pod needs a node with {_listed(totals)} allocatable and free."]
    if (replicas := size.workload.replicas) > 1:
        together = {name: amount * replicas for name, amount in totals.items()}
        lines.append(f"All {replicas} replicas together need {_listed(together)}.")
    if size.workload.per_node:
        lines.append(f"A {size.workload.kind} takes that on every node that it selects.")
    if replicas == 0:
        lines.append("It has no replicas as written.")
    if size.depends_on_kubelet:
        lines.append("Some kubelets also align its CPUs and memory; numafit explain tells which.")
    if not size.zone[Scope.POD]:
        if size.depends_on_kubelet:
            return lines
        return [*lines, "Nothing is aligned, so the size of its NUMA zones does not matter."]
    rows = [
        (name, _with_cause(name, size.zone[Scope.CONTAINER][name]), _with_cause(name, need))
        for name, need in size.zone[Scope.POD].items()
    ]
    return [
        *lines,
        "Under single-numa-node, one of its zones needs at least:",
        "",
        *aligned([("RESOURCE", "AT CONTAINER SCOPE", "AT POD SCOPE"), *rows]),
    ]


def _probes(size: Size) -> list[str]:
    if not size.probe_overhead:
        return []
    return [
        f"Its exec probes ({float(size.probe_rate):.3g} a second) cost the runtime "
        f"{_listed(dict(size.probe_overhead))}.",
        "No request covers that; it is charged against the node's allocatable cap.",
    ]


def _with_cause(resource: str, figure: Figure) -> str:
    return f"{_amount(resource, figure.amount)} ({figure.set_by})"


def _listed(amounts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {_amount(name, amount)}" for name, amount in amounts.items())


def _amount(resource: str, amount: int) -> str:
    """Exact, with a rounded figure beside it where the exact one is hard to read."""
    exact = format_amount(resource, amount)
    if resource != CPU and not is_device(resource) and len(exact) > _LONGEST_READABLE:
        suffix, unit = byte_unit(amount)
        return f"{exact} ~{amount / unit:.4g}{suffix}"
    return exact
