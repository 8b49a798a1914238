"""The zone map in Chromium. With UPDATE_SCREENSHOT=1, docs/images/zone-map.png is written anew."""

import os
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from tests.extender.status.scene import busy_cluster
from tests.lab import container, make_pod
from tests.rig import Rig, machine

SCREENSHOT = Path(__file__).parents[3] / "docs/images/zone-map.png"
LOOPBACK_ONLY = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="module")
def browser(binary):
    program = binary("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=LOOPBACK_ONLY)


@contextmanager
def looking_at(rig, browser):
    """Fails on any complaint of the browser's, and on any request but for the page."""
    server = make_server("127.0.0.1", 0, rig.http.application, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url, complaints, requests = f"http://127.0.0.1:{server.port}/", [], []
    try:
        with browser.new_page(viewport={"width": 1400, "height": 800}) as page:
            page.on("console", lambda message: complaints.append(message.text))
            page.on("request", lambda request: requests.append(request.url.partition("?")[0]))
            page.goto(url)
            yield page
    finally:
        server.shutdown()
        server.server_close()
    assert complaints == []
    assert set(requests) == {url}


def cpu_bar(page, node, zone):
    """Where each kind of segment ends on the screen, in CPUs of 32."""
    bar = page.get_by_label(node, exact=True).get_by_label(zone).locator("svg").first
    return {
        each.get_attribute("class"): round(
            32 * each.bounding_box()["width"] / bar.bounding_box()["width"]
        )
        for each in bar.locator("rect").all()
    }


def test_it_draws_the_cluster(browser):
    with looking_at(busy_cluster(), browser) as page:
        assert cpu_bar(page, "gpu-1", "node-0") == {"used": 12, "booked": 24}
        assert cpu_bar(page, "gpu-1", "node-1") == {"used": 20}
        assert cpu_bar(page, "radio-1", "node-0") == {"released": 14}
        paints = "rects => new Set(rects.map(each => getComputedStyle(each).fill)).size"
        assert page.locator("rect").evaluate_all(paints) == 3

        for label, text in (
            ("gpu-1", "The NRT is 32 s behind: 1 pod not counted yet"),
            ("radio-1", "1 pod gone but still counted"),
            ("gpu-3", "Capped at cpu 61.5, memory 244Gi for 22 min more"),
            ("canary-1", "observe"),
            ("canary-1", "KubeletRefused would keep some pods off for up to 4 min more"),
        ):
            expect(page.get_by_label(label, exact=True)).to_contain_text(text)
        expect(page.locator("#waiting")).to_contain_text("2 the longest for 17 s")
        figures = "container app needs 16 cpu; node-0 has 12, node-1 has"
        expect(page.locator("#refusals tbody tr").first).to_contain_text(f"{figures} 14")
        expect(page.locator("#compared td")).to_contain_text(
            ["23 s ago", "ran/du-canary", "canary-1", f"{figures} 11", "TopologyAffinityError"]
        )
        if os.environ.get("UPDATE_SCREENSHOT"):
            page.screenshot(path=SCREENSHOT, full_page=True)

        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.get_by_role("link", name="NRT behind").click()
        expect(page.locator("article h2")).to_have_text(["gpu-1", "radio-1"])


def test_search_and_paging(browser):
    names = [f"{rack}-{number:02}" for rack in ("east", "west") for number in range(30)]
    rig = Rig(*(each for name in names for each in machine(name, 8, 8)))
    with looking_at(rig, browser) as page:
        titles = page.locator("article h2")
        expect(titles).to_have_text(names[:24])
        page.get_by_role("searchbox").fill("WEST")
        page.get_by_role("searchbox").press("Enter")
        expect(titles).to_have_text(names[30:54])
        page.get_by_role("link", name="Next").click()
        expect(titles).to_have_text(names[54:])
        expect(page.get_by_role("link", name="Next")).to_have_count(0)
        page.get_by_role("link", name="west-29").click()
        expect(titles).to_have_text(["west-29"])


def test_names_stay_text(browser):
    name = "\"'><img src=x>&page=2"
    rig = Rig(*machine(name, 4, 4), *machine("other", 4, 4))
    rig.filter(make_pod(name, [container(name, {"cpu": 6, "memory": "1Gi"})], uid="a"), [name])
    with looking_at(rig, browser) as page:
        page.locator("#refusals a").click()
        expect(page.locator("article h2")).to_have_text([name])
        expect(page.locator("#refusals")).to_contain_text(f"container {name} needs 6 cpu")
        page.get_by_role("searchbox").fill(name)
        with page.expect_navigation():
            page.get_by_role("button").click()
        expect(page.get_by_role("searchbox")).to_have_value(name)
        expect(page.locator("img")).to_have_count(0)
