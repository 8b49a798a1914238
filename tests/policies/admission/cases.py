"""Small builders for table tests, and random nodes and pods for property tests.

Amounts are whole CPUs, GiB and devices.
"""

from collections import Counter

from policies.admission import admit, occupy, release
from policies.placement import Placement
from policies.pods.demand import ContainerDemand, Demand
from policies.pods.spec import Qos, Role
from policies.resources import freeze
from policies.topology import (
    CpuOptions,
    CpuTopology,
    KubeletSettings,
    Layout,
    Policy,
    Scope,
    TopologyOptions,
    at_face_value,
    vacant,
)
from policies.versions import Version, kubelet_rules

GI = 2**30
GPU, NIC, HUGE = "example.com/gpu", "example.com/nic", "hugepages-1Gi"
RESOURCES = {
    "cpu": ("cpu", 1000),
    "memory": ("memory", GI),
    "huge": (HUGE, GI),
    "gpu": (GPU, 1),
    "nic": (NIC, 1),
}
_SHORT = {name: (short, unit) for short, (name, unit) in RESOURCES.items()}
_GROUPS = {"topology_options": TopologyOptions, "cpu_options": CpuOptions, "cpus": CpuTopology}


def _container(role, amounts):
    return role, freeze({RESOURCES[k][0]: n * RESOURCES[k][1] for k, n in amounts.items()})


def app(**amounts):
    return _container(Role.APP, amounts)


def init(**amounts):
    return _container(Role.INIT, amounts)


def sidecar(**amounts):
    return _container(Role.SIDECAR, amounts)


def pod(*containers):
    """Containers are named c0, c1, ..."""
    lasting = Counter()
    for role, pinned in containers:
        lasting.update({} if role is Role.INIT else dict(pinned))
    named = (ContainerDemand(f"c{index}", *each) for index, each in enumerate(containers))
    return Demand(Qos.GUARANTEED, freeze(+lasting), tuple(named))


def zones(*, costs=(), ids=None, **rows):
    """A row is `allocatable`, `(free, allocatable)` or `(free, allocatable, capacity)`."""
    table = {}
    for short, row in rows.items():
        name, unit = RESOURCES[short]
        parts = row if isinstance(row, tuple) else (row,)
        parts += parts[-1:] * (3 - len(parts))
        table[name] = [tuple(amount * unit for amount in part) for part in parts]
    names = tuple(sorted(table))
    free, allocatable, capacity = (tuple(table[name][part] for name in names) for part in range(3))
    ids = ids or tuple(range(len(free[0]) if free else 0))
    costs = tuple(map(tuple, costs))
    layout = Layout(ids, tuple(f"node-{n}" for n in ids), names, capacity, allocatable, costs)
    return at_face_value(layout, free)


def kubelet(policy="single-numa-node", scope="container", **options):
    """An option is given by its own name, without its group."""
    options = {"static_cpu": True, "static_memory": True, **options}
    groups = {
        name: group(**{key: options.pop(key) for key in group._fields if key in options})
        for name, group in _GROUPS.items()
    }
    return KubeletSettings(Policy(policy), Scope(scope), **groups, **options)


def amounts(grants):
    """Grants as {"c0.cpu": {zone: amount}}."""
    table = {}
    for container, resource, zone, amount in grants:
        short, unit = _SHORT[resource]
        table.setdefault(f"{container}.{short}", {})[zone] = amount // unit
    return table


