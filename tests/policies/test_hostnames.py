import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from policies.hostnames.advice import cuts, describe
from policies.hostnames.faults import Rule, find_faults, judge
from policies.hostnames.names import Kind, Naming, hostnames

DOMAIN = "cluster.local"
HASHES = ["b" * length for length in range(1, 11)]


def words(longest):
    return st.integers(1, longest).map(lambda length: "w" * length)


@st.composite
def namings(draw):
    kind = draw(st.sampled_from(Kind))
    indexed = kind in (Kind.JOB, Kind.CRON_JOB) and draw(st.booleans())
    numbers = st.sampled_from([1, 2, 9, 10, 11, 99, 100, 101])
    return Naming(
        kind,
        draw(words(40) | words(70)),
        draw(words(10)),
        is_prefix=draw(st.booleans()),
        hostname=draw(st.just("") | words(63)),
        subdomain=draw(words(12)),
        as_fqdn=True,
        indexed=indexed,
        first=draw(st.just(0) | numbers) if kind is Kind.STATEFUL_SET else 0,
        pods=draw(numbers),
    )


def generate(prefix):
    return prefix[:58] + "r4nd0"


def children(naming, hash_):
    """What the controller creates, spelled out."""
    name = generate(naming.name) if naming.is_prefix else naming.name
    child = naming._replace(is_prefix=False)
    if naming.kind is Kind.DEPLOYMENT:
        return [child._replace(kind=Kind.REPLICA_SET, name=f"{name}-{hash_}")]
    if naming.kind is Kind.CRON_JOB:
        return [child._replace(kind=Kind.JOB, name=f"{name}-29876543")]
    pod = child._replace(kind=Kind.POD, name=generate(f"{name}-"), indexed=False, first=0, pods=1)
    if naming.kind is Kind.STATEFUL_SET or naming.indexed:
        numbers = range(naming.first, naming.first + naming.pods)
        return [pod._replace(hostname=f"{name}-{number}") for number in numbers]
    return [pod]


def real_hostnames(naming, hash_):
    if naming.kind is not Kind.POD:
        return [each for child in children(naming, hash_) for each in real_hostnames(child, hash_)]
    return [naming.hostname or (generate(naming.name) if naming.is_prefix else naming.name[:63])]


@settings(max_examples=300)
@given(namings())
def test_lengths_and_the_fqdn_fault_match_spelled_out_pods(naming):
    by_hash = [[len(each) for each in real_hostnames(naming, hash_)] for hash_ in HASHES]
    names = hostnames(naming)
    assert (names.shortest, names.longest) == (min(map(min, by_hash)), max(map(max, by_hash)))

    room = 64 - len(f".{naming.subdomain}.{naming.namespace}.svc.{DOMAIN}")
    stuck = [max(lengths) > room for lengths in by_hash]
    found = [fault.certain for fault in find_faults(naming, DOMAIN) if fault.rule is Rule.FQDN]
    assert found == ([all(stuck)] if any(stuck) else [])


@given(namings(), st.sampled_from(HASHES))
def test_what_an_allowed_object_creates_is_allowed(naming, hash_):
    assume(naming.kind is not Kind.POD and not find_faults(naming, DOMAIN))
    assert not any(find_faults(child, DOMAIN) for child in children(naming, hash_))


@settings(max_examples=200)
@given(namings())
def test_each_advised_cut_is_enough_and_no_larger_than_needed(naming):
    attributes = {"generateName": "name", "serviceName": "subdomain", "the namespace": "namespace"}
    for fault in find_faults(naming, DOMAIN):
        for field, size in cuts(naming, fault, DOMAIN).items():
            key = field.rpartition(".")[2]
            key = attributes.get(key, key)
            text = getattr(naming, key)
            for cut, remains in ((size, False), (size - 1, True)):
                left = find_faults(naming._replace(**{key: text[: len(text) - cut]}), DOMAIN)
                assert any(each.rule is fault.rule for each in left) == remains


@given(namings(), st.integers(0, 101))
def test_scaling_down_is_never_denied(naming, fewer):
    smaller = naming._replace(pods=min(fewer, naming.pods))
    assert judge(smaller, DOMAIN, before=naming).denied == ()


@pytest.mark.parametrize(
    ("naming", "expected"),
    [
        (Naming(Kind.STATEFUL_SET, "s" * 52, first=2**31 - 1), []),
        (Naming(Kind.STATEFUL_SET, "s" * 53), [(Rule.REVISION_LABEL, False)]),
        (
            Naming(Kind.STATEFUL_SET, "s" * 61, pods=11),
            [(Rule.HOSTNAME, True), (Rule.REVISION_LABEL, False)],
        ),
        (Naming(Kind.DAEMON_SET, "d" * 242), []),
        (Naming(Kind.DAEMON_SET, "d" * 251), [(Rule.REVISION_NAME, False)]),
        (Naming(Kind.DAEMON_SET, "d" * 252), [(Rule.REVISION_NAME, True)]),
        (Naming(Kind.CRON_JOB, "a.b"), []),
        (Naming(Kind.CRON_JOB, "a.b", indexed=True), [(Rule.DOT_IN_HOSTNAME, True)]),
        (Naming(Kind.DEPLOYMENT, "d" * 240 + "." + "d" * 12), []),
        (Naming(Kind.DEPLOYMENT, "d" * 241 + ".d"), [(Rule.DOT_AT_CUT, False)]),
        (Naming(Kind.DEPLOYMENT, "d" * 251 + ".d"), []),
    ],
)
def test_workloads_that_stay_without_pods(naming, expected):
    faults = find_faults(naming, DOMAIN)
    assert [(fault.rule, fault.certain) for fault in faults] == expected
    for fault in faults:
        assert "be created" in describe(naming, fault, DOMAIN)
        assert "metadata.name" in describe(naming, fault, DOMAIN)


def fqdn_message(kind, name, **fields):
    naming = Naming(kind, name, **{"subdomain": "peers", "as_fqdn": True} | fields)
    return describe(naming, find_faults(naming, DOMAIN)[0], DOMAIN)


def test_the_message_gives_pattern_length_limit_and_cut():
    assert fqdn_message(Kind.DEPLOYMENT, "checkout-frontend") == (
        "the FQDN checkout-frontend-<hash>-<random>.peers.default.svc.cluster.local has up to 66 "
        "characters and the limit is 64, so pods may never start. Only the hash's length decides, "
        "but most hashes have the full 10 characters, and every rollout draws a new one. "
        "Cut 2 characters from metadata.name or spec.template.spec.subdomain or the namespace, "
        "or set a short spec.template.spec.hostname, or turn off setHostnameAsFQDN."
    )


def test_a_truncated_name_must_lose_more_than_the_excess():
    message = fqdn_message(Kind.JOB, "j" * 63)
    assert f"{'j' * 58}<random>.peers.default.svc.cluster.local has 95 characters" in message
    assert "Cut 37 characters from metadata.name," in message


def test_a_digit_too_many_names_the_count_that_fits():
    message = fqdn_message(Kind.STATEFUL_SET, "s" * 29, first=95, pods=6)
    assert "keep spec.replicas at 5 or fewer" in message
    assert "spec.hostname" not in message


def test_when_no_single_field_is_enough_the_total_is_given():
    message = fqdn_message(Kind.POD, "p" * 60, subdomain="s" * 60, namespace="n" * 60)
    assert "Cut 136 characters in all" in message
