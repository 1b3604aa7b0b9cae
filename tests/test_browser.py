"""The report and the real MLflow UI, in headless Chromium."""

import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from support import COMMAND, spec, sweep
from tracking.mirrors import free_port

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")

# No name resolves, so neither a page nor the browser itself can reach another host.
OFFLINE = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PATIENCE = 90_000  # milliseconds


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    home = tmp_path_factory.mktemp("tracked")
    grid = {"n": [5, 10, 15, 20, 30, 40, 80], "d": 20, "seeds": 12}
    uri = f"sqlite:///{home}/mlflow.db"
    return sweep(spec(grid=grid), out=home / "out", no_tracking=False, tracking_uri=uri), uri


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = browser.new_page(viewport={"width": 1500, "height": 1100})
        page.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        yield page
        browser.close()


def test_the_report_opens_offline_with_its_findings_first(tracked, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    address = (tracked[0].folder / "report.html").as_uri()
    page.goto(address)
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert page.locator("h2").first.inner_text() == "Findings"
    expect(page.locator(".findings")).to_contain_text("n = 20")
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 3
    assert min(widths) > 500
    assert page.evaluate("document.body.scrollWidth <= window.innerWidth")


def test_the_mlflow_ui_draws_a_curve_and_shows_the_report(tracked, page):
    command = [*COMMAND, "ui", "--tracking-uri", tracked[1], "--port", str(free_port())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            curves, parent = (re.search(r"http\S+", ui.stdout.readline())[0] for _ in range(2))
            page.goto(curves)
            expect(page.get_by_text("ols", exact=True).first).to_be_visible()
            expect(page.locator(".js-plotly-plot .scatterlayer .js-line").first).to_be_attached()

            page.goto(parent)
            page.get_by_role("tab", name="Artifacts").click()
            expect(page.get_by_text("findings.json").first).to_be_visible()
            page.get_by_text("report.html").first.click()
            expect(page.frame_locator("iframe").first.locator("h1")).to_have_text("small")
        finally:
            ui.terminate()
