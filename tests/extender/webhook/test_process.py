import http.client
import json
import signal
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
import trustme
from prometheus_client.parser import text_string_to_metric_families

from tests.hostname_cases import review, scale_review, workload
from tests.lab import free_port, run_numafit, wait_for

BAD = review(workload("Deployment", "d" * 30))


def counts(webhook):
    families = text_string_to_metric_families(webhook.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.value)
    return {(each.name, *each.labels.values()): each.value for each in samples}


def test_every_worker_reports_the_counts_of_all(start_numafit):
    webhook = start_numafit("webhook", "--workers=3", "--warn-only")
    bodies = [BAD] * 150 + [scale_review("db", 1, 2)] * 30 + [b"{"] * 20
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda body: webhook.post("/validate", body), bodies))
        scrapes = list(pool.map(counts, [webhook] * 12))
    assert "no access to the cluster" in replies[150].json()["response"]["warnings"][0]
    expected = {
        ("numafit_webhook_reviews_total", "Deployment", "would_deny"): 150,
        ("numafit_webhook_reviews_total", "StatefulSet", "unchecked"): 30,
        ("numafit_webhook_bad_requests_total",): 20,
    }
    assert scrapes == [expected] * 12
    assert webhook.stop() == 0


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_the_counts_outlive_a_worker_but_not_the_server(start_numafit, tmp_path, how):
    webhook = start_numafit("webhook", "--workers=1", env={"TMPDIR": str(tmp_path)})
    webhook.post("/validate", b"{")
    (worker,) = psutil.Process(webhook.daemon.pid).children()
    worker.send_signal(how)
    wait_for(lambda: not worker.is_running(), "the worker's end")
    webhook.post("/validate", b"{")
    assert counts(webhook) == {("numafit_webhook_bad_requests_total",): 2}
    assert list(tmp_path.iterdir())
    assert webhook.stop() == 0
    assert not list(tmp_path.iterdir())


def test_a_rotated_certificate_is_picked_up_and_no_request_is_dropped(start_numafit, tmp_path):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    old, new = (authority.issue_cert("127.0.0.1") for _ in range(2))
    cert, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    old.cert_chain_pems[0].write_to_path(cert)
    old.private_key_pem.write_to_path(key)
    webhook = start_numafit("webhook", "--tls-cert", cert, "--tls-key", key, tls=trust)
    done = threading.Event()

    def serves(leaf):
        with trust.wrap_socket(
            socket.create_connection(("127.0.0.1", webhook.port)), server_hostname="127.0.0.1"
        ) as tls:
            pem = leaf.cert_chain_pems[0].bytes().decode()
            return tls.getpeercert(binary_form=True) == ssl.PEM_cert_to_DER_cert(pem)

    def keep_asking():
        """On new connections, and on one that stays open as the API server's does."""
        with closing(http.client.HTTPSConnection("127.0.0.1", webhook.port, context=trust)) as kept:
            while not done.wait(0.005):
                assert webhook.post("/validate", BAD).status == 200
                kept.request("POST", "/validate", json.dumps(BAD))
                assert json.load(kept.getresponse())["response"]["allowed"] is False

    def let_requests_pass():
        target = sum(counts(webhook).values()) + 10
        wait_for(lambda: load.done() or sum(counts(webhook).values()) >= target, "requests")

    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(keep_asking)
        try:
            let_requests_pass()
            new.cert_chain_pems[0].write_to_path(cert)
            let_requests_pass()
            assert serves(old)  # half a pair is not used
            new.private_key_pem.write_to_path(key)
            let_requests_pass()
            assert all(serves(new) for _ in range(10))
        finally:
            done.set()
        load.result()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--bind=:8443"], "plain HTTP is served on loopback only"),
        (["--tls-cert=tls.crt"], "give both --tls-cert and --tls-key"),
        (["--workers=0"], "--workers must be from 1"),
        (["--kubeconfig=absent"], "absent: no such file"),
    ],
)
def test_bad_flags_stop_start_up(flags, cause):
    result = run_numafit("webhook", f"--bind=127.0.0.1:{free_port()}", *flags)
    assert result.returncode == 2
    assert cause in result.stderr
