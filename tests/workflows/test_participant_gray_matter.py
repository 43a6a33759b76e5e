import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine, from_matvec

from bids_app.cli.main import run
from bids_app.errors import ExitCode, InputError
from bids_app.formats.gray_matter_maps import GRID_AFFINE, GRID_SHAPE, read_map, sidecar_path
from bids_app.inputs.gray_matter.tissue_maps import DEFAULT_SPACE, find_tissue_maps
from bids_app.inputs.sources.search import find_features
from bids_app.settings import ScanSelection
from tests.cohort_files import group_options

LAS = np.diag([-1.5, 1.5, 1.5])
CAT12_GRID = (113, 137, 113), from_matvec(LAS, [84, -120, -72])
OLD_CAT12_GRID = (121, 145, 121), from_matvec(LAS, [90, -126, -72])
SMALL_GRID = (19, 23, 19), from_matvec(10 * np.eye(3), [-90, -130, -80])
EVERYONE = ScanSelection()
MNI = "space-MNI152NLin2009cAsym"
REPORT = """<?xml version="1.0" encoding="utf-8"?>
<S><help><subjectmeasures><vol_TIV>Total intracranial volume</vol_TIV></subjectmeasures></help>
<subjectratings><vol_TIV>1.5</vol_TIV></subjectratings>
<subjectmeasures><vol_TIV>{}</vol_TIV></subjectmeasures></S>"""


def tissue(shape, affine):
    """A ramp, so that a voxel's mean is the value at its centre, and mirroring shows."""
    points = apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    return 0.5 + points @ [0.001, 0.0005, -0.0007]


def write_scan(path, tiv=None, grid=SMALL_GRID, change=lambda values: values):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(change(tissue(*grid)).astype(np.float32), grid[1]), path)
    if tiv:
        folder = path.parent.with_name("report") if path.parent.name == "mri" else path.parent
        folder.mkdir(exist_ok=True)
        name = path.name.split("wp1")[1].split(".")[0]
        (folder / f"cat_{name}.xml").write_text(REPORT.format(tiv))
    return path


def extract(source, out, *options, pages=False):
    flags = ["--features", "gray-matter", "--nprocs", "1", *([] if pages else ["--skip-reports"])]
    run([str(source), str(out), "participant", *flags, *map(str, options)])
    return sorted(out.glob("sub-*/**/*.nii.gz"))


def find_maps(tmp_path, *options):
    settings = group_options(tmp_path / "in", "--features", "gray-matter", *options)
    return find_features(settings.datasets[0], settings)


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_either_cat12_grid_and_layout_gives_the_same_map(tmp_path):
    write_scan(tmp_path / "in/sub-01/ses-a/anat/mwp1sub-01_ses-a_T1w.nii", 1400.5, CAT12_GRID)
    write_scan(tmp_path / "in/mri/mwp1sub-02_T1w.nii", 1600, OLD_CAT12_GRID)
    paths = extract(tmp_path / "in", tmp_path / "out", pages=True)
    assert paths[0].relative_to(tmp_path / "out").as_posix() == (
        f"sub-01/ses-a/anat/sub-01_ses-a_{MNI}_res-3_label-GM_desc-mwp1_probseg.nii.gz"
    )
    (new, new_tiv), (old, old_tiv) = map(read_map, paths)
    assert (new_tiv, old_tiv) == (1400.5, 1600)
    assert np.array_equal(new, old)
    np.testing.assert_allclose(new, tissue(GRID_SHAPE, GRID_AFFINE), atol=1e-6)
    sidecar = json.loads(sidecar_path(paths[1]).read_text())
    assert sidecar["MapKind"] == "mwp1"
    assert sidecar["Sources"][1] == "bids:preprocessed:report/cat_sub-02_T1w.xml"
    page = (tmp_path / "out/sub-02_desc-mwp1.html").read_text()
    assert "<td>1600</td>" in page
    assert "data:image/png" in page
    assert read_map(*extract(tmp_path / "in/mri", tmp_path / "again"))[1] == 1600


