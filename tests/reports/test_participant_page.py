import numpy as np
import pandas as pd

from bids_app.features.connectome.quality import RunQuality
from bids_app.reports.participant import RunView, write_participant_report


def quality(**changes):
    """A poor run: it moves, loses 12 of 40 volumes and lacks its second parcel."""
    signals = np.random.default_rng(0).normal(size=(40, 4))
    signals[:, 1] = np.nan
    kept = ~np.isin(np.arange(40), [0, 1, *range(20, 29), 39])
    fields = {
        "name": "sub-01_task-<i>rest",
        "parcels": ("a", "<script>alert(1)</script>", "c", "d"),
        "networks": ("Vis", "<b>", "Vis", "<b>"),
        "coverage": np.array([1, 0.2, 1, 0.9]),
        "kept": kept,
        "signals": signals,
        "denoised": signals[kept],
        "connectome": np.corrcoef(signals[kept].T),
        "strategy": "scrubbing",
        "repetition_time": 3.0,
        "framewise_displacement": np.append(np.nan, np.full(39, 0.6)),
    }
    return RunQuality(**fields | changes)


def test_the_demos_page_agrees_with_its_tables(demo, open_page, cells):
    page = open_page(demo.results / "sub-0001.html")

    def read(root, pattern):
        return pd.read_csv(next(root.rglob(f"sub-0001_*{pattern}.tsv")), sep="\t")

    (run,) = cells(page, "#runs")
    signals, confounds = read(demo.results, "timeseries"), read(demo.study, "confounds_timeseries")
    assert (int(run["Kept"]), int(run["Parcels"])) == signals.dropna(how="all").shape
    assert run["Mean FD (mm)"] == f"{confounds.framewise_displacement.mean():.2f}"
    matrix = read(demo.results, "relmat").iloc[:, 1:].to_numpy()
    median = np.nanmedian(matrix[np.triu_indices(len(matrix), 1)])
    assert f"{median:.2f} after" in page.inner_text("main").replace("\N{MINUS SIGN}", "-")
    assert page.locator(".slices img").count() == 9


def test_poor_runs_are_flagged_and_text_stays_text(tmp_path, open_page, cells):
    bare = quality(repetition_time=None, framewise_displacement=None, networks=("",) * 4)
    write_participant_report(tmp_path / "page.html", "01", [quality(), bare])
    page = open_page(tmp_path / "page.html")
    first, second = cells(page, "#runs")
    assert (first["Name"], first["Kept"], first["Minutes kept"]) == ("task-<i>rest", "28", "1.4")
    assert (second["Mean FD (mm)"], second["Minutes kept"]) == ("n/a", "n/a")
    warnings = " ".join(page.locator(".warning").all_inner_texts())
    assert all(part in warnings for part in ("0.60 mm", "30% of the volumes", "1 parcel of 4"))
    assert page.inner_text("#run-1 .uncovered") == "No. 2: <script>alert(1)</script> (20%)"
    gaps = page.locator("#run-1 .gap").evaluate_all(
        "gaps => gaps.map(gap => [gap.x.baseVal.value, gap.width.baseVal.value])"
    )
    assert gaps == [[0, 2], [20, 9], [39, 1]]


def test_parcels_are_ordered_by_network():
    view = RunView(quality())
    assert list(view.order) == [0, 2, 1, 3]
    assert [(band.name, band.start) for band in view.bands] == [("Vis", 0), ("<b>", 0.5)]


def test_one_large_jump_is_flagged_and_the_limits_are_drawn(tmp_path, open_page):
    still = quality(framewise_displacement=np.where(np.arange(40) == 7, 4.2, 0.05))
    write_participant_report(tmp_path / "page.html", "01", [still])
    page = open_page(tmp_path / "page.html")
    warnings = " ".join(page.locator(".warning").all_inner_texts())
    assert "by 4.2 mm at most" in warnings and "Mean framewise" not in warnings
    assert page.locator("line.limit").evaluate_all(
        "lines => lines.map(line => -line.y1.baseVal.value)"
    ) == [0.5, 3]
