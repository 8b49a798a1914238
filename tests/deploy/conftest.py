from contextlib import ExitStack

import pytest
import yaml

from tests.deploy.chart import DEPLOY, Helm
from tests.deploy.processes import PodProcesses


@pytest.fixture
def helm(binary, tmp_path):
    return Helm(binary("helm"), tmp_path)


@pytest.fixture
def cluster(control, helm):
    """With numafit's namespace, which admits only pods of the restricted security standard."""
    control.create(yaml.safe_load((DEPLOY / "manifests/namespace.yaml").read_text()))
    helm.kubeconfig = control.kubeconfig
    return control


@pytest.fixture
def start_pod(cluster, binary, tmp_path_factory):
    """Runs one replica of a Deployment that is in the cluster. A failed test shows the logs."""
    binary("kube-scheduler")
    with ExitStack() as stack:

        def start(deployment):
            pod = PodProcesses(cluster, tmp_path_factory.mktemp("pod"))
            stack.callback(lambda: print(*(each.log_text() for each in pod.daemons.values())))
            stack.callback(pod.stop)
            pod.start_replica(deployment)
            return pod

        yield start
