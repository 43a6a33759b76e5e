"""The demos' reports in a browser, against the tables that they were made from."""

import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from bids_app.simulation.brain import PLANTED

PARCELS = ".parcels table"


def read(demo, name):
    return pd.read_csv(demo.analysis / f"{name}.tsv", sep="\t")


def figure_texts(demo, name):
    svg = ElementTree.parse(demo.analysis / "figures" / f"{name}.svg")
    return [text.text for text in svg.findall(".//{*}text") if text.text]


def test_the_numbers_shown_are_those_of_the_tables(demo, open_page, cells):
    page, summary = open_page(demo.report), read(demo, "summary")
    for model, heading, column in [
        ("parcelwise", "Top 10%", "top10_accuracy"),
        ("parcelwise", "Optimistic", "top10_optimistic"),
        ("parcelwise", "CI low", "ci_low"),
        ("whole-brain", "Score", "mean_accuracy"),
        ("whole-brain", "CI high", "ci_high"),
    ]:
        shown = {
            (row["Train"], row["Test"]): row[heading] for row in cells(page, f"#scores-{model}")
        }
        values = summary[summary.model == model].set_index(["train", "test"])[column]
        assert shown == values.map("{:.1%}".format).to_dict()

    people = read(demo, "participants").query("status != 'excluded'")
    shown = {row["Sample"]: int(row["female"]) for row in cells(page, "#samples")}
    women = people[people.sex == "female"].groupby("sample").size().to_dict()
    assert shown.items() >= women.items()
    assert 0 < shown["compound"] < sum(women.values())

    shown = {row["Sample"]: row["Median |QC-FC|"] for row in cells(page, "#qcfc")}
    qcfc = read(demo, "quality").set_index("sample").median_abs_qcfc
    assert shown == qcfc.map("{:.3f}".format).to_dict()

    finding, pooled = page.inner_text(".finding"), read(demo, "generalization")
    for row in pooled.itertuples():
        assert (
            f"{row.score:.1%} (95% CI {100 * row.ci_low:.1f} to {100 * row.ci_high:.1f}" in finding
        )
    assert f"expect {100 * pooled.new_low.max():.0f} to {pooled.new_high.max():.0%}" in finding
    first_figure = page.get_by_alt_text("Scores on unseen people").bounding_box()
    assert first_figure["y"] + first_figure["height"] < 800
    rows = [text for text in figure_texts(demo, "new-site") if text.startswith("Simulated")]
    assert rows[0] == "SimulatedExternal (external)"
    assert "24 motion terms" in page.inner_text("#methods-text")
    assert "Simulated data" in page.inner_text("h1")


def test_the_parcel_table_sorts_switches_and_filters(demo, open_page, cells):
    page, accuracy = open_page(demo.report), read(demo, "accuracy").dropna(subset="parcel")
    for train in ("compound", accuracy.train[0]):
        page.select_option(".parcels .train", train)
        expected = accuracy[accuracy.train == train].pivot(
            index="parcel", columns="test", values="balanced_accuracy"
        )
        shown = pd.DataFrame(cells(page, PARCELS)).set_index("Parcel").iloc[:, 3:]
        shown.columns = (
            shown.columns.str.strip("\N{DAGGER}")
            .str.replace("cross-validation", "cv")
            .str.removesuffix(" (external)")
        )
        shown = shown.map(lambda text: float(text[:-1]) / 100).loc[expected.index, expected.columns]
        np.testing.assert_allclose(shown, expected, atol=0.00051)

    def click(heading):
        page.locator(PARCELS).get_by_role("button").filter(has_text=heading).first.click()
        return [row[heading] for row in cells(page, PARCELS)]

    descending = click("cross-validation")
    assert descending == sorted(descending, reverse=True) == click("cross-validation")[::-1]
    page.select_option(".parcels .train", "compound")
    kept = [row["cross-validation"] for row in cells(page, PARCELS)]
    assert kept == sorted(kept) != descending[::-1]
    page.locator(".parcels .table").evaluate("box => box.scrollTop = 300")
    assert click("Parcel") == sorted(expected.index, key=str.lower)
    assert page.locator(".parcels .table").evaluate("box => box.scrollTop") == 0
    assert click("No.") == [str(number) for number in range(len(expected), 0, -1)]

    parcels = read(demo, "parcels").set_index("index")
    for typed, found in [
        (f"  {PLANTED[0].upper()} ", [PLANTED[0]]),
        ("5", [parcels.parcel[5]]),
        ("nowhere", []),
    ]:
        page.fill(".parcels input", typed)
        assert [row["Parcel"] for row in cells(page, PARCELS)] == found
        assert page.get_by_text("No parcel matches").is_visible() == (not found)


