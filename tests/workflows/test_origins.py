"""An output belongs to one dataset, and nothing that the dataset no longer bears out is used."""

import json
import shutil

import pytest

from bids_app import InputError
from bids_app.cli.main import run
from tests.bold_scans import Scan, save_atlas, save_fmriprep, save_hcp
from tests.cohort_files import load, save_dataset, save_people
from tests.workflows.test_participant_gray_matter import write_scan


def dataset(root, seed=0, people=(1, 2, 3), task="rest", **columns):
    for number in people:
        save_fmriprep(root, Scan(seed + number), f"sub-{number:02}_task-{task}")
    ids = [f"sub-{number:02}" for number in people]
    save_people(root, len(ids), participant_id=ids, **columns)
    return root


def results(output):
    return {path: path.read_bytes() for path in output.glob("sub-*/**/*.*")}


def reasons(cohort):
    return dict(zip(cohort.people.participant_id, cohort.people.reason, strict=True))


def as_released(output):
    """Take out what 0.1.0 did not record."""
    for path in [*output.glob("sub-*/func/*.json"), output / "dataset_description.json"]:
        kept = {key: v for key, v in json.loads(path.read_text()).items() if "Checksums" not in key}
        path.write_text(json.dumps(kept))


@pytest.fixture
def extract(tmp_path):
    atlas = save_atlas(tmp_path)

    def extract(root, *options, output=tmp_path / "out"):
        usual = ["--atlas", atlas, "--denoise", "wm-csf", "--nprocs", 1, "--skip-reports"]
        run([str(word) for word in (root, output, "participant", *usual, *options)])
        return output

    return extract


@pytest.fixture
def data(tmp_path, extract):
    extract(dataset(tmp_path / "data"))
    return tmp_path / "data"


OTHER_DATASETS = {
    "same ids": {"seed": 10},
    "other ids": {"seed": 10, "people": (7, 8)},
    "other names": {"seed": 10, "task": "restingstate"},
}


@pytest.mark.parametrize("other", OTHER_DATASETS.values(), ids=OTHER_DATASETS)
@pytest.mark.parametrize("at_the_same_path", [False, True])
def test_another_dataset_is_refused_at_both_levels(data, extract, other, at_the_same_path):
    if at_the_same_path:
        shutil.rmtree(data)
    second = dataset(data if at_the_same_path else data.with_name("second"), **other)
    before = results(data.with_name("out"))
    with pytest.raises(InputError, match="another dataset"):
        extract(second)
    with pytest.raises(InputError, match="were not extracted from"):
        load(second)
    assert results(data.with_name("out")) == before


def test_connectomes_made_elsewhere_do_not_lend_their_name_to_extracted_ones(data):
    with pytest.raises(InputError, match="were not extracted from"):
        load(save_dataset(data.with_name("xcpd")))


def test_released_derivatives_are_read_and_keep_their_dataset(data, extract):
    as_released(data.with_name("out"))
    assert set(reasons(load(data)).values()) == {""}
    with pytest.raises(InputError, match="another dataset"):
        extract(dataset(data.with_name("second"), seed=10))
    moved = data.rename(data.with_name("moved"))
    assert set(reasons(load(moved)).values()) == {""}
    extract(moved)


def test_a_moved_dataset_is_still_itself_and_keeps_its_table(data, extract):
    moved = shutil.copytree(
        data, data.with_name("raw") / "derivatives/fmriprep", copy_function=shutil.copy
    )
    shutil.rmtree(data)
    dataset(data, seed=10, age=[70, 71, 72])
    for given in (moved, moved.parents[1]):
        assert list(load(given, output=data.with_name("out")).people.age) == [21, 22, 23]
    extract(moved.parents[1], "--participant-label", "01")
    extract(moved, "--participant-label", "02")
    assert set(reasons(load(moved.parents[1])).values()) == {""}


def test_an_output_that_links_to_the_mount_point_borrows_no_table(data, extract, tmp_path):
    first = data.with_name("out").rename(tmp_path / "first")
    table = shutil.copy(data / "participants.tsv", tmp_path / "first.tsv")
    shutil.rmtree(data)
    extract(dataset(data, seed=10, age=[70, 71, 72]))
    with pytest.raises(InputError, match="--phenotypes first=FILE"):
        load(data, "--datasets", f"first={first}")
    cohort = load(data, "--datasets", f"first={first}", "--phenotypes", f"first={table}")
    assert list(cohort.people.age) == [70, 71, 72, 21, 22, 23]