@pytest.mark.parametrize(
    ("names", "kind", "sources"),
    [
        (
            ["mri/mwp1IXI-002_T1w.nii", "mri/mwp2IXI-002_T1w.nii", "mri/smwp1x.nii"],
            "mwp1",
            ["sub-IXI002"],
        ),
        (["a/mri/wp1T1.nii", "b/mri/wp1T1.nii", "b/mri/p1T1.nii"], "wp1", ["sub-a", "sub-b"]),
        (["site1/mri/mwp17.nii", "site2/mri/mwp18.nii"], "mwp1", ["sub-7", "sub-8"]),
        (["sub-1/ses-2/anat/mri/m0wp1scan.nii.gz"], "m0wp1", ["sub-1_ses-2"]),
        (
            ["mri/wp1a.nii", "mri/mwp1a.nii", "mri/mwp1a.nii.gz", "mri/._mwp1a.nii"],
            "mwp1",
            ["sub-a"],
        ),
        (["mwc1a.nii", "wc1a.nii", "c1a.nii"], "mwc1", ["sub-a"]),
        (
            [
                "derivatives/CAT12.9/sub-1/anat/mwp1sub-1_acq-x_run-1_T1w.nii",
                "derivatives/CAT12.9/sub-1/anat/mwp1sub-1_acq-x_run-2_T1w.nii",
                f"derivatives/fmriprep/sub-1/anat/sub-1_{MNI}_label-GM_probseg.nii.gz",
            ],
            "mwp1",
            ["sub-1_acq-x_run-1", "sub-1_acq-x_run-2"],
        ),
        (
            [
                f"sub-1/anat/sub-1_{MNI}_res-1_label-GM_probseg.nii.gz",
                f"sub-1/anat/sub-1_{MNI}_res-2_label-GM_probseg.nii.gz",
                f"sub-1/anat/sub-1_{MNI}_res-2_label-WM_probseg.nii.gz",
                "sub-1/anat/sub-1_space-MNI152NLin6Asym_label-GM_probseg.nii.gz",
                "sub-1/anat/sub-1_label-GM_probseg.nii.gz",
                f"sub-2/anat/sub-2_T1w_{MNI}_class-GM_probtissue.nii.gz",
            ],
            "probseg",
            ["sub-1", "sub-2"],
        ),
    ],
)
def test_each_layout_gives_each_scan_once(tmp_path, names, kind, sources):
    maps, unlike = find_tissue_maps(touch(tmp_path, *names), EVERYONE)
    assert [(item.source, item.kind) for item in maps] == [(source, kind) for source in sources]
    assert not unlike


def test_the_real_fmriprep_listings(shared, tmp_path):
    checked = 0
    for listing in sorted((shared / "data/trees").glob("[0-9]*/*")):
        lines = [line.removesuffix(" @") for line in listing.read_text().splitlines()]
        anatomy = [line for line in lines if "/anat/" in line and line.startswith("sub-")]
        expected = [line for line in anatomy if "space-MNI152" in line and "-GM_" in line]
        if expected:
            root = touch(tmp_path / listing.parent.name, *anatomy)
            maps, _ = find_tissue_maps(root, EVERYONE)
            assert sorted(str(item.path.relative_to(root)) for item in maps) == sorted(expected)
            checked += 1
    assert checked >= 8


def test_selection(tmp_path):
    names = [
        f"sub-{person}/ses-{visit}/anat/{kind}sub-{person}_ses-{visit}_T1w.nii"
        for person in "12"
        for visit in "ab"
        for kind in ("mwp1", "wp1")
    ]
    root = touch(tmp_path, *names)
    (root / "filter.json").write_text('{"t1w": {"desc": "wp1"}}')
    selection = ScanSelection(
        participant_label=("2",),
        session_label=("b",),
        bids_filter_file=root / "filter.json",
    )
    assert [item.path for item in find_tissue_maps(root, selection)[0]] == [root / names[-1]]
    for wrong in ({"participant_label": ("1", "3")}, {"session_label": ("c",)}):
        with pytest.raises(InputError, match=r"map for 3|session c") as refusal:
            find_tissue_maps(root, ScanSelection(**wrong))
        assert refusal.value.exit_code == ExitCode.NOTHING_SELECTED


def test_a_selection_that_cannot_be_applied_is_refused(tmp_path):
    root = touch(tmp_path, "mri/mwp1sub-1_T1w.nii")
    for wrong, cause in (
        ({"task": ("rest",)}, "no task"),
        ({"session_label": ("a",)}, "session a"),
    ):
        with pytest.raises(InputError, match=cause):
            find_tissue_maps(root, ScanSelection(**wrong))


