import gc

import pytest

from extender.kube.collector import collector_paused


def test_the_collector_runs_again_once_the_last_list_has_ended_or_failed():
    def list_twice():
        with collector_paused():
            with collector_paused():
                pass
            assert not gc.isenabled()
            raise OSError

    with pytest.raises(OSError):  # noqa: PT011
        list_twice()
    assert gc.isenabled()
