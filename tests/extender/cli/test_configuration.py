import pytest

from extender.cli.console import Console
from extender.config.model import Config, Mode
from extender.errors import InputError
from extender.kube.client import connect
from extender.kube.releases import SCHEDULER_LABELS
from extender.loading.configuration import DEFAULTS, config_for
from tests.lab import make_pod, wait_for


def release(control, namespace, text):
    control.create(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"namespace": namespace, "name": "zones", "labels": SCHEDULER_LABELS},
            "data": {"numafit.yaml": text},
        },
    )


def chosen(kubeconfig, path=None):
    return config_for(path, connect(str(kubeconfig)), Console("explain").notice)


def test_a_snapshot_gets_the_defaults_in_silence(capsys):
    assert config_for(None, None, Console("explain").notice) == (Config(), DEFAULTS)
    assert capsys.readouterr().err == ""


def test_a_file_wins_over_the_installed_one_and_that_over_the_defaults(control, tmp_path, capsys):
    assert chosen(control.kubeconfig) == (Config(), DEFAULTS)
    assert "because no ConfigMap" in capsys.readouterr().err

    release(control, "a", "mode: observe")
    source = "the configuration in ConfigMap a/zones"
    assert chosen(control.kubeconfig) == (Config(mode=Mode.OBSERVE), source)
    assert capsys.readouterr().err == f"numafit explain: notice: using {source}\n"

    (file := tmp_path / "own.yaml").write_text("shortlist: 3")
    source = f"the configuration in {file}"
    assert chosen(control.kubeconfig, str(file)) == (Config(shortlist=3), source)


@pytest.mark.parametrize(
    ("other", "mode"),
    [('{"mode": "observe"}', Mode.OBSERVE), ("{}", Mode.ENFORCE), ("mod: x", Mode.ENFORCE)],
)
def test_several_releases_count_only_if_they_agree(control, capsys, other, mode):
    release(control, "a", "mode: observe")
    release(control, "b", other)
    assert chosen(control.kubeconfig)[0].mode is mode
    said = capsys.readouterr().err
    assert "ConfigMap a/zones, ConfigMap b/zones" in said
    assert ("differ" in said) == (mode is Mode.ENFORCE)


def test_a_broken_one_is_named_with_its_line(control):
    release(control, "a", "shortlist: 1\nmod: observe")
    with pytest.raises(InputError, match=r"ConfigMap a/zones \(numafit.yaml\):2: mod: .*'mode'"):
        chosen(control.kubeconfig)


def test_a_right_in_the_releases_namespace_is_enough(control, capsys):
    release(control, "a", "mode: observe")
    pod = make_pod("scheduler", {})
    pod["metadata"] |= {"namespace": "a", "labels": SCHEDULER_LABELS}
    control.create(pod, {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "s"}})
    kubeconfig = control.kubeconfig_for_service_account("s")
    assert chosen(kubeconfig) == (Config(), DEFAULTS)
    assert "may not list ConfigMaps" in capsys.readouterr().err

    for kind, resource in (("clusterrole", "pods"), ("role", "configmaps")):
        control.kubectl("create", kind, "s", "-na", "--verb=list", f"--resource={resource}")
        control.kubectl(
            "create", f"{kind}binding", "s", "-na", f"--{kind}=s", "--serviceaccount=default:s"
        )
    wait_for(lambda: chosen(kubeconfig)[0].mode is Mode.OBSERVE, "the new rights")