@pytest.mark.parametrize(
    ("names", "source", "kind"),
    [
        (["mwp1rsub-01_ses-1_T1w.nii", "mwp1avg_sub-01_ses-1_T1w.nii"], "sub-01_ses-1", "mwp1"),
        (["mwmwp1rsub-01_ses-2_T1w.nii"], "sub-01_ses-2", "mwmwp1"),
        (["mwmwp1rS7.nii"], "sub-S7", "mwmwp1"),
        (["mwp1rS7.nii", "avg_S7.nii"], "sub-S7", "mwp1"),
        (["mwp1rose.nii"], "sub-rose", "mwp1"),
        (
            [f"sub-01_space-{DEFAULT_SPACE}-nonlinear-modulated_label-GM_probseg.nii"],
            "sub-01",
            "mwp1",
        ),
        ([f"sub-01_space-{DEFAULT_SPACE}-nonlinear_label-GM_probseg.nii.gz"], "sub-01", "wp1"),
    ],
)
def test_longitudinal_and_t1prep_names(tmp_path, names, source, kind):
    (found,), others = find_tissue_maps(touch(tmp_path, *names), EVERYONE)
    assert (found.source, found.kind, found.space, others) == (source, kind, DEFAULT_SPACE, [])


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["mri/mwp1T1.nii"], "whose map"),
        (["data/mri/mwp1T1.nii"], "whose map"),
        (["mwp1S_1.nii", "mwp1S-1.nii.gz"], "both maps of sub-S1"),
        (["a/mwp1sub-1_T1w.nii", "b/mwp1sub-1_T1w.nii.gz"], "both maps of sub-1"),
    ],
)
def test_maps_that_name_nobody_or_share_a_name_are_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        find_tissue_maps(touch(tmp_path, *names), EVERYONE)


def test_no_maps_and_rival_maps_are_explained(tmp_path):
    with pytest.raises(InputError, match="Looked for CAT12's mwp1"):
        find_tissue_maps(touch(tmp_path, "sub-1/anat/sub-1_T1w.nii"), EVERYONE)
    touch(tmp_path, "old/mri/mwp1sub-1_T1w.nii", "new/mri/mwp1sub-1_T1w.nii")
    with pytest.raises(InputError, match="both maps of sub-1"):
        find_tissue_maps(tmp_path, EVERYONE)
    sites = touch(
        tmp_path / "sites",
        "a/mri/mwp17.nii",
        "a/mri/mwp18.nii",
        "b/mri/mwp17.nii",
        "b/mri/mwp19.nii",
    )
    with pytest.raises(InputError, match="both maps of sub-7"):
        find_tissue_maps(sites, EVERYONE)


def test_bad_files_are_named_and_the_rest_is_finished(tmp_path):
    mri, report = tmp_path / "in/mri", tmp_path / "in/report"
    write_scan(mri / "mwp1good.nii", 1500, change=lambda v: np.where(v > 0.64, np.nan, v))
    write_scan(mri / "mwp1unreported.nii")
    cut = write_scan(mri / "mwp1cut.nii.gz", 1500)
    cut.write_bytes(cut.read_bytes()[:-500])
    (mri / "mwp1link.nii").symlink_to("nowhere")
    write_scan(mri / "mwp1empty.nii", change=np.zeros_like)
    write_scan(mri / "mwp1bytes.nii", change=lambda values: values * 255)
    write_scan(mri / "mwp1native.nii", grid=(SMALL_GRID[0], np.diag([10.0, 10, 10, 1])))
    write_scan(mri / "wp1other.nii")
    for name, tiv in (("xml", 1500), ("nan", "NaN"), ("litres", 1.5)):
        write_scan(mri / f"mwp1{name}.nii", tiv)
    (report / "cat_xml.xml").write_text(REPORT[:200])
    with pytest.raises(InputError, match="9 failed") as failure:
        extract(tmp_path / "in", tmp_path / "out")
    for cause in (
        "mwp1cut.nii.gz cannot be read",
        "mwp1link.nii is not a file",
        "mwp1empty.nii runs from 0 to 0",
        "mwp1bytes.nii runs from",
        "mwp1native.nii has its gray matter centred",
        "wp1other.nii is wp1",
        "cat_xml.xml cannot be read",
        "cat_nan.xml gives a TIV of nan",
        "cat_litres.xml gives a TIV of 1.5",
    ):
        assert cause in str(failure.value)
    good, unreported = map(read_map, sorted((tmp_path / "out").glob("**/*.nii.gz")))
    assert good[1] == 1500
    assert np.isnan(unreported[1])


