"""The reports in a real browser."""

import os
import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from analysis.compare_curves import compare_curves
from analysis.compare_instructed import compare_instructed
from tests.analysis.test_instructed_report import RECORDED, scores, store

pytestmark = pytest.mark.system
CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
OVERFLOWING = """[document.documentElement, ...document.querySelectorAll('.rows')]
    .filter(box => box.scrollWidth > box.clientWidth).map(box => box.firstChild.id)"""
PROSE = """() => {
    const copy = document.querySelector('main').cloneNode(true);
    copy.querySelectorAll('.hint, code, tbody').forEach(node => node.remove());
    return copy.textContent;
}"""
OUR_WORDS = r"\b[Cc]ells?\b|--\w+|\w+_\w+|\w+\.py|\de[+-]\d|\bBF = (?<!inclusion BF = )"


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
    assert not re.findall(OUR_WORDS, page.evaluate(PROSE))
    page.get_by_role("heading", name="Methods").scroll_into_view_if_needed()
    banner = page.get_by_text("SIMULATED PARTICIPANTS:")
    assert 0 <= banner.bounding_box()["y"] < 10 < page.evaluate("scrollY")


@pytest.mark.system
def test_two_screens_hold_the_answer_and_the_warnings_and_print_holds_all(trials, visit, tmp_path):
    people = trials.assign(group=trials["participant"].str[-1].astype(int) % 3, correct=None)
    people.loc[::20, "response"] = None
    people.query("participant != 'sim001' or trial < 100").to_csv(tmp_path / "all.csv", index=False)
    page = visit(compare_curves(tmp_path / "report", sessions=tmp_path / "all.csv").path)
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = false)")
    box = page.locator("#answer").bounding_box()
    assert box["y"] + box["height"] < 2 * 720
    assert page.locator("#answer img").is_visible()
    assert "sim001 (99)" in page.locator("#warnings").inner_text()
    # What is folded takes no room on the screen, and all of its room on paper.
    closed = page.evaluate("document.body.scrollHeight")
    page.emulate_media(media="print")
    printed = page.evaluate("document.body.scrollHeight")
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert page.evaluate("document.body.scrollHeight") == pytest.approx(printed, rel=0.01)
    assert printed > 5 * closed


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


def test_the_recorded_instructed_study_gives_a_whole_report(visit, tmp_path):
    report = compare_instructed(RECORDED, tmp_path / "report", lead="quick")
    page = visit(shutil.copy(report.path, tmp_path / "alone.html"))
    assert page.locator("img").count() == len(report.figures) > 10
    assert page.locator("#answer > p").inner_text() == report.answer
    # A note on an unfinished run has to name its folder.
    prose = page.evaluate(PROSE).replace("The run paper/sbert_holdout-0_seed-0 is", "", 1)
    assert not re.findall(OUR_WORDS, prose)
    # SciPy gives 1.9722 degrees of freedom for sbert against structure, over brisk's two seeds.
    assert "\t−63.77\t1.97\t" in page.locator("table", has_text="−63.77").inner_text()
    rows = pd.concat(map(pd.read_csv, RECORDED.glob("sbert_holdout-?_*/performance.csv")))
    accuracy, strict = rows.query("condition == 'zero_shot'")[
        ["accuracy", "strict_accuracy"]
    ].mean()
    headline = f"{accuracy:.1%} (strict {strict:.1%})"
    assert headline in report.answer
    assert headline in " ".join((RECORDED.parents[2] / "README.md").read_text("utf-8").split())


def test_a_models_name_stays_text(visit, tmp_path):
    name = '=1+1 $\\frac{$ <img src="x.png" onerror="alert(1)">' + "W" * 150
    report = compare_instructed(store(tmp_path, scores(name, 0.9)), tmp_path / "report")
    assert name in visit(report.path).locator("#answer").inner_text()
    assert "\"'=1+1 " in (tmp_path / "report" / "zero_shot.csv").read_text()
