"""What a committee needs of the page: the verdict first, a failure that can be acted on, and no traps."""

import base64
import hashlib
import io
import re

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import boxwood as bw

GAIN = "capital_gain_in_the_last_year_of_work"
N = 120
ROWS = pd.DataFrame(
    {
        "pay": np.arange(N) % 20 * 5.0,
        GAIN: np.arange(N) % 3 * 50.0,
        "job": np.array(["clerk", "nurse", None, "cook"], object)[np.arange(N) // 30],
        "sex": np.arange(N) % 2,
    }
)
DATA = ROWS.assign(id=[f"A{row}" for row in range(N)], branch=[f"B{row % 60}" for row in range(N)])
CELLS = "(lines) => lines.map((line) => [...line.cells].map((cell) => cell.textContent.trim()))"


def fitted(declines):
    read = make_column_transformer(("passthrough", ["pay", GAIN]), (OneHotEncoder(), ["job"]))
    return make_pipeline(read, DecisionTreeClassifier(random_state=0)).fit(ROWS, declines.astype(int))


OLD = fitted(ROWS.pay < 30)
MODEL = fitted(((ROWS.pay < 50) & (ROWS[GAIN] < 75)) | (ROWS.pay == 80))
CHECKS = [
    {"name": "Stable", "kind": "robustness", "epsilon": {"pay": 5}, "at_least": 0.9},
    {"name": "Gains", "kind": "robustness", "epsilon": {GAIN: "5%"}, "free": {"job": None}, "at_least": 0.5},
    {"name": "Upwards", "kind": "monotonicity", "directions": {GAIN: "up"}},
    {"name": "Rich", "kind": "rule", "when": "pay >= 60", "then": "label == 'approved'"},
    {"name": "Sex", "kind": "invariance", "columns": ["sex"]},
    {"name": "Champion", "kind": "agreement", "old": OLD, "at_least": 0.99},
]
KEYS = {"data": DATA, "id": "id", "class_names": {0: "approved", 1: "declined"}}


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    bw.audit(model=fitted(ROWS.pay < 5), check=CHECKS[0] | {"at_least": 1}, out=folder / "march.json", **KEYS)
    checks = [CHECKS[0] | {"group_by": "branch"}, *CHECKS[1:]]
    bw.audit(model=MODEL, check=checks, out=folder / "r.html", baseline=folder / "march.json", **KEYS)
    return folder / "r.html"


def cells(page, selector):
    return page.locator(f"{selector} tbody tr").evaluate_all(CELLS)


def sheets(page):
    texts = (sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages)
    return [re.sub(r"\s", "", text).replace("\ufb02", "fl").replace("\ufb01", "fi") for text in texts]


def test_the_first_screen_and_the_first_sheet_are_the_whole_verdict(review, open_page):
    page = open_page(review, unfolded=False)
    last = page.locator("#outcomes li").last.bounding_box()
    assert last["y"] + last["height"] <= page.viewport_size["height"]
    assert page.locator("details[open]").count() == 0
    verdict = page.inner_text("header")
    assert "Whenever pay >= 60, the decision must be “approved”. It fails for 6 of the 48 rows" in verdict
    assert "does not read sex, but other columns can stand in for it" in verdict
    first, *others = sheets(page)
    assert all(check["name"] in first for check in CHECKS)
    assert ("Onecase" in first, "Decisionrule" in "".join(others)) == (False, True)


def test_a_failure_shows_a_case_that_the_model_confirms(review, open_page):
    page = open_page(review, unfolded=False)
    for check in (1, 3, 4):
        section = page.inner_text(f"#check-{check}")
        assert "Where it fails" in section and "The usual remedies" in section
        row = int(re.search(r"This is id A(\d+) \(row \1\)", section)[1])
        lines = {name: values for name, *values in cells(page, f"#check-{check} .case")}
        assert float(lines["pay"][0]) == ROWS.pay[row]
        typed = ROWS.iloc[[row] * len(lines["pay"])].assign(**{n: np.double(lines[n]) for n in ("pay", GAIN)})
        assert lines["Decision"] == [KEYS["class_names"][label] for label in MODEL.predict(typed)]
        assert lines["Probability of “declined”"] == [f"{p:.1%}" for p in MODEL.predict_proba(typed)[:, 1]]
    flips = sum(MODEL.predict(ROWS.assign(pay=ROWS.pay + by)) != MODEL.predict(ROWS) for by in (-5, 5)) > 0
    assert f"{flips.sum()} of the 120 rows can get another decision" in page.inner_text("#check-1")
    assert "Every failure has pay >= 77.5 and pay <= 82.5" in page.inner_text("#check-4")
    words = np.array(["approved", "declined"])
    swaps = pd.crosstab(words[OLD.predict(ROWS)], words[MODEL.predict(ROWS)]).stack().to_dict()
    assert {(old, new): int(count) for old, new, count, _ in cells(page, ".swaps")} == swaps


def test_the_words_do_not_mislead(review, open_page):
    page = open_page(review)
    gains = page.locator("#check-2")
    gains.get_by_label("id", exact=True).fill("A15")  # It has no gain, and 5% of that is none.
    assert "a percentage does not move the 0" in gains.locator('.rows [data-name="Distance"]').inner_text()
    assert "job: any category" in gains.inner_text()
    assert "A blank stays blank" not in gains.inner_text()
    assert "A blank stays blank" in page.inner_text("#check-1")
    assert re.search(r"These are 20 of the (\d+) rows that are this near", page.inner_text("#check-1"))
    assert page.locator("#check-1").get_by_label("branch").locator("option").count() == 61
    marks = [line[0] for line in cells(page, "#check-3 .groups")]
    assert "declined has failures" in marks
    assert "Decision" in page.inner_text("#words") and "Decision" in page.inner_text("#check-1 .rows thead")


def test_a_share_just_below_the_required_one_does_not_round_to_it():
    rows = pd.DataFrame({"pay": [0.0] * 2374 + [4.4] * 126})
    model = DecisionTreeClassifier().fit(pd.DataFrame({"pay": [4.0, 5.0]}), [0, 1])
    audit = bw.audit(model=model, data=rows, check={"kind": "robustness", "epsilon": 1, "at_least": 0.95})
    assert "2,374 of 2,500 rows (94.96%), which is 1 too few" in audit.summary()


def test_what_got_worse(review, open_page):
    page = open_page(review, unfolded=False)
    text, digest = page.inner_text("#worse"), hashlib.sha256(review.with_name("march.json").read_bytes())
    assert "march.json" in text and digest.hexdigest() in text
    assert ["Rich", "It is new, and fails."] in cells(page, "#worse")
    assert "“Stable” failed in the baseline too" in text
    count = int(re.search(r"(\d+) rows that were verified no longer are: .* more", text)[1])
    page.locator("#worse summary").click()
    assert len(re.findall(r"A\d+", page.inner_text("#worse details"))) == count


def test_nothing_is_hidden_or_broken_on_a_phone(review, open_page):
    page = open_page(review)
    page.set_viewport_size({"width": 390, "height": 700})
    clipped = """(all) => all.filter((e) => e.getBoundingClientRect().right > 390 || (
      getComputedStyle(e).overflow !== "visible"
      && e.scrollHeight + e.scrollWidth > e.clientHeight + e.clientWidth + 2
    )).map((e) => e.outerHTML.slice(0, 80))"""
    assert page.locator("td, .scroll, td div").evaluate_all(clipped) == []
    lines = """(cell) => { const text = new Range(); text.selectNodeContents(cell);
      return text.getClientRects().length }"""
    assert page.locator("#check-1 .case").get_by_text(GAIN).evaluate(lines) == 1
    page.locator("#check-1").get_by_role("button", name="Next").click()
    assert -1 <= page.locator("#check-1 .position").bounding_box()["y"] < 350


def test_the_keyboard_and_the_first_click_after_typing(review, open_page):
    page = open_page(review)
    table = page.locator("#check-1 .rows")
    table.get_by_role("button", name="Distance").focus()
    for order in ("ascending", "descending"):
        page.keyboard.press("Enter")
        assert table.locator(f"th[aria-sort={order}] button").inner_text() == "Distance"
    table.get_by_label("Details contain").press_sequentially("pay")
    table.get_by_role("button", name="Row").click()
    assert table.locator(".position").inner_text().endswith("in order of Row.")


def test_a_saved_filter_does_not_empty_a_rewritten_page(review, open_page, tmp_path):
    (path := tmp_path / "r.html").write_bytes(review.read_bytes())
    page = open_page(path)
    page.locator("#check-1").get_by_label("branch").select_option("B7")
    page.locator("#check-1").get_by_role("button", name="Distance").click()
    bw.audit(model=MODEL, data=ROWS, check=CHECKS[-1], out=path, overwrite=True)
    page.reload()
    assert page.locator(".position").text_content().startswith("Showing 1 to 25 of the 120 rows")


def test_print_repeats_a_header_and_a_picture_keeps_its_title(review, open_page):
    page = open_page(review, unfolded=False)
    page.locator("#check-1").get_by_text("Row by row").click()
    page.locator("#check-1").get_by_label("Rows to show").select_option("1000")
    assert sum("RowidbranchVerdictDecisionDistance" in sheet for sheet in sheets(page)) > 1
    outside = """() => [...document.querySelectorAll("text")].filter((text) => {
      const box = text.getBoundingClientRect(), all = document.querySelector("svg").getBoundingClientRect();
      return box.left < all.left - 1 || box.right > all.right + 1 }).map((text) => text.textContent)"""
    for source in page.locator("img").evaluate_all("(all) => all.map((image) => image.src)"):
        page.set_content(base64.b64decode(source.partition(",")[2]).decode())
        assert page.evaluate(outside) == []
