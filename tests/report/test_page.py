"""The page, as a colleague reads it in a browser."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from zoo import forest, numeric_data, people, xgb

import boxwood as bw
from boxwood.report import flips
from boxwood.texts import number

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">$\\frac{$ & {{7*7}} <!--"
ROWS = """(tables) => [...tables[0].tBodies].map((body) => ({
  ...Object.fromEntries([...body.rows[0].cells].map((td) => [td.dataset.name ?? "Verdict", td.textContent])),
    Details: body.rows[1]?.textContent ?? ""}))"""
CELLS = "(lines) => lines.map((line) => [...line.cells].map((cell) => cell.textContent.trim()))"


def rows_of(page, check=1):
    return page.locator(f"#check-{check} .rows table").evaluate_all(ROWS)


def all_rows(page, check=1):
    page.locator(f"#check-{check}").get_by_label("Rows to show").select_option("1000")
    return {int(row["Row"]): row for row in rows_of(page, check)}


def cells(page, selector):
    return page.locator(f"{selector} tbody tr").evaluate_all(CELLS)


def witness_of(page, check):
    return page.locator(f"#check-{check} .values").last.locator("tr").evaluate_all(CELLS)


def position(page):
    return page.locator(".position").first.text_content()


def typed(frame, row, changes):
    """The row with the values that the page shows typed into it."""
    values = frame.iloc[row].to_dict()
    for item in changes.split("; "):
        name, text = re.fullmatch(r"(\S+) (?:.* → |= )(.*)", item).groups()
        is_number = frame[name].dtype.kind in "if"
        values[name] = np.nan if text == "(blank)" else float(text) if is_number else text
    return pd.DataFrame([values]).astype({n: t for n, t in frame.dtypes.items() if t.kind not in "ib"})


def wide_table(n_rows=300):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(n_rows, 8)) * 10.0 ** np.arange(-3, 5), columns=list("abcdefgh"))
    return frame, np.where((frame / frame.std()).sum(axis=1) > 0, ">50K", "<=50K")


def network():
    return make_pipeline(StandardScaler(), MLPClassifier((8,), solver="lbfgs", random_state=0))


@pytest.mark.many_cases
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (forest, {"epsilon": 0.4}),
        (forest, {"epsilon": 0.5, "norm": 2}),
        (forest, {"epsilon": 0.2, "curve_rows": 10}),
        (network, {"epsilon": 0.1}),
        (network, {"epsilon": 0.2, "curve_rows": 10}),
    ],
)
def test_every_change_flips_the_model_as_it_is_shown(make, options, open_page, tmp_path):
    frame, labels = wide_table()
    model, frame, labels = make().fit(frame, labels), frame[:60], labels[:60]
    units, radius, norm = frame.std(), options["epsilon"], options.get("norm", np.inf)
    result = bw.write_report(
        model, frame, labels, scale=units, out=tmp_path / "r.html", **options
    ).verification
    page = open_page(tmp_path / "r.html")
    rows, shown = all_rows(page), {}
    for row, line in rows.items():
        if line["Details"].startswith("becomes"):
            shown[row] = [
                *re.fullmatch(r"becomes (\S+) with (.*)", line["Details"]).groups(),
                line["Distance"],
            ]
    assert sorted(shown) == np.flatnonzero((result.verdicts == "violated") & ~result.misclassified).tolist()
    for row, distance, allowed, outcome, changes in cells(page, ".fragile"):
        example = [outcome.split()[-1], changes, distance]
        assert shown.setdefault(int(row), example) == example
        assert rows[int(row)]["Distance"] == distance
        assert (allowed == "allowed") == (result.verdicts[int(row)] == "violated")
    assert len(shown) >= 10
    for row, (label, changes, distance) in shown.items():
        example = typed(frame, row, changes)
        assert model.predict(example)[0] == label != labels[row]
        size = np.linalg.norm((example.iloc[0] - frame.iloc[row]) / units, norm)
        assert size == pytest.approx(float(distance.removeprefix("at most ")), rel=0.006)
        assert (size <= radius * (1 + 1e-12)) == (result.verdicts[row] == "violated")
    digits = [
        len(text.strip("-0."))
        for _, changes, _ in shown.values()
        for text in re.findall("→ ([^;]*)", changes)
    ]
    assert np.median(digits) < 9
    assert not re.search(r"≈|∞| and \d+ more", page.inner_text("body"))


def test_categories_gaps_bounds_and_regressors_replay_too(open_page, tmp_path):
    frame, labels = people()
    frame = frame.astype({"job": "category"})
    model, rows = xgb(enable_categorical=True).fit(frame, labels), frame[:80]
    moves = {"free": ["job"], "may_blank": ["age"], "cost": {"job": 0.5, "age": 0.25}}
    bw.write_report(model, rows, epsilon={"pay": "30%"}, out=tmp_path / "choices.html", **moves)
    lower, upper = bw.boxes_around(rows, epsilon={"age": 9, "pay": "20%"}, model=model)
    bw.write_report(model, lower=lower, upper=upper, out=tmp_path / "bounds.html")
    for name in ("choices", "bounds"):
        lines = all_rows(open_page(tmp_path / f"{name}.html"))
        flipped = {row: line for row, line in lines.items() if line["Details"]}
        assert len(flipped) > 5
        for row, line in flipped.items():
            label, changes = re.fullmatch(r"becomes (\S+) with (.*)", line["Details"]).groups()
            assert str(model.predict(typed(rows, row, changes))[0]) == label != line["Decision"]

    frame, _ = wide_table(100)
    regressor = GradientBoostingRegressor(n_estimators=20, random_state=0).fit(frame, frame.h + 1e4 * frame.d)
    bw.write_report(regressor, frame, epsilon="10%", within=1000, out=tmp_path / "numbers.html")
    lines = all_rows(open_page(tmp_path / "numbers.html"))
    moved = [
        regressor.predict(typed(frame, row, line["Details"].partition(" with ")[2]))
        - regressor.predict(frame)[row]
        for row, line in lines.items()
        if line["Details"]
    ]
    assert len(moved) > 5
    assert np.abs(moved).min() > 1000


def test_witnesses_break_their_property_as_they_are_shown(open_page, tmp_path):
    frame, labels = wide_table()
    model, old = forest().fit(frame, labels), forest().fit(frame[::2], labels[::2])
    checks = [
        {"kind": "monotonicity", "directions": {"c": "up"}},
        {"kind": "invariance", "columns": ["h"], "domain": None},
        {"kind": "agreement", "old": old},
    ]
    bw.audit(model=model, data=frame[:50], check=checks, out=tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    along, pair, one = (
        pd.DataFrame({name: map(float, values) for name, *values in witness_of(page, number)})
        for number in (1, 2, 3)
    )
    assert along.nunique().tolist() == [1, 1, 2, 1, 1, 1, 1, 1]
    assert along.c[0] < along.c[1]
    fall = -np.diff(model.predict_proba(along)[:, 1])[0]
    assert f"falls by {fall:.3g}," in page.inner_text("#check-1")
    assert pair.nunique().tolist() == [1] * 7 + [2]
    assert len(set(model.predict(pair))) == 2
    assert model.predict(one) != old.predict(one)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    lines = {row: line["Details"] for row, line in all_rows(page).items() if line["Details"]}
    assert len(lines) > 5
    for row, details in lines.items():
        example = typed(frame, row, details.partition(" with ")[2])
        rise = model.predict_proba(example)[0, 1] - model.predict_proba(frame)[row, 1]
        assert rise * (example.c[0] - frame.c[row]) < 0


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    frame, labels = wide_table(1200)
    model, labels = forest().fit(frame[200:], labels[200:]), labels[:200]
    path, rows = (
        tmp_path_factory.mktemp("loans") / "r.html",
        frame[:200].assign(id=np.arange(200) + 10, team=1),
    )
    keys = {"epsilon": {"h": 10000, "g": 500}, "id": "id", "show": ["team"]}
    return path, bw.write_report(model, rows, labels, out=path, **keys).verification


def test_ids_and_filters(loans, open_page):
    path, result = loans
    page = open_page(path)
    assert "may move by up to 10,000" in page.inner_text("body")
    assert all(int(name) == int(row) + 10 for row, name, *_ in cells(page, ".fragile"))
    page.get_by_label("id", exact=True).fill("50")
    assert [(line["Row"], line["id"]) for line in rows_of(page)] == [("40", "50")]
    page.get_by_label("id", exact=True).fill("")
    counts = result.summary()
    for word, count in (
        ("", counts.violated),
        (": flipped", counts.flipped),
        (": misclassified", counts.misclassified),
    ):
        page.get_by_label("Verdict").select_option(f"violated{word}")
        assert len(all_rows(page)) == count > 0


def test_back_restores_the_table_with_its_filters(loans, open_page, tmp_path):
    page = open_page(loans[0])
    page.get_by_label("Verdict").select_option("verified")
    page.get_by_role("button", name="Distance").click()
    page.get_by_role("button", name="Next").click()
    page.get_by_role("link", name="the record").click()
    before = position(page), rows_of(page)
    (tmp_path / "other.html").write_text("<p>Elsewhere")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    assert page.get_by_label("Verdict").input_value() == "verified"
    assert (position(page), rows_of(page)) == before
    assert before[0].startswith("Showing 26 to ")
    assert {line["Verdict"] for line in before[1]} == {"verified"}


def test_print_has_all_of_each_row_and_says_which_rows(loans, open_page):
    page = open_page(loans[0])
    page.get_by_label("Verdict").select_option("violated")
    text = " ".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages)
    text = re.sub(r"\s", "", text).replace("\ufb02", "fl").replace("\ufb01", "fi")
    assert f"Showing1to25ofthe{loans[1].summary().violated}rowswhereVerdictis“violated”,outof200" in text
    assert all(line["Details"].replace(" ", "") in text for line in rows_of(page))
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 900})
    assert page.evaluate("document.documentElement.scrollWidth") <= 680


def test_a_phone_shows_the_id_beside_the_details(loans, open_page):
    page = open_page(loans[0])
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for selector in ('.rows td[data-name="id"]', ".rows .details"):
        place = page.locator(selector).first.bounding_box()
        assert 0 <= place["x"] < place["x"] + place["width"] <= 360


def test_a_page_with_no_violation(open_page, tmp_path):
    frame, labels = wide_table()
    model = forest().fit(frame, labels)
    assert bw.write_report(model, frame[:30], epsilon=1e-9, out=tmp_path / "r.html").passed
    page = open_page(tmp_path / "r.html")
    assert page.inner_text("#outcomes").startswith("PASS")
    assert "None of these flips is within the allowed change" in page.inner_text("body")
    assert {line[2] for line in cells(page, ".fragile")} == {"not allowed"}
    assert page.locator("img").count() == 1  # no chart of the columns that flips use
    assert not any(line["Details"] for line in all_rows(page).values())


def test_without_time_for_distances_the_page_keeps_to_the_verdicts(open_page, tmp_path, monkeypatch):
    drawn, draw = [], bw.plot.accuracy_curve
    monkeypatch.setattr(
        bw.plot, "accuracy_curve", lambda *a, **k: drawn.append(a[0]) or drawn.append(k) or draw(*a, **k)
    )
    monkeypatch.setattr(flips, "_SECONDS_FOR_ALL", 0)
    frame, labels = wide_table()
    model = forest().fit(frame, labels)
    result = bw.write_report(
        model, frame[:100], epsilon=0.1, scale="std", out=tmp_path / "r.html"
    ).verification
    page = open_page(tmp_path / "r.html")
    assert len(cells(page, ".fragile")) == min(20, result.summary().flipped) > 0
    assert drawn[0].accuracy_at(0.1) == result.adversarial_accuracy
    assert 0.1 < drawn[1]["up_to"] <= 0.4
    kinds = {(line["Verdict"], line["Distance"].rpartition(" ")[0]) for line in all_rows(page).values()}
    assert kinds == {("verified", "over"), ("violated", "at most")}


@pytest.mark.parametrize("norm", [np.inf, 0, 1, 2])
def test_an_examples_distance_is_the_searchs_own(norm):
    frame, labels = people()
    frame = pd.get_dummies(frame, columns=["job"], dtype=float)
    jobs, model = [name for name in frame if name.startswith("job")], xgb().fit(frame, labels)
    frame = frame[frame[jobs].sum(axis=1) == 1][:40]
    moves = {"one_hot": [jobs], "may_blank": ["age"], "cost": {jobs[0]: 0.3, "age": 0.2}}
    found = bw.minimal_adversarial(model, frame, norm=norm, scale={"age": 9, "pay": "50%"}, **moves)
    unit = bw.verify(model, frame, epsilon={"age": 9, "pay": "50%"}, **moves).question
    rows = np.flatnonzero(np.isfinite(found.upper))
    ours = unit.region.distances(unit.region.metric(norm), rows, found.records_of(rows).example)
    assert len(rows) > 20
    assert ours == pytest.approx(found.upper[rows])


def test_numbers_for_people():
    shown = [number(value) for value in (10000, 1978.5, 99.96, 0.5, -0.012345, 0, 1e-9, 1e20)]
    assert shown == ["10,000", "1,978", "100", "0.5", "-0.0123", "0", "1e-09", "1e+20"]


def test_markup_in_names_labels_and_cells_stays_text(open_page, tmp_path):
    frame, labels = people(gaps=False)
    frame, labels = (
        frame.drop(columns="job").rename(columns={"age": MARKUP}),
        np.array(["no", MARKUP])[labels],
    )
    checks = [
        {"name": MARKUP, "kind": "robustness", "epsilon": {MARKUP: 5}},
        {"kind": "monotonicity", "directions": {MARKUP: "down"}},
    ]
    audit = bw.audit(
        model=forest().fit(frame, labels),
        data=frame.assign(**{f"id {MARKUP}": MARKUP})[:40],
        label=labels[:40],
        group_by=f"id {MARKUP}",
        title=MARKUP,
        check=checks,
        out=tmp_path / "r.html",
    )
    page = open_page(tmp_path / "r.html")
    assert (page.title(), page.locator("script").count()) == (MARKUP, 3)
    assert (
        page.locator("img").evaluate_all("(all) => all.map((image) => image.naturalWidth > 0)") == [True] * 3
    )
    assert all_rows(page)[0][f"id {MARKUP}"] == MARKUP
    assert any(MARKUP in line[-1] for line in cells(page, ".fragile"))
    assert [line[:2] for line in cells(page, "#check-1 .groups")] == [
        [f"{MARKUP} below the required share", "40"],
        *([f"{c} below the required share", str(np.sum(labels[:40] == c))] for c in (MARKUP, "no")),
    ]
    assert audit.verification.model.digest() in page.inner_text("footer")


def test_100000_rows_sort_filter_and_page(open_page, tmp_path):
    X, y = numeric_data(0, 3)
    model, rows = forest().fit(X, y), np.random.default_rng(0).uniform(-2, 2, (100_000, 3))
    audit = bw.write_report(
        model, rows, epsilon=0.1, training=(X, y), curve_rows=100, out=tmp_path / "r.html"
    )
    page, violated = open_page(tmp_path / "r.html"), audit.verification.verdicts == "violated"
    assert position(page).startswith("Showing 1 to 25 of the 100,000 rows")
    assert page.locator("*").count() < 1000
    assert "the distance was not measured exactly" in page.inner_text("body")
    page.get_by_label("Verdict").select_option("violated")
    page.get_by_role("button", name="Trust").click()
    trust = [float(line["Trust"]) for line in rows_of(page)]
    assert trust == sorted(trust)
    assert all(line["Distance"] for line in rows_of(page))
    page.get_by_role("button", name="Next").click()
    assert position(page).startswith(f"Showing 26 to 50 of the {violated.sum():,} rows")
    page.get_by_label("Details contain").fill("no such words")
    assert position(page).startswith("There is no row where")
    # The fragile rows are the nearest of all rows, though only a sample was measured for the curve.
    nearest = sorted(int(line[0]) for line in cells(page, ".fragile"))
    farthest = bw.minimal_adversarial(model, rows[nearest]).upper.max()
    assert np.flatnonzero(bw.verify(model, rows, epsilon=farthest).verdicts == "violated").tolist() == nearest