def free(state, short):
    name, unit = RESOURCES[short]
    return [amount // unit for amount in state.free[state.layout.row[name]]]


def running(state, settings, *pods):
    """The state and the placements once `pods` have been admitted in turn."""
    placements = []
    for each in pods:
        placements.append(admit(each, state, settings))
        state = occupy(state, placements[-1])
    return state, placements


def exported(layout, placements, *, in_full):
    """What an exporter makes of the containers that the pod-resources API lists."""
    left = {name: list(row) for name, row in zip(layout.resources, layout.allocatable, strict=True)}
    for placement in placements:
        blocks = {}
        for container, resource, zone, amount in placement.lasting:
            key = container, resource, None if resource in ("memory", HUGE) else zone
            spanned, size = blocks.get(key, ((), 0))
            blocks[key] = (*spanned, zone), size + amount
        for (_, resource, _), (spanned, size) in blocks.items():
            for zone in spanned:
                charged = min(size, left[resource][zone])
                left[resource][zone] -= charged
                size -= 0 if in_full else charged
    return at_face_value(layout, tuple(map(tuple, left.values())))


def _random_cpu_options(rng, policy):
    """It draws every field, so that a new option meets the property tests at once."""
    chances = dict.fromkeys(CpuOptions._fields, 0.2) | {"full_pcpus_only": 0.25}
    if policy == Policy.SINGLE_NUMA_NODE:
        del chances["align_by_socket"]  # the kubelet would not start
    return {name: rng.random() < chance for name, chance in chances.items()}


def random_node(rng, counts=(1, 2, 2, 3, 4, 4, 8), policies=tuple(Policy)):
    """An empty node and its settings."""
    count, threads = rng.choice(counts), rng.choice([1, 2, 2, 4])
    cores = rng.choice([3, 4, 8])
    reserved = frozenset(rng.sample(range(count * cores * threads), rng.choice([0, 1, 2])))
    capacity = [cores * threads] * count
    cpus = [
        n - sum(c % (count * cores) // cores == z for c in reserved) for z, n in enumerate(capacity)
    ]
    rows = {"cpu": (cpus, cpus, capacity), "memory": [rng.choice([14, 16]) for _ in cpus]}
    for short in rng.sample(["huge", "gpu", "nic"], rng.randint(0, 3)):
        rows[short] = [rng.choice([0, 2, 2, 4]) for _ in cpus]
    costs = [
        [rng.choice([10] * 9 + [11] if a == b else [12, 21, 32]) for a in range(count)]
        for b in range(count)
    ]
    policy = rng.choice(policies)
    settings = kubelet(
        policy,
        rng.choice(list(Scope)),
        static_cpu=rng.random() < 0.9,
        static_memory=rng.random() < 0.7,
        prefer_closest=rng.random() < 0.3,
        **_random_cpu_options(rng, policy),
        threads_per_core=threads,
        zones_per_socket=rng.choice([n for n in (1, 2, 4) if count % n == 0]),
        reserved_cpus=reserved,
        rules=kubelet_rules(Version(1, rng.choice([31, 34, 36])), {}),
    )
    return vacant(zones(costs=rng.choice([costs, costs, ()]), **rows).layout), settings


def random_pod(rng, settings, sizes=(1, 1, 2, 2, 4, 10)):
    size = rng.choice(sizes)
    step = settings.cpus.threads_per_core if rng.random() < 0.6 else 1
    guaranteed = rng.random() < 0.85
    extras = [short for short in ("huge", "gpu", "nic") if rng.random() < 0.3]
    roles = rng.choices([init, init, sidecar], k=rng.choice([0, 0, 1, 2, 3]))
    containers = []
    for role in roles + [app] * rng.choice([1, 1, 2, 3]):
        asked = {each: rng.randint(0, size // 2 + 1) for each in extras if rng.random() < 0.6}
        if not (guaranteed and asked.get("huge")):
            asked.pop("huge", None)
        if guaranteed:
            asked["memory"] = rng.randint(1, 2 * size)
        if guaranteed and rng.random() < 0.8:
            asked["cpu"] = step * rng.randint(1, size)
        containers.append(role(**asked))
    return pod(*containers)


def history(rng, state, settings, steps, **options):
    """Pods come and go. Yields each state, the running (demand, placement)s and the next pod."""
    tenants = []
    for _ in range(steps):
        if tenants and rng.random() < 0.25:
            state = release(state, tenants.pop(rng.randrange(len(tenants)))[1])
        demand = random_pod(rng, settings, **options)
        yield state, list(tenants), demand
        if isinstance(placement := admit(demand, state, settings), Placement):
            state = occupy(state, placement)
            tenants.append((demand, placement))
