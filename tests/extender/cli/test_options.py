import argparse

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.cli.options import Address, add_source, address


@pytest.mark.parametrize(
    ("text", "loopback"),
    [
        ("127.0.0.1:1", True),
        ("127.8.0.1:1", True),
        ("[::1]:1", True),
        ("localhost:1", True),
        (":1", False),
        ("[::]:1", False),
        ("127.0.0.1.example:1", False),
    ],
)
def test_loopback_is_recognised(text, loopback):
    assert address(text).is_loopback is loopback


@pytest.mark.parametrize("text", ["8888", "a:", "a:65536", "a:-1", "a:²", "::1:80", "http://a:80"])
def test_a_bad_address_is_refused(text):
    with pytest.raises(argparse.ArgumentTypeError, match=r"HOST:PORT|port must be"):
        address(text)


@given(st.ip_addresses(), st.integers(0, 65535))
def test_an_address_reads_back_as_it_prints(host, port):
    assert address(str(Address(str(host), port))) == (str(host), port)


def test_snapshots_add_up_and_exclude_a_kubeconfig(capsys):
    parser = argparse.ArgumentParser()
    add_source(parser)
    assert parser.parse_args(["--snapshot=a", "--snapshot=b"]).snapshot == ["a", "b"]
    with pytest.raises(SystemExit):
        parser.parse_args(["--snapshot=a", "--kubeconfig=b"])
    assert "not allowed with" in capsys.readouterr().err