def test_a_changed_report_is_read_again(tmp_path):
    for tiv in (1500, 1450):
        (tmp_path / "in/report").mkdir(parents=True, exist_ok=True)
        (tmp_path / "in/report/cat_a.xml").write_text(REPORT.format(tiv))
        if not (tmp_path / "in/mri").exists():
            write_scan(tmp_path / "in/mri/mwp1a.nii")
        assert read_map(*extract(tmp_path / "in", tmp_path / "out"))[1] == tiv


def test_the_group_level_averages_a_persons_runs_inside_the_brain(tmp_path):
    write_scan(tmp_path / "in/mri/mwp1sub-1_run-1_T1w.nii", 1400)
    write_scan(tmp_path / "in/mri/mwp1sub-1_run-2_T1w.nii", 1500, change=lambda v: 2 * v)
    paths = extract(tmp_path / "in", tmp_path / "out")
    source = find_maps(tmp_path)
    assert (source.space.kind, source.space.name) == ("gray-matter", "mwp1")
    assert 1700 < source.n_features * 27 / 1000 < 2000  # the template's brain, in ml
    person = source.read(source.files["sub-1"], source.space)
    assert person.tiv == 1450
    expected = 1.5 * nib.load(paths[0]).get_fdata()[source.space.image]
    np.testing.assert_allclose(person.values, expected, rtol=1e-6)
    sidecar_path(paths[0]).write_text("{")
    with pytest.raises(InputError, match=r"probseg\.json cannot be read"):
        source.read(source.files["sub-1"], source.space)


@pytest.mark.parametrize(
    ("second", "cause", "choice"),
    [
        ("wp1sub-2_acq-a_T1w.nii", "kind", {"desc": "mwp1"}),
        ("mwp1sub-1_acq-b_T1w.nii", "acquisition", {"acquisition": "a"}),
    ],
)
def test_the_group_level_never_mixes_unlike_maps(tmp_path, second, cause, choice):
    for name in ("mwp1sub-1_acq-a_T1w.nii", second):
        write_scan(tmp_path / "in" / name)
        (tmp_path / "kind.json").write_text(json.dumps({"t1w": {"desc": name.split("sub")[0]}}))
        extract(tmp_path / "in", tmp_path / "out", "--bids-filter-file", tmp_path / "kind.json")
    with pytest.raises(InputError, match=f"differ in their {cause}"):
        find_maps(tmp_path)
    (tmp_path / "filter.json").write_text(json.dumps({"t1w": choice}))
    (paths,) = find_maps(tmp_path, "--bids-filter-file", tmp_path / "filter.json").files.values()
    assert [path.name.split("_space")[0] for path in paths] == ["sub-1_acq-a"]


def test_a_model_applies_to_either_cat12_grid_and_to_no_other_kind(gray_matter_demo, tmp_path):
    (model,) = gray_matter_demo.analysis.glob("*/model-gray-matter_*.npz")

    def apply(kind):
        folders = [str(tmp_path / kind), str(tmp_path / f"{kind}-out")]
        extract(tmp_path / kind, tmp_path / f"{kind}-out")
        run([*folders, "group", "--features", "gray-matter", "--apply", str(model)])
        return pd.read_csv(tmp_path / f"{kind}-out/group/main/predictions.tsv", sep="\t")

    write_scan(tmp_path / "mwp1/mri/mwp1new.nii", grid=CAT12_GRID)
    write_scan(tmp_path / "mwp1/mri/mwp1old.nii", grid=OLD_CAT12_GRID)
    predictions = apply("mwp1").set_index("participant_id")
    pd.testing.assert_series_equal(
        predictions.loc["sub-new"], predictions.loc["sub-old"], check_names=False
    )
    write_scan(tmp_path / "wp1/mri/wp1new.nii")
    with pytest.raises(InputError, match=r"\bwp1"):
        apply("wp1")


def test_real_volumes_keep_their_tissue_and_tiv(real_dataset, shared, tmp_path):
    root = real_dataset("ixi", 3)
    table = pd.read_csv(shared / "data/ixi/volumes.tsv", sep="\t", index_col="participant_id")
    paths = extract(root, tmp_path / "out")
    assert len(paths) == 3
    for path in paths:
        person = path.name.split("_")[0]
        values, tiv = read_map(path)
        original = nib.load(root / person / f"anat/mwp1{person}_T1w.nii.gz").get_fdata()
        assert tiv == pytest.approx(table.tiv[person])
        assert values.sum() * 3**3 == pytest.approx(original.sum() * 1.5**3, rel=1e-3)
