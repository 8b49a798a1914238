import pytest

from extender.objects.fingerprint import fingerprint, pod_token


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        ([], "pfp0v001ef46db3751d8e999"),
        (["default/web-0"], "pfp0v001d5676506abe7e28f"),
        (["ns3/n2", "ns1/n1", "ns1/n2", "ns2/n1", "ns3/n1"], "pfp0v001b92008c14168b3a6"),
    ],
)
def test_known_fingerprints(pods, expected):
    assert fingerprint(pod_token(*each.split("/")) for each in pods) == expected
