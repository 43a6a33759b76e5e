import json
import os
import re
import shutil
from pathlib import Path

import pytest

from bids_app.errors import ExitCode, InputError
from bids_app.inputs.bold.search import find_runs
from bids_app.settings import ScanSelection
from bids_app.workflows.participant.run import run_participant
from tests.bold_scans import (
    LABELS,
    SPACE,
    Scan,
    read_results,
    save_atlas,
    save_dense_atlas,
    save_fmriprep,
    save_hcp,
    save_image,
    settings_for,
)

OTHER = "MNI152NLin2009cAsym"
BOLD = f"space-{SPACE}_desc-preproc_bold.nii.gz"
# The listing, the atlas's space, what the right images end in, and how many there are.
TREES = [
    ("1.1.4_ds001734", OTHER, f"{OTHER}_preproc.nii.gz", 8),
    ("1.4.1_ds002790", OTHER, f"{OTHER}_desc-preproc_bold.nii.gz", 7),
    ("1.5.8_ds002547", OTHER, f"{OTHER}_desc-preproc_bold.nii.gz", 12),
    ("20.2.0rc0_ds000001", OTHER, f"{OTHER}_res-2_desc-preproc_bold.nii.gz", 6),
    ("20.2.0rc0_ds000001", SPACE, "smoothAROMAnonaggr_bold.nii.gz", 6),
    ("20.2.1_ds003798", OTHER, f"{OTHER}_desc-preproc_bold.nii.gz", 4),
    ("20.2.1_ds003798", "fsLR", "bold.dtseries.nii", 4),
    ("20.2.3_ds003338", OTHER, f"{OTHER}_res-2_desc-preproc_bold.nii.gz", 12),
    ("21.0.2_ds002748", OTHER, f"{OTHER}_res-2_desc-preproc_bold.nii.gz", 2),
    ("23.0.2_ds003397", OTHER, f"{OTHER}_res-2_desc-preproc_bold.nii.gz", 2),
    ("25.2.4_ds006185", SPACE, f"{SPACE}_res-2_desc-preproc_bold.nii.gz", 4),
    ("25.2.4_ds006185", "fsLR", "bold.dtseries.nii", 4),
    ("hcp_s1200", SPACE, "hp2000_clean.nii.gz", 8),
    ("hcp_s1200", "fsLR", "MSMAll_hp2000_clean.dtseries.nii", 8),
]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def found(root, spaces=(SPACE, OTHER), **options):
    return find_runs(settings_for(root, root.parent / "out", **options), spaces)


def listing(shared, tree):
    lines = (shared / "data/trees" / tree / "files.txt").read_text().splitlines()
    return [line.removesuffix(" @") for line in lines]


@pytest.fixture(scope="module")
def fillings(tmp_path_factory):
    """A scan, and its files by the endings of the names that they stand in for."""
    root, scan = tmp_path_factory.mktemp("fillings"), Scan(volumes=45)
    bold, hcp = save_fmriprep(root, scan, voxels=scan.voxels()), save_hcp(root, scan)
    return scan, {
        r"(bold|preproc|clean)\.nii\.gz": bold,
        r"dtseries\.nii": next(hcp.glob("*.dtseries.nii")),
        r"mask\.nii\.gz": save_image(root / "mask.nii.gz", (LABELS >= 0).astype("uint8")),
        r"confounds\w*\.tsv": next(bold.parent.glob("*.tsv")),
        r"Movement_Regressors\.txt": hcp / "Movement_Regressors.txt",
    }


@pytest.mark.parametrize(("tree", "space", "ending", "count"), TREES)
def test_real_listings_yield_each_run_once(shared, fillings, tmp_path, tree, space, ending, count):
    scan, files = fillings
    root, names = tmp_path / "in", listing(shared, tree)
    touch(root, *names)
    for name in names:
        for pattern, file in files.items():
            if re.search(pattern + "$", name):
                shutil.copyfile(file, root / name)
    atlas = save_dense_atlas(tmp_path) if space == "fsLR" else save_atlas(tmp_path, space)

    run_participant(settings_for(root, tmp_path / "out", atlas, denoise="wm-csf"))

    expected = [name for name in names if name.endswith(ending) and "/anat/" not in name]
    sidecars = read_results(tmp_path / "out", "relmat.json").values()
    used = [sidecar["Sources"][0].removeprefix("bids:preprocessed:") for sidecar in sidecars]
    assert sorted(used) == sorted(expected)
    assert len(used) == count
    for matrix in read_results(tmp_path / "out").values():
        assert matrix.to_numpy() == pytest.approx(scan.connectome, abs=1e-4)
    if "desc-preproc" in ending or "_preproc" in ending:
        assert all("mask.nii" in sidecar["Sources"][1] for sidecar in sidecars)