def test_choosing_a_row_shows_the_parcel_on_its_side_of_the_brain(demo, open_page, cells):
    page, parcel = open_page(demo.report), read(demo, "parcels").set_index("parcel").loc[PLANTED[0]]
    marked = """canvas => {
      const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
      copy.drawImage(canvas, 0, 0);
      const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
      const across = [];
      for (let at = 0; at < data.length; at += 4)
        if (data[at] > 100 && data[at + 2] === 0)
          across.push((at / 4) % canvas.width / canvas.width);
      return across.sort()[across.length >> 1] ?? null;
    }"""
    assert page.locator(".parcels canvas").evaluate(marked) is None
    page.locator(PARCELS).get_by_role("row").filter(has_text=PLANTED[0]).first.click()
    assert page.locator(".parcels canvas").evaluate(marked) < 0.5
    shown = page.inner_text(".chosen").replace("\N{MINUS SIGN}", "-")
    point = re.search(r"at (.*) \(MNI\)", shown)[1].split(",\xa0")
    (row,) = (row for row in cells(page, PARCELS) if row["Parcel"] == PLANTED[0])
    assert row["x, y, z (mm)"].replace("\N{MINUS SIGN}", "-").split() == [
        *(f"{value}," for value in point[:2]),
        point[2],
    ]
    listed = read(demo, "accuracy").set_index("parcel").loc[PLANTED[0]].filter(like="parcel_")
    assert (listed == parcel[["index", "x", "y", "z"]].to_numpy(float)).all(axis=None)
    assert np.array(point, float) == pytest.approx(parcel[["x", "y", "z"]].to_numpy(float), abs=0.6)


def test_a_figure_downloads_from_a_page_that_was_sent_on_alone(demo, open_page):
    page = open_page(demo.report)
    with page.expect_download() as download:
        page.get_by_text("figures/new-site.svg").click()
    assert download.value.suggested_filename == "new-site.svg"
    assert download.value.path().read_text() == (demo.analysis / "figures/new-site.svg").read_text()


def test_nothing_scrolls_sideways_in_a_narrow_window(demo, open_page):
    page = open_page(demo.report, width=800)
    table = page.locator("#scores-parcelwise")
    table.evaluate("table => table.closest('details').open = true")
    box = table.bounding_box()
    assert box["x"] + box["width"] <= 800


def test_a_print_keeps_every_row_and_column(demo, open_page, assert_prints_whole):
    assert_prints_whole(open_page(demo.report))


@pytest.mark.parametrize(
    ("figure", "column", "pattern", "scale"),
    [
        ("top10", "top10_accuracy", r"(\d+\.\d)\W?", 100),
        ("top10-optimistic", "top10_optimistic", r"(\d+\.\d)\W?", 100),
        ("dice", "wmdice", r"wmDice (\d\.\d\d)\W?", 1),
    ],
)
def test_figures_print_the_summary_row_by_row(demo, figure, column, pattern, scale):
    texts = figure_texts(demo, f"parcelwise_{figure}")
    summary = read(demo, "summary").query("model == 'parcelwise'").dropna(subset=column)
    tests = sorted(set(summary.test), key=lambda test: (test != "cv", "External" not in test, test))
    table = summary.pivot(index="train", columns="test", values=column)
    expected = table.loc[summary.train.unique(), tests].stack().dropna()
    shown = [float(match[1]) for text in texts if (match := re.fullmatch(pattern, text))]
    assert shown == pytest.approx(list(scale * expected), abs=0.051 if scale > 1 else 0.0051)
    assert any("optimistic" in text.lower() for text in texts) == ("optimistic" in figure)


def test_the_effect_planted_on_the_left_shows_on_the_left(demo):
    assert all(name.startswith("LH") for name in PLANTED)
    svg = ElementTree.parse(demo.analysis / "figures/parcelwise_accuracy-maps.svg")
    left = right = 0
    for image in svg.findall(".//{*}image[@transform]")[:-1]:  # the last is the colour bar
        assert float(re.match(r"matrix\((\S+)", image.get("transform"))[1]) > 0  # not mirrored
        png = base64.b64decode(image.get("{http://www.w3.org/1999/xlink}href").partition(",")[2])
        _, green, blue = np.moveaxis(np.array(Image.open(io.BytesIO(png)), int), 2, 0)[:3]
        halves = np.array_split(green - blue > 25, 2, axis=1)  # the upper half of viridis
        left, right = left + halves[0].sum(), right + halves[1].sum()
    assert left > 1.5 * right
    x = {text.text: float(text.get("x", 0)) for text in svg.findall(".//{*}text")}
    assert x["L"] < x["R"]


def test_the_page_names_nobody_and_each_figure_is_a_file(demo):
    html = demo.report.read_text()
    assert not [person for person in read(demo, "participants").participant_id if person in html]
    linked = set(re.findall(r'href="figures/(.+?)"', html))
    assert linked == {path.name for path in (demo.analysis / "figures").iterdir()}
    assert len(linked) == html.count("<img ")


def test_gray_matter_stands_beside_head_size(gray_matter_demo, open_page):
    page = open_page(gray_matter_demo.report)
    held_out = read(gray_matter_demo, "summary").query("test == 'holdout'")
    assert all(
        f"{100 * score:.1f} (" in " ".join(figure_texts(gray_matter_demo, "new-site"))
        for score in held_out.score
    )
    assert "Head size differs between the classes" in page.inner_text("#confounds")
    assert "hold-out" in page.inner_text("#samples") and "holdout" in page.inner_text("#balance")
    assert "a random 32 (20%) were held out" in page.inner_text("#methods-text")
    assert page.get_by_alt_text("ROC curves").count() == 2
    assert page.get_by_alt_text("Activation pattern").count() == 2
    assert "Flint C" in page.inner_text("#methods")
    assert "Wiersch" not in page.inner_text("#methods")
