"""Reports of studies unlike the demo, on small simulated connectomes."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import squareform

from benchmarks.situations import World
from bids_app import run_study
from bids_app.cli.main import run
from bids_app.formats.derivatives import RELMAT, RunFiles, write_relmat
from bids_app.reports.group.metric import Metric
from bids_app.simulation.connectomes import simulate_connectomes
from bids_app.simulation.people import Site, simulate_people, start_dataset

SITES = [
    "</script><img src=x onerror=alert(1)>",
    r"$\frac{$ & {{ 7 * 7 }}",
    "A site with a very long name indeed, as some have, 北京 wave 2",
]
PARCELS = ["<script>alert(2)</script>", "$x^$", "a&amp;b", *(f"LH_Vis_{n}" for n in range(5))]
CLASSES = {"female": "_<b>ill</b>", "male": "$well$"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile") / "study"
    people = simulate_people([Site(name, 20) for name in SITES])
    start_dataset(folder, people.assign(diagnosis=people.sex.map(CLASSES)), "connectomes")
    triangles = simulate_connectomes(people, len(PARCELS))
    triangles[1] = triangles[0]  # the same scan under two ids
    for person, triangle in zip(people.participant_id, triangles, strict=True):
        files = RunFiles(folder, f"{person}_task-rest", "MNI152NLin6Asym", "Own")
        write_relmat(files.table(RELMAT), PARCELS, squareform(triangle) + np.eye(len(PARCELS)))
    return folder


def analyse(study, output, *options):
    quick = ("--folds", "2", "--repeats", "1", "--inner-folds", "2", "--nprocs", "1")
    run([str(item) for item in (study, output, "group", *quick, *options)])
    return output / "group/main/report.html"


@pytest.fixture(scope="module")
def one_sample(study, tmp_path_factory):
    return analyse(
        study,
        tmp_path_factory.mktemp("one"),
        "--parcels",
        "Vis",
        "--match",
        "none",
        "--save-training-data",
    )


def test_users_text_stays_text_without_an_atlas_image(study, tmp_path, open_page, cells):
    options = ("--sample-column", "site", "--target", "diagnosis", "--leave-one-sample-out")
    report = analyse(study, tmp_path, *options)
    page = open_page(report)
    samples = cells(page, "#samples")
    assert {row["Sample"] for row in samples} == {*SITES, "compound", "all"}
    assert set(CLASSES.values()) < set(samples[0])
    parcels = cells(page, ".parcels table")
    assert [row["Parcel"] for row in parcels] == PARCELS
    assert page.locator("script").count() == 1
    assert page.inner_text("h1").startswith("Predicting diagnosis")
    assert "There are no brain maps" in page.inner_text("#parcelwise")
    assert page.get_by_alt_text("Dice by threshold").count() == 1
    assert "sub-000" not in report.read_text()
    ages = (report.parent / "figures/ages.svg").read_text()
    assert all(text in ages for text in (r">$\frac{$ &amp; {{ 7 * 7 }}<", ">$well$<", "_&lt;b"))


def test_one_sample_and_some_parcels(one_sample, open_page, cells):
    page = open_page(one_sample)
    assert [row["Parcel"] for row in cells(page, ".parcels table")] == PARCELS[3:]
    methods = page.inner_text("#methods-text")
    assert "for Vis only" in methods
    assert "2 folds, 1 repeat, 2 inner folds" in methods
    assert "The classes were not matched" in methods
    assert "went beyond the site and age" in methods  # the sample has a site column
    assert "compound" not in page.inner_text("main")
    assert "--parcels Vis" in page.inner_text("#command")


@pytest.mark.parametrize("movers", ["a", "z"])
def test_the_class_that_moves_more_is_named_in_either_order(tmp_path, open_page, cells, movers):
    edges, people = World(sizes=(150,), confound="mean_fd", difference=1.5).draw(0, False)
    people["y"] = people.y.replace({"patient": movers, "control": "m"})
    run_study(edges, people, target="y", models=["whole-brain"], repeats=1).save(tmp_path / "main")
    page = open_page(tmp_path / "main/report.html")
    (row,) = (row for row in cells(page, "#confound-rows") if row["Confound"] == "head motion")
    assert row["Higher in"] == movers and float(row["AUC alone"]) > 0.8
    text = page.inner_text("#confounds")
    assert f"higher in “{movers}”, and alone has an AUC of {row['AUC alone']}" in text
    leaning = float(row["r with the prediction"])
    assert f"leans to “{movers}” where head motion is higher (r = {leaning:.2f})" in text
    assert "everyone counts as one site" in text
    figure = (tmp_path / "main/figures/new-site.svg").read_text()
    assert "head motion alone" in figure and "age alone" not in figure  # age was matched


def test_those_with_a_relative_at_another_site_are_counted(tmp_path, open_page):
    edges, people = World(sizes=(40,) * 3, effect=4).draw(0, True)
    people["family_id"] = people.index.to_series().replace({"00040": "00000", "00080": "00001"})
    results = run_study(edges, people, target="y", sample_column="site", models=["whole-brain"])
    results.save(tmp_path / "main")
    page = open_page(tmp_path / "main/report.html")
    finding = page.inner_text("#finding")
    assert "(116 people)" in finding and "4 people were not scored" in finding
    assert f"r = {results.headlines.score.item():.2f} within sites" in finding
    assert "left out 4 people for that reason" in page.inner_text("#methods-text")


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("kind", ["parcelwise", "whole-brain"])
def test_a_saved_model(study, one_sample, tmp_path, open_page, cells, kind, labelled):
    table = pd.read_csv(study / "participants.tsv", sep="\t")
    columns = ["participant_id", "age", *["sex"] * labelled]
    table[columns].to_csv(tmp_path / "people.tsv", sep="\t", index=False)
    model = next(one_sample.parent.glob(f"*/model-{kind}_*.npz"))
    report = analyse(
        study, tmp_path / "out", "--apply", model, "--phenotypes", tmp_path / "people.tsv"
    )
    page = open_page(report)
    predicted = pd.read_csv(report.with_name("predictions.tsv"), sep="\t").predicted
    (row,) = cells(page, "#predictions")
    assert (row["People"], row["Called male"]) == ("60", f"{(predicted == 'male').mean():.1%}")
    assert ("their accuracy is unknown" in page.inner_text("#finding")) != labelled
    assert "never seen" not in page.inner_text("#finding")
    assert ("went beyond age was tested" in page.inner_text("#methods-text")) == labelled
    assert "sub-000" not in report.read_text()


@pytest.mark.parametrize("target", ["sex", "age"])
def test_many_sites_are_pooled_and_any_pair_is_there_on_demand(
    tmp_path, open_page, cells, assert_prints_whole, target
):
    people = simulate_people(
        [*(Site(f"Site{n:02}", 14) for n in range(20)), Site("Tiny", 4), Site("Zurich", 20)]
    )
    people["mean_fd"] = np.where(people.index % 50, 0.1, 0.7)
    people.loc[3, target] = np.nan
    edges = simulate_connectomes(people.fillna({"age": 30}), 6)
    results = run_study(
        edges,
        people,
        target=target,
        sample_column="site",
        external="Zurich",
        folds=2,
        repeats=1,
        inner_folds=2,
    )
    results.save(tmp_path / "main")
    page = open_page(tmp_path / "main/report.html")
    assert page.locator("img").count() < 12
    rows = cells(page, "#by-sample-whole-brain")
    assert rows[0]["Tested on"] == "Zurich (external)" and "Tiny" not in [
        row["Tested on"] for row in rows
    ]
    pair = results.scores.query("train == 'Site03' and test == 'Site07'").set_index("model").score
    for section, model in [
        (".parcels", pair.index[0]),
        *[(".curves", "whole-brain")] * (target == "sex"),
    ]:
        page.select_option(f"{section} .train", "Site03")
        page.select_option(f"{section} .test", "Site07")
        assert Metric(results.target).text(pair[model]) in page.inner_text(f"{section} .score")
    assert "Site07" in cells(page, ".parcels table")[0]
    assert "1 left out" in page.inner_text(
        "#people"
    ) and "7 had a mean framewise" in page.inner_text("#people")
    assert_prints_whole(page)
    assert "sub-0" not in page.content()
    assert (tmp_path / "main/people.html").read_text().count("sub-0") == 8