def test_gray_matter_from_another_folder_leaves_the_connectomes_their_table(data, tmp_path):
    write_scan(tmp_path / "cat12/mri/mwp1sub-01_T1w.nii")
    save_people(tmp_path / "cat12", 3, age=[70, 71, 72])
    options = ["--features", "gray-matter", "--nprocs", "1", "--skip-reports"]
    run([str(tmp_path / "cat12"), str(tmp_path / "out"), "participant", *options])
    assert list(load(data).people.age) == [21, 22, 23]
    assert list(load(tmp_path / "cat12", *options).people.age) == [70, 71, 72]


def test_whoever_has_left_is_left_out_also_when_extracted_otherwise(data, extract):
    shutil.rmtree(data / "sub-01")
    extract(data, "--denoise", "none")
    assert reasons(load(data)) == {
        "sub-01": "scan no longer in the dataset",
        "sub-02": "",
        "sub-03": "",
    }


def test_a_run_that_has_left_is_not_averaged_in(data, extract):
    expected = load(data).features
    image = save_fmriprep(data, Scan(9), "sub-01_task-rest_run-2")
    extract(data)
    assert (load(data).features[0] != expected[0]).any()
    image.unlink()
    assert (load(data).features == expected).all()


@pytest.mark.parametrize("ending", ["bold.nii.gz", "confounds_timeseries.tsv"])
def test_a_changed_file_is_named_and_not_used_until_extracted_again(data, extract, caplog, ending):
    other = save_fmriprep(data.with_name("scratch"), Scan(9), "sub-02_task-rest").parent
    shutil.copy(next(other.glob(f"*{ending}")), data / "sub-02/func")
    assert reasons(load(data))["sub-02"] == "scan changed since its extraction"
    assert "sub-02/func/sub-02_task-rest" in caplog.text and ending in caplog.text
    extract(data)
    assert reasons(load(data))["sub-02"] == ""


def purge(data):
    for person in data.glob("sub-*"):
        shutil.rmtree(person)


def drop_images(data):
    for image in data.rglob("*.nii.gz"):
        image.unlink()


def unfetch(data):
    for image in data.rglob("*.nii.gz"):
        image.unlink()
        image.symlink_to("../../.git/annex/objects/absent")


@pytest.mark.parametrize("remove", [purge, drop_images, unfetch])
def test_features_work_and_stay_when_no_scan_is_left(data, extract, remove):
    expected, before = load(data).features, results(data.with_name("out"))
    remove(data)
    with pytest.raises(InputError):
        extract(data)
    assert results(data.with_name("out")) == before
    assert (load(data).features == expected).all()


def test_without_scans_another_table_must_be_vouched_for(data):
    purge(data)
    table = save_people(data, 3, age=[70, 71, 72])
    with pytest.raises(InputError, match="not the table that they had"):
        load(data)
    assert list(load(data, "--phenotypes", table).people.age) == [70, 71, 72]


def test_a_filter_on_the_image_selects_its_connectome(data, tmp_path):
    (tmp_path / "filter.json").write_text('{"bold": {"desc": "preproc", "suffix": "bold"}}')
    assert len(load(data, "--bids-filter-file", tmp_path / "filter.json").features) == 3
    for ignored in (
        '{"bold": {"desc": "smoothAROMAnonaggr"}}',
        '{"bold": {"echo": 2}}',
        '{"bold": {"suffix": "sbref"}}',
        '{"func": {"task": "rest"}}',
    ):
        (tmp_path / "filter.json").write_text(ignored)
        with pytest.raises(InputError, match=r"filter"):
            load(data, "--bids-filter-file", tmp_path / "filter.json")
    with pytest.raises(InputError, match="in fsLR"):
        load(data, "--space", "fsLR")


def test_two_inputs_with_one_name_are_refused(tmp_path, extract):
    for subject in ("100_206", "100-206"):
        save_hcp(tmp_path / "hcp", Scan(), subject)
    with pytest.raises(InputError, match="could each be this run"):
        extract(tmp_path / "hcp")
    save_fmriprep(tmp_path / "copied", Scan())
    shutil.copytree(tmp_path / "copied/sub-01", tmp_path / "copied/sub-02")
    with pytest.raises(InputError, match="could each be this run"):
        extract(tmp_path / "copied")


def test_a_mount_point_is_nobodys_id(tmp_path, extract):
    save_hcp(tmp_path, Scan(), "data")
    with pytest.raises(InputError, match="'data' is not their id"):
        extract(tmp_path / "data")
