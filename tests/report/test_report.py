"""The page is opened in headless Chromium, if there is one on the PATH."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from zoo import forest, numeric_data, people, xgb

import boxwood as bw

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync --dump-dom"
MARKUP = "</script><img src=x onerror=\"document.title='ran'\">$\\frac{$ & {{7*7}} <!--"
HELPERS = """
const all = (selector) => [...document.querySelectorAll(selector)];
const cells = (id) => all(`#${id} tbody tr`).map((line) => [...line.cells].map((cell) => cell.textContent));
const press = (text) => all("button").find((button) => button.textContent === text).click();
const position = () => document.getElementById("position").textContent;
function choose(index, text) { const s = all("select")[index]; s.value = text; s.onchange(); }
function search(text) { const s = document.getElementById("search"); s.value = text; s.oninput(); }
"""


def in_browser(page, script):
    """What the script returns once the page has loaded."""
    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    result = f"JSON.stringify((() => {{ {script} }})())"
    probe = f"<script>{HELPERS} onload = () => {{ document.body.textContent = {result}; }}</script>"
    copy = page.with_name("probed.html")
    copy.write_text(page.read_text(encoding="utf-8") + probe, encoding="utf-8")
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        CHROMIUM,
        *FLAGS.split(),
        *as_root,
        f"--user-data-dir={page.parent / 'profile'}",
        copy.as_uri(),
    ]
    document = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", document, re.S)[1]))


def test_markup_in_names_labels_and_cells_stays_text(tmp_path):
    frame, labels = people(gaps=False)
    frame, labels = (
        frame.drop(columns="job").rename(columns={"age": MARKUP}),
        np.array(["no", MARKUP])[labels],
    )
    model = forest().fit(frame, labels)
    audit = bw.write_report(
        model,
        frame.assign(**{f"id {MARKUP}": MARKUP})[:40],
        labels[:40],
        epsilon=1,
        title=MARKUP,
        out=tmp_path / "r.html",
    )
    seen = in_browser(
        tmp_path / "r.html",
        """return {title: document.title, drawn: all("img").map((image) => image.naturalWidth > 0),
        scripts: all("script").length, rows: cells("rows"), fragile: cells("fragile"),
        classes: cells("classes"), text: document.querySelector("footer").textContent}""",
    )
    assert (seen["title"], seen["drawn"], seen["scripts"]) == (MARKUP, [True, True], 3)
    assert seen["rows"][0][:4] == ["0", MARKUP, audit.verification.verdicts[0], labels[0]]
    assert any(MARKUP in line[3] for line in seen["fragile"])
    assert [line[:2] for line in seen["classes"]] == [
        [c, str(np.sum(labels[:40] == c))] for c in (MARKUP, "no")
    ]
    assert audit.verification.model.digest() in seen["text"]


def test_100000_rows_sort_filter_and_page(tmp_path):
    X, y = numeric_data(0, 3)
    model, rows = forest().fit(X, y), np.random.default_rng(0).uniform(-2, 2, (100_000, 3))
    audit = bw.write_report(
        model, rows, epsilon=0.1, training=(X, y), curve_rows=100, out=tmp_path / "r.html"
    )
    seen = in_browser(
        tmp_path / "r.html",
        """const seen = {first: position(), elements: all("*").length, fragile: cells("fragile")};
        choose(0, "violated"); press("Trust"); seen.sorted = cells("rows");
        press("Next"); seen.next = position();
        choose(0, "all"); press("Row"); press("Row"); seen.last = cells("rows")[0][0];
        search("no such words"); seen.none = position(); return seen""",
    )
    violated = audit.verification.verdicts == "violated"
    assert (seen["first"], seen["next"]) == ("1 to 25 of 100,000", f"26 to 50 of {violated.sum():,}")
    assert (seen["last"], seen["none"]) == ("99999", "No row matches.")
    assert seen["elements"] < 1000
    assert [float(line[3]) for line in seen["sorted"]] == pytest.approx(
        np.sort(audit.trust[violated])[:25], rel=1e-2
    )
    # The fragile rows are the nearest of all rows, though only a sample was measured for the curve.
    nearest = [int(line[0]) for line in seen["fragile"]]
    farthest = bw.minimal_adversarial(model, rows[nearest]).upper.max()
    assert np.flatnonzero(bw.verify(model, rows, epsilon=farthest).verdicts == "violated").tolist() == sorted(
        nearest
    )


def test_the_command_writes_one_file_and_keeps_an_earlier_one(boxwood, tmp_path):
    frame, labels = people()
    frame = frame.astype({"job": "category"})
    xgb(enable_categorical=True).fit(frame, labels).save_model("model.json")
    frame.assign(outcome=labels).to_csv("rows.csv", index=False)
    words = "report model.json rows.csv --label outcome --epsilon age=2 --epsilon pay=inf"
    words += " --only-up pay --free job"
    assert boxwood(*words.split(), "--training", "rows.csv").returncode == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in (
        "may move by up to 2",
        "may rise by any amount",
        "may become any of: ",
        "zone, owner",
        '"Trust"',
    ):
        assert text in page
    assert not re.search(r"""(src|href)=["'](?!data:)""", page)
    assert "--overwrite" in boxwood(*words.split()).stderr
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page


def test_a_model_that_cannot_flip_and_a_table_without_rows(tmp_path):
    model = forest().fit(np.eye(3), [1, 1, 1])
    bw.write_report(model, np.eye(3), epsilon=1, out=tmp_path / "r.html")
    assert "No change was found" in (tmp_path / "r.html").read_text(encoding="utf-8")
    with pytest.raises(bw.InputError, match="no rows"):
        bw.write_report(model, np.eye(3)[:0], epsilon=1, out=tmp_path / "none.html")
