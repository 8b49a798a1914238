import gc

import pytest

from extender.collector import collector_paused
from extender.files.documents import objects_in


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


def test_reading_a_document_freezes_nothing_and_does_not_end_another_pause():
    """A server reads one for each call of /explain, and frozen garbage would stay for good."""
    with collector_paused(freeze=False):
        gc.unfreeze()
        assert [each.kind for each in objects_in("request", "kind: Pod")] == ["Pod"]
        assert not gc.isenabled()
    assert gc.get_freeze_count() == 0
