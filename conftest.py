import logging
import os
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import HealthCheck, settings

from tests.lab import BinaryUnavailableError, ControlPlane, Numafit, find_binary
from tests.lab.kubelet import IsolationUnavailableError, isolated

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Fuzzed text reaches the logs with lone surrogates, which pytest-xdist cannot send."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report


@contextmanager
def _skip_if_unavailable():
    """What the machine cannot run is skipped, except in CI, where everything must run."""
    try:
        yield
    except (BinaryUnavailableError, IsolationUnavailableError) as error:
        if os.environ.get("CI", "").lower() in ("true", "1"):
            raise
        pytest.skip(str(error))


@pytest.fixture(autouse=True)
def _no_leftover_logging():
    """A command that ran in this process has left a handler on a stream that is now closed."""
    yield
    for handler in [each for each in logging.root.handlers if type(each) is logging.StreamHandler]:
        logging.root.removeHandler(handler)


@pytest.fixture(scope="session")
def binary():
    """`binary("helm")` is the path of that program."""
    return _skip_if_unavailable()(find_binary)


@pytest.fixture(scope="session")
def shared_control():
    with _skip_if_unavailable(), ControlPlane() as control:
        yield control


@pytest.fixture
def control(shared_control):
    """An empty cluster: etcd, kube-apiserver and the NRT CRD."""
    yield shared_control
    shared_control.reset()


@pytest.fixture(scope="session")
def shared_kubelet_control():
    with ExitStack() as stack:
        with _skip_if_unavailable(), isolated():
            control = stack.enter_context(ControlPlane(runtime_classes=False))
        yield control


@pytest.fixture
def kubelet_control(shared_kubelet_control):
    """An empty cluster that real kubelets can join. The test runs on the private network."""
    with isolated():
        yield shared_kubelet_control
        shared_kubelet_control.reset()


@pytest.fixture
def start_numafit():
    """Takes the arguments of `Numafit`. A failed test shows each process's log."""
    with ExitStack() as stack:

        def start(*args, **options):
            process = stack.enter_context(Numafit(*args, **options))
            stack.callback(lambda: print(process.log_text()))
            return process

        yield start
