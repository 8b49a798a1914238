import pytest

from .stage import staged


@pytest.fixture(scope="module")
def shared_stage(shared_control):
    with staged(shared_control) as stage:
        yield stage


@pytest.fixture(scope="module")
def scheduler(shared_stage):
    """One kube-scheduler for the module, on the shipped configuration."""
    shared_stage.schedule()


@pytest.fixture
def stage(shared_stage):
    """An empty cluster. The module's tests share its processes, so they use names of their own."""
    seen = len(shared_stage.numafit.log_text())
    yield shared_stage
    log = shared_stage.numafit.log_text()[seen:]
    print(log)
    shared_stage.clear()
    assert "Traceback" not in log
