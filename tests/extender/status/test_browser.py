"""The zone map in Chromium. With UPDATE_SCREENSHOT=1, docs/images/zone-map.png is written anew."""

import os
import re
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from tests.extender.status.scene import GPU, busy_cluster, cordoned, unreachable
from tests.lab import container, make_node, make_nrt, make_pod, wait_for
from tests.rig import Rig, cpus, machine

SCREENSHOT = Path(__file__).parents[3] / "docs/images/zone-map.png"
NIC = "intel.com/intel_sriov_netdevice"
LOOPBACK_ONLY = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="module")
def browser(binary):
    program = binary("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=LOOPBACK_ONLY)


@contextmanager
def visiting(url, browser):
    """Fails on any complaint of the browser's, and on any request but for the page."""
    complaints, requests = [], []
    with browser.new_page(viewport={"width": 1400, "height": 800}) as page:
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: requests.append(request.url.partition("?")[0]))
        page.goto(url)
        yield page
    assert [each for each in complaints if "status of 400" not in each] == []
    assert set(requests) == {url}


@contextmanager
def looking_at(rig, browser):
    server = make_server("127.0.0.1", 0, rig.http.application, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        with visiting(f"http://127.0.0.1:{server.port}/", browser) as page:
            yield page
    finally:
        server.shutdown()
        server.server_close()


def search(page):
    with page.expect_navigation():
        page.get_by_role("button", name="Search").click()


def assert_readable_on_a_phone(page):
    desktop = page.viewport_size
    page.set_viewport_size({"width": 360, "height": 740})
    cut = "all => all.filter(e => e.clientWidth && e.scrollWidth > e.clientWidth + 1)"
    assert page.locator("html, main :not(input)").evaluate_all(f"{cut}.map(e => e.outerHTML)") == []
    page.set_viewport_size(desktop)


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
        short = f"3 {GPU} in one zone; node-0 has 2, node-1 has 2; besides, node-0 lacks 2 CPUs"
        expect(page.locator("#waiting-pods tbody tr").first).to_contain_text(short)
        figures = "container app needs 16 CPUs in one zone; node-0 has 12, node-1 has"
        expect(page.locator("#refusals tbody tr").first).to_contain_text(f"{figures} 14")
        expect(page.locator("#compared td")).to_contain_text(
            ["23 s ago", "ran/du-canary", "canary-1", f"{figures} 11", "TopologyAffinityError"]
        )
        if os.environ.get("UPDATE_SCREENSHOT"):
            page.screenshot(path=SCREENSHOT, full_page=True)

        assert_readable_on_a_phone(page)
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
        expect(page.locator("#refusals")).to_contain_text(f"container {name} needs 6 CPUs")
        page.get_by_role("searchbox").fill(name)
        search(page)
        expect(page.get_by_role("searchbox")).to_have_value(name)
        expect(page.locator("img")).to_have_count(0)


def three_hundred_nodes():
    """Only gpu-117 has 8 CPUs and 2 GPUs in one zone, and gpu-20 comes nearest of the others."""
    rest = {"memory": "64Gi", "hugepages-2Mi": "2Gi", "hugepages-1Gi": "8Gi", NIC: 8}
    special = {"gpu-117": ((9, 2), (0, 0)), "gpu-20": ((7, 4), (16, 1))}
    for pool in ("gpu", "cpu"):
        for name in (f"{pool}-{number}" for number in range(1, 151)):
            free = special.get(name, ((4, 4), (16, 1)))
            zones = [{"cpu": (cores, 16), GPU: (gpus, 4), **rest} for cores, gpus in free]
            zones = zones if pool == "gpu" else [{"cpu": 16, "memory": "64Gi"}] * 2
            node = make_node(name, zones, labels={"pool": pool})
            yield {"cpu-2": cordoned, "cpu-10": unreachable}.get(name, dict)(node)
            yield make_nrt(name, [] if name == "cpu-3" else zones)


def test_an_operators_day_on_a_live_cluster(browser, control, start_numafit, tmp_path):
    control.create(*three_hundred_nodes())
    config = tmp_path / "numafit.yaml"
    config.write_text("nodePools: [{name: gpu, selector: {pool: gpu}}, {name: cpu}]")
    numafit = start_numafit("serve", "--kubeconfig", control.kubeconfig, "--config", config)
    control.start_scheduler(numafit.url)
    trainer = {"cpu": 8, "memory": "1Gi", GPU: 2}

    def until_shown(query, text):
        wait_for(lambda: text in numafit.get(f"/?{query}").text, text)

    with visiting(f"{numafit.url}/", browser) as page:
        titles, chips = page.locator("article h2"), page.get_by_label("Node states").locator("a")
        expect(titles).to_have_text([f"cpu-{number}" for number in range(1, 25)])
        expect(page.get_by_role("alert")).to_have_count(0)
        expect(page.locator("#stranded")).to_contain_text(f"Stranded {GPU}")
        expect(page.locator("#stranded")).to_contain_text(f"Stranded {NIC}")
        for resource, amount in (("cpu", "8"), (GPU, "2")):
            page.get_by_role("textbox", name=resource, exact=True).fill(amount)
        search(page)
        expect(titles).to_have_text(["gpu-117"])
        expect(page.locator("article h3")).to_have_text(["node-0 has the room", "node-1"])
        labels = page.get_by_label("node-0").locator(".bar > :first-child")
        expect(labels).to_have_text(["cpu", "memory", NIC, GPU, "hugepages-1Gi", "hugepages-2Mi"])
        assert_readable_on_a_phone(page)

        assert control.wait_bound(control.create(make_pod("trainer-0", trainer))) == "gpu-117"
        control.wait_unscheduled(control.create(make_pod("trainer-1", trainer)))
        control.create(
            *(cpus(f"wide-{n}", 17, uid="", nodeSelector={"pool": "gpu"}) for n in range(61))
        )
        control.apply(make_nrt("cpu-4", [{"cpu": "lots"}]))
        until_shown("view=waiting", "<span>62</span>")
        until_shown("", "unreadable NRT")
        page.get_by_role("link", name="All nodes").click()
        expect(page.get_by_label("pool cpu")).to_contain_text("292 of 292 zones wholly free")
        assert_readable_on_a_phone(page)
        page.locator("#waiting a").click()
        rows = page.locator("#waiting-pods tbody tr")
        expect(rows).to_have_count(62)
        expect(rows.first).to_contain_text(f"node-0 lacks 1 CPU, node-1 lacks 1 {GPU}")
        assert_readable_on_a_phone(page)
        rows.first.get_by_role("link", name="gpu-20").click()
        page.get_by_role("link", name="The nearest miss of 1 waiting pod").click()
        expect(rows).to_have_text([re.compile("default/trainer-1")])

        page.goto(f"{numafit.url}/?page=abc")
        expect(page.get_by_role("alert")).to_contain_text("page must be a whole number")
        page.get_by_role("link", name="Back to the zone map").click()
        page.get_by_role("searchbox").fill("trainer-0")
        search(page)
        expect(titles).to_have_text(["gpu-117"])
        expect(page.get_by_label("node-0")).to_contain_text("default/trainer-0 cpu 8, memory 1Gi")
        page.get_by_role("searchbox").fill("cpu-1")
        search(page)
        expect(chips).to_have_text(["all 62", "current 61", "not ready 1"])
        chips.last.click()
        expect(titles).to_have_text(["cpu-10"])
