import json

import pytest
import yaml

from extender.cli.main import main
from tests.hostname_cases import CASES, FQDN, workload
from tests.lab import run_numafit

BAD = workload("Deployment", "checkout-frontend")
GOOD = workload("Deployment", "checkout")


@pytest.fixture
def check(tmp_path, capsys):
    def check(manifests, *flags):
        (tmp_path / "app.yaml").write_text(yaml.safe_dump_all(manifests))
        status = main(["check", "-f", str(tmp_path / "app.yaml"), *flags])
        return status, *capsys.readouterr()

    return check


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_recorded_cases(check, case):
    flags = ["--cluster-domain", case["clusterDomain"], "-n", case["namespace"], "-o", "json"]
    status, out, _ = check([case["object"]], *flags)
    (result,) = json.loads(out)
    assert status == (0 if case["expect"] == "allow" else 1)
    assert result["allowed"] == (case["expect"] == "allow")
    assert any(fault["certain"] for fault in result["faults"]) == (case["expect"] == "deny")
    if case["observed"]:
        spec = json.dumps(case["object"]["spec"])
        key = "serviceName" if result["kind"] == "StatefulSet" else "subdomain"
        subdomain = spec.partition(f'"{key}": "')[2].partition('"')[0]
        domain = f".{subdomain}.{case['namespace']}.svc.{case['clusterDomain']}"
        hostname = result["hostname"]
        assert hostname["shortest"] <= case["observed"] - len(domain) <= hostname["longest"]


def test_a_denial_names_file_line_and_object(check):
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "peers"}}
    custom = BAD | {"apiVersion": "example.com/v1"}
    status, out, err = check([BAD, service, None, GOOD, custom], "-n", "default")
    assert status == 1
    assert "app.yaml:4: Deployment checkout-frontend: the FQDN" in out
    assert len(out.splitlines()) == 1
    assert "Deployment checkout-frontend: not checked: how its pods are named" in err
    assert err.endswith("numafit check: 2 checked, 1 denied, 1 not checked\n")


def test_it_reads_standard_input():
    result = run_numafit("check", "-f", "-", stdin=yaml.safe_dump_all([GOOD, BAD]))
    assert result.returncode == 1
    assert "Deployment checkout-frontend" in result.stdout


def test_the_namespace_is_the_objects_own_or_the_flags_or_assumed(check):
    placed = BAD | {"metadata": BAD["metadata"] | {"namespace": "x"}}
    assert check([placed], "-n", "default")[0] == 0
    assert check([BAD], "-n", "x")[0] == 0
    assert "`default` is assumed" in check([GOOD])[2]


def test_an_object_without_pods_passes_with_a_warning(check):
    status, out, _ = check([workload("Deployment", "d" * 30, replicas=0)])
    assert status == 0
    assert "warning, once it has pods" in out


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (GOOD | {"kind": "deployment"}, "write Deployment"),
        (GOOD | {"kind": "Deployement"}, "write Deployment"),
        (workload("Pod", "caf\u00e9"), "a character that no name may"),
        (GOOD | {"kind": None}, "kind: is missing"),
        (GOOD | {"metadata": {}}, "metadata.name: is missing"),
        (workload("Pod", "{{ .Release.Name }}"), "render the template first"),
        (workload("Pod", "a", FQDN | {"subdomain": "${SERVICE}"}), "render the template first"),
        (workload("Pod", "a", {"setHostnameAsFQDN": "true"}), "expected true or false"),
        (workload("Job", "a", completionMode="indexed"), "expected Indexed or NonIndexed"),
    ],
)
def test_bad_input_is_named_and_the_rest_is_still_checked(check, manifest, cause):
    status, out, err = check([manifest, BAD])
    assert status == 2
    assert cause in err
    assert "checkout-frontend" in out


@pytest.mark.parametrize("flag", ["--cluster-domain=", "--cluster-domain=a b", "--namespace=A_"])
def test_bad_flags(check, flag):
    with pytest.raises(SystemExit, match="2"):
        check([GOOD], flag)
