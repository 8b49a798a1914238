import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.images import image_score, normalize_image

MIB = 2**20


@pytest.mark.parametrize(
    ("name", "normal"),
    [
        ("app", "app:latest"),
        ("app:1", "app:1"),
        ("registry.example:5000/app", "registry.example:5000/app:latest"),
        ("app@sha256:abc", "app@sha256:abc"),
    ],
)
def test_normalize(name, normal):
    assert normalize_image(name) == normal


@pytest.mark.parametrize(
    ("images", "size", "spread", "percent"),
    [
        pytest.param(["app"], 1500, 0.5, 74, id="as-the-stock-scheduler-scores"),
        pytest.param(["app", "absent"], 1500, 0.5, 36, id="range-grows-with-containers"),
        pytest.param(["app"], 20, 1, 0, id="too-small-to-matter"),
        pytest.param(["app"], 9000, 1, 100, id="clamped"),
        pytest.param(["library/app"], 1500, 1, 0, id="names-match-exactly"),
        pytest.param([], 1500, 1, 0, id="no-images"),
    ],
)
def test_score(images, size, spread, percent):
    assert int(100 * image_score(images, {"app:latest": size * MIB}, lambda _: spread)) == percent


@given(st.integers(0, 2**40), st.integers(0, 2**40), st.floats(0, 1))
def test_one_more_image_never_lowers_the_score(first, second, spread):
    def score(sizes):
        return image_score(["a:1", "b:1"], sizes, lambda _: spread)

    assert 0 <= score({"a:1": first}) <= score({"a:1": first, "b:1": second}) <= 1
