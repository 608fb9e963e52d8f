"""The report in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from analysis.compare_curves import compare_curves

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
OVERFLOWING = """[document.documentElement, ...document.querySelectorAll('.rows')]
    .filter(box => box.scrollWidth > box.clientWidth).map(box => box.firstChild.id)"""


@pytest.fixture
def visit():
    """Open a report with every table unfolded, and fail on any message, request or overflow."""
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("needs Chromium: make system-packages")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, events = browser.new_page(viewport={"width": 1280, "height": 720}), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: events.append(what))
        page.on("request", lambda request: events.append(request.url))

        def visit(path):
            page.goto(path.as_uri())
            page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
            assert page.evaluate(OVERFLOWING) == []
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert events == [path.as_uri()]
            return page

        yield visit


def test_the_page_stands_alone_and_leads_with_the_answer(study, visit, tmp_path):
    page = visit(shutil.copy(study.report.path, tmp_path / "alone.html"))
    assert page.locator("img").count() == len(study.report.figures) > 10
    assert page.locator("#answer > p").inner_text() == study.report.answer
    assert page.locator("#answer").bounding_box()["y"] < 200
    page.get_by_role("link", name="Methods").click()
    banner = page.get_by_text("SIMULATED PARTICIPANTS:")
    assert 0 <= banner.bounding_box()["y"] < 10 < page.evaluate("scrollY")


def test_users_text_stays_text(trials, visit, tmp_path):
    name, who = "<b>$\\frac{$ {{7*7}}", '=1+1 <img src="x.png" onerror="alert(1)">' + "W" * 150
    people = trials.query("grammar == 'A'").replace(
        {"grammar": {"A": name}, "participant": {"sim001": who}}
    )
    people.to_csv(tmp_path / "all.csv", index=False)
    report = compare_curves(tmp_path / "report", sessions=tmp_path / "all.csv")
    page = visit(report.path)
    assert page.locator("#table-participants td").all_inner_texts()[:2] == [who, name]
    assert name in page.locator("#answer").inner_text()
    assert "\n\"'=1+1 <img" in (tmp_path / "report" / "participants.csv").read_text()
