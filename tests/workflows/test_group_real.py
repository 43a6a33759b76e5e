"""The group level on real connectomes and real regional volumes."""

import shutil

import pandas as pd

from bids_app.cli.main import run
from bids_app.formats.analysis import read_record
from bids_app.formats.tables import read_table


def level(name, data, out, *options):
    run([str(data), str(out), name, "--skip-reports", *options])
    return out / "group" / "main"


def test_abide_runs_with_each_scan_once_and_its_constant_parcels_reported(real_dataset, tmp_path):
    options = ["--sample-column", "site", "--repeats", "1", "--folds", "3"]
    folder = level("group", real_dataset("abide"), tmp_path, *options)
    assert read_table(folder, "participants").reason.str.startswith("the same scan").sum() == 2
    assert any("constant" in note for note in read_record(folder)["notes"])
    scores = read_table(folder, "accuracy").dropna(subset="balanced_accuracy")
    assert scores.balanced_accuracy.between(0, 1).all()
    parcels = read_table(folder, "parcels").query("missing_fraction == 0").parcel
    assert scores.parcel.value_counts()[parcels].nunique() == 1


def test_changing_the_gray_matter_holdout_changes_no_model(real_dataset, tmp_path):
    data = shutil.copytree(real_dataset("ixi", 80), tmp_path / "ixi")
    gray, search = ["--features", "gray-matter"], ["--search-steps", "12"]
    level("participant", data, tmp_path / "first", *gray)
    first = level("group", data, tmp_path / "first", *gray, *search)
    assert list(read_table(first, "summary").test) == ["holdout"] * 2
    assert "tiv" in set(read_table(first, "baselines").baseline)

    held = read_table(first, "participants").query("holdout == 'test'").participant_id.tolist()
    maps = [next((data / person).glob("anat/mwp1*")) for person in held]
    for path, content in zip(maps, [path.read_bytes() for path in maps[::-1]], strict=True):
        path.write_bytes(content)
    people = pd.read_table(data / "participants.tsv")
    people.loc[people.participant_id.isin(held), "sex"] = ["F", "M"] * 8
    people.to_csv(data / "participants.tsv", sep="\t", index=False)
    level("participant", data, tmp_path / "second", *gray)
    second = level("group", data, tmp_path / "second", *gray, *search)
    for name, same in (("models/model-gray-matter_train-ixi.npz", True), ("summary.tsv", False)):
        assert ((first / name).read_bytes() == (second / name).read_bytes()) == same