def test_minimal_output_is_explained(shared, tmp_path):
    touch(tmp_path, *listing(shared, "23.2.0_ds003752"))
    with pytest.raises(InputError, match="--level minimal"):
        found(tmp_path)


@pytest.mark.parametrize(
    "given", ["", "derivatives", "derivatives/fmriprep", "derivatives/fmriprep/sub-01/func"]
)
def test_any_folder_around_the_derivatives_will_do(tmp_path, given):
    touch(tmp_path, "sub-01/func/sub-01_task-rest_bold.nii.gz")
    touch(tmp_path / "derivatives/fmriprep", f"sub-01/func/sub-01_task-rest_{BOLD}")
    result = found(tmp_path / given)
    assert [run.name for run in result.runs] == ["sub-01_task-rest"]
    assert result.runs[0].image.is_relative_to(result.source)


def test_two_pipelines_are_not_mixed(tmp_path):
    for pipeline in ("old", "new"):
        touch(tmp_path / "derivatives" / pipeline, f"sub-01/func/sub-01_task-rest_{BOLD}")
    with pytest.raises(InputError, match=r"several preprocessed datasets.*new.*old"):
        found(tmp_path)


def test_confounds_are_matched_by_entities(tmp_path):
    stem = "sub-01/func/sub-01_task-rest_dir-"
    tables = [f"{stem}{d}_run-1_desc-confounds_regressors.tsv" for d in ("AP", "PA")]
    images = [f"{stem}{d}_run-01_echo-1_part-mag_{BOLD}" for d in ("AP", "PA")]
    touch(tmp_path, *tables, *images, f"{stem}AP_run-01_echo-1_part-phase_{BOLD}")
    runs = found(tmp_path).runs
    assert [(run.image, run.confounds) for run in runs] == [
        (tmp_path / image, tmp_path / table) for image, table in zip(images, tables, strict=True)
    ]


def test_separate_echoes_are_not_guessed_between(tmp_path):
    touch(tmp_path, *(f"sub-01/func/sub-01_task-rest_echo-{echo}_{BOLD}" for echo in (1, 2)))
    with pytest.raises(InputError, match=r"echo-2.* pick one with --bids-filter-file"):
        found(tmp_path)


def test_one_version_of_a_run_is_chosen(tmp_path):
    stem = "sub-01/func/sub-01_task-rest_space-"
    aroma = f"{stem}{SPACE}_desc-smoothAROMAnonaggr_bold.nii.gz"
    plain = [f"{stem}{OTHER}_res-{res}_desc-preproc_bold.nii.gz" for res in (1, 2, "native")]
    touch(tmp_path, aroma, *plain)
    settings = settings_for(tmp_path, tmp_path / "out")
    for spaces, prefer_uncleaned, expected in [
        ((SPACE, OTHER), False, aroma),
        ((SPACE, OTHER), True, plain[1]),
        ((OTHER,), False, plain[1]),
    ]:
        (run,) = find_runs(settings, spaces, prefer_uncleaned).runs
        assert run.image == tmp_path / expected


def test_hcp_2025_has_four_runs_not_five(tmp_path):
    runs = ["REST1_LR", "REST1_RL", "REST2_LR", "REST2_RL", "REST"]
    for run in runs:
        folder = tmp_path / f"100206/MNINonLinear/Results/rfMRI_{run}"
        touch(folder, *(f"rfMRI_{run}_hp2000_clean{e}.nii.gz" for e in ("", "_rclean_tclean")))
    result = found(tmp_path).runs
    assert [run.name.removeprefix("sub-100206_task-rest_") for run in result] == [
        *("dir-LR_run-1", "dir-RL_run-1", "dir-LR_run-2", "dir-RL_run-2")
    ]
    assert all("tclean" in run.image.name for run in result)


def test_only_the_people_asked_for_are_indexed(tmp_path, monkeypatch):
    touch(tmp_path, *(f"sub-{n}/func/sub-{n}_task-rest_{BOLD}" for n in range(20)))
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(Path(path)) or scandir(path))
    assert [run.name for run in found(tmp_path, people=("7",)).runs] == ["sub-7_task-rest"]
    assert all(path.is_relative_to(tmp_path / "sub-7") for path in listed)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"acquisition": None, "suffix": "bold", "datatype": "func"}, ["run-02"]),
        ({"acquisition": "*"}, ["acq-mb_run-01"]),
        ({"run": [2, 3]}, ["run-02"]),
        ({"run": "01", "acquisition": "<Query.ANY: 2>"}, ["acq-mb_run-01"]),
    ],
)
def test_filter_file(tmp_path, query, expected):
    touch(tmp_path, *(f"sub-1/func/sub-1_task-a_{e}_{BOLD}" for e in ("acq-mb_run-01", "run-02")))
    (tmp_path / "filter.json").write_text(json.dumps({"bold": query, "t1w": {"run": 9}}))
    runs = found(tmp_path, scans=ScanSelection(bids_filter_file=tmp_path / "filter.json")).runs
    assert [run.name.removeprefix("sub-1_task-a_") for run in runs] == expected


@pytest.mark.parametrize("text", ["{", "[]", '{"task": "rest"}', '{"bold": {"acq": "mb"}}'])
def test_a_bad_filter_file_is_named(tmp_path, text):
    touch(tmp_path, f"sub-1/func/sub-1_task-a_{BOLD}")
    (tmp_path / "filter.json").write_text(text)
    with pytest.raises(InputError, match=r"filter\.json"):
        found(tmp_path, scans=ScanSelection(bids_filter_file=tmp_path / "filter.json"))


def test_nothing_matched_says_what_was_found_and_looked_for(tmp_path):
    touch(tmp_path / "raw", "sub-01/func/sub-01_task-rest_bold.nii.gz")
    with pytest.raises(InputError, match=r"desc-preproc.*holds sub-01.*preprocessed first"):
        found(tmp_path / "raw")
    touch(tmp_path / "prep", f"sub-01/func/sub-01_task-restingstate_{BOLD}")
    for scans, message in [
        (ScanSelection(task=("rest",)), r"task rest\. Found.*task restingstate"),
        (ScanSelection(participant_label=("0",)), "participant 0.*holds sub-01"),
    ]:
        with pytest.raises(InputError, match=message) as caught:
            found(tmp_path / "prep", scans=scans)
        assert caught.value.exit_code == ExitCode.NOTHING_SELECTED
    assert list(found(tmp_path / "prep", people=("01", "02")).unusable) == ["sub-02"]


def test_patterns_name_runs_and_keep_to_each_persons_files(tmp_path):
    touch(tmp_path, "wc2template.nii", "S_01/wc2T1.nii", "S_01/V1/w.nii", "S_01/V1/rp_a.txt")
    touch(tmp_path, "sub-S010/V2/w.nii")
    options = {"bold_pattern": "{subject}/V{session}/w*.nii", "assume_space": SPACE}
    first, second = found(tmp_path, **options).runs
    assert (first.name, second.name) == ("sub-S01_ses-1_task-rest", "sub-S010_ses-2_task-rest")
    assert first.white_matter == tmp_path / "S_01/wc2T1.nii"
    assert first.motion.name == "rp_a.txt"
    assert second.white_matter is second.motion is None
    assert found(tmp_path, people=("S01",), **options).runs == [first]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("swrest1.nii swrest2.nii rp_rest1.txt rp_rest2.txt", ["rp_rest1.txt", "rp_rest2.txt"]),
        ("swrest1.nii swrest2.nii rp_rest1.txt", ["rp_rest1.txt", None]),
        ("swrest1.nii swrest2.nii prefiltered_func_data_mcf.par", [None, None]),
        ("swrest2.nii rp_rest1.txt", [None]),
    ],
)
def test_a_run_never_takes_another_runs_motion(tmp_path, files, expected):
    touch(tmp_path, *(f"01/{name}" for name in files.split()))
    runs = found(tmp_path, bold_pattern="{subject}/swrest{run}.nii", assume_space=SPACE).runs
    assert [run.motion and run.motion.name for run in runs] == expected


def test_a_pattern_finds_a_dangling_link(tmp_path):
    touch(tmp_path, "01/w.nii", "02/w.nii.bak")
    (tmp_path / "02/w.nii").symlink_to("absent")
    runs = found(tmp_path, bold_pattern="{subject}/w.nii", assume_space=SPACE).runs
    assert [run.image for run in runs] == [tmp_path / "01/w.nii", tmp_path / "02/w.nii"]


@pytest.mark.parametrize(
    ("pattern", "space", "message"),
    [
        ("{subject}/wa.nii", None, "--assume-space"),
        ("{subject}/w*.nii", SPACE, "could each be this run"),
        ("{subject}/filtered_func_data_clean.nii.gz", SPACE, "native space"),
        ("{subject}/none.nii", SPACE, "Check the pattern"),
        ("../{subject}/wa.nii", SPACE, "inside BIDS_DIR"),
        ("{person}/wa.nii", SPACE, "with {subject}"),
        (None, SPACE, "needs --bold-pattern"),
    ],
)
def test_bad_patterns(tmp_path, pattern, space, message):
    touch(tmp_path, "01/wa.nii", "01/wb.nii", "01/filtered_func_data_clean.nii.gz")
    with pytest.raises(InputError, match=message):
        found(tmp_path, bold_pattern=pattern, assume_space=space)
