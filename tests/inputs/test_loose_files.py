"""Time series, matrices, maps and tables in no known layout."""

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2
from numpy.testing import assert_allclose
from scipy.io import savemat

from bids_app import InputError, Results, read_phenotypes
from bids_app.cli.main import run
from bids_app.formats import numbers
from bids_app.inputs.patterns import FilePattern, what_is_there
from tests.cohort_files import PARCELS, UPPER, edges, load, save_people, series

QUICK = ["--folds", "2", "--repeats", "1", "--skip-reports", "--models", "whole-brain"]


def signals(person):
    return series(person, 40 + person)


def text(values, **options):
    return lambda path, x: pd.DataFrame(values(x), columns=options.get("names")).to_csv(
        path,
        **{"index": False, "header": "names" in options}
        | {k: v for k, v in options.items() if k != "names"},
    )


def matrix(x, diagonal=1.0, transform=lambda r: r):
    values = transform(np.corrcoef(x.T) * (1 - np.eye(x.shape[1])))
    np.fill_diagonal(values, diagonal)
    return values


def cifti(path, x, as_matrix):
    voxels = [
        cifti2.BrainModelAxis.from_surface([n], 50, "CortexLeft") for n in range(len(PARCELS))
    ]
    parcels = cifti2.ParcelsAxis.from_brain_models(list(zip(PARCELS, voxels, strict=True)))
    axes = (parcels if as_matrix else cifti2.SeriesAxis(0, 2, len(x)), parcels)
    cifti2.Cifti2Image(matrix(x) if as_matrix else x, axes).to_filename(path)


def matlab_73(path, x):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["ts"], file["tr"] = x.T, [[2.0]]


def as_r_writes(path, x):
    rows = [f'"{n + 1}" ' + " ".join(map(str, row)) for n, row in enumerate(x)]
    path.write_text("\n".join([" ".join(f'"V{n + 1}"' for n in range(x.shape[1])), *rows]))


def by_a_spreadsheet(path, x):
    body = pd.DataFrame(x, columns=PARCELS).to_csv(
        sep=";", decimal=",", index=False, lineterminator="\r\n"
    )
    path.write_bytes(("\ufeffMy signals;;\r\n;;\r\n" + body + ";;;\r\n").encode())


FORMS = {
    "abide.1D": text(lambda x: x, sep="\t", names=[f"#{n}" for n in range(1, 21)]),
    "bare.csv": text(lambda x: x),
    "rows.csv": text(lambda x: x.T),
    "indexed.csv": lambda path, x: pd.DataFrame(x).to_csv(path),
    "indexed_rows.csv": lambda path, x: pd.DataFrame(x.T).to_csv(path),
    "named_rows.csv": lambda path, x: pd.DataFrame(x.T, PARCELS).to_csv(path, header=False),
    "numpy.txt": lambda path, x: np.savetxt(path, x, header="made by us"),
    "aligned.txt": lambda path, x: np.savetxt(path, x, "%14.8f"),
    "r.txt": as_r_writes,
    "spreadsheet.csv": by_a_spreadsheet,
    "series.npy": np.save,
    "volumes.csv": lambda path, x: pd.DataFrame(x.T).add_prefix("vol").to_csv(path, index=False),
    "padded.txt": lambda path, x: np.savetxt(path, np.vstack([x + 1000, 0 * x[:5]])),
    "with_motion.csv": lambda path, x: (
        pd.DataFrame(x, columns=PARCELS)
        .assign(framewise_displacement=x[:, 0] ** 2)
        .to_csv(path, index=False)
    ),
    "rows.npy": lambda path, x: np.save(path, x.T.astype(np.float32)),
    "series.mat": lambda path, x: savemat(path, {"ts": x, "tr": 2.0, "note": "text"}),
    "new.mat": matlab_73,
    "series.ptseries.nii": lambda path, x: cifti(path, x, False),
    "matrix.pconn.nii": lambda path, x: cifti(path, x, True),
    "matrix.txt": lambda path, x: np.savetxt(path, matrix(x)),
    "named_matrix.csv": lambda path, x: pd.DataFrame(matrix(x), PARCELS, PARCELS).to_csv(path),
    "indexed_matrix.csv": lambda path, x: pd.DataFrame(matrix(x, np.nan)).to_csv(path),
    "zeros.npy": lambda path, x: np.save(path, matrix(x, 0)),
    "z.csv": text(lambda x: matrix(x, np.inf, np.arctanh)),
    "z.mat": lambda path, x: savemat(path, {"z": matrix(x, np.inf, np.arctanh)}),
}


def save(root, name, people=4, values=signals):
    save_people(root, people)
    for person in range(1, people + 1):
        FORMS[name](root / f"site_{person:03}_{name}", values(person))
    return "--feature-pattern", f"*_{{subject}}_{name}"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_connectome(root, name):
    cohort = load(root, *save(root, name))
    assert cohort.failures == []
    assert cohort.space.parcels in (tuple(PARCELS), numbers.numbered(20))
    for person in (1, 4):
        assert_allclose(
            edges(cohort, f"sub-00{person}"), np.corrcoef(signals(person).T)[UPPER], atol=1e-6
        )


def save_as(root, names):
    save_people(root, len(names))
    for person, name in enumerate(names, 1):
        (path := root / name.format(subject=f"{person:02}")).parent.mkdir(exist_ok=True)
        np.savetxt(path, signals(person))


@pytest.mark.parametrize(
    "pattern", ["{subject}.txt", "sub-{subject}.1D", "{subject}/ts.txt", "atlas-X_{subject}.txt"]
)
def test_a_name_needs_no_underscore(root, pattern):
    save_as(root, [pattern] * 4)
    cohort = load(root, "--feature-pattern", pattern)
    assert_allclose(edges(cohort, "sub-02"), np.corrcoef(signals(2).T)[UPPER], atol=1e-6)
    assert not any("folders" in note for note in cohort.notes)


@pytest.mark.parametrize(
    ("form", "one", "other", "cause"),
    [
        ("{subject}_*_ts.txt", "task-rest", "task-nback", "has the tasks 'nback', 'rest'"),
        ("{subject}_*_ts.txt", "desc-gsr", "desc-simple", "not made alike"),
        ("{subject}_*.txt", "space-MNI", "space-T1w", "not made alike"),
        ("*/{subject}.txt", "filt_global", "filt_noglobal", "not made alike"),
    ],
)
def test_a_star_does_not_mix_unlike_files(root, form, one, other, cause):
    save_as(root, [form.replace("*", one), form.replace("*", other)] * 2)
    with pytest.raises(InputError, match=cause):
        load(root, "--feature-pattern", form)


def test_confounds_are_never_taken_for_time_series(root):
    save_as(root, [pattern := "sub-{subject}_desc-confounds_timeseries.tsv"] * 4)
    assert what_is_there(root, [".tsv"]) == ""
    with pytest.raises(InputError, match="holds no parcels"):
        load(root, "--feature-pattern", pattern)


def test_a_run_can_be_numbered_in_its_task(root):
    save_as(root, ["{subject}_task-rest1_ts.txt", "{subject}_task-rest2_ts.txt"] * 2)
    cohort = load(root, "--feature-pattern", "{subject}_task-rest{run}_ts.txt")
    assert (cohort.people.reason == "").all()


def test_a_star_over_folders_is_noted(root):
    save_as(root, ["a/{subject}.txt", "b/{subject}.txt"] * 2)
    notes = load(root, "--feature-pattern", "*/{subject}.txt").notes
    assert any("from 2 folders" in note for note in notes)


def test_blank_diagonals_beside_ones_are_refused(root):
    options = save(root, "zeros.npy")
    np.save(root / "site_001_zeros.npy", matrix(signals(1)))
    with pytest.raises(InputError, match="blank diagonal and could hold Fisher's z, but sub-001"):
        load(root, *options)


@pytest.mark.parametrize(("column", "measure"), [("func_mean_fd", "mean_fd"), ("eTIV", "tiv")])
def test_a_stray_cell_never_costs_a_whole_confound(root, column, measure):
    options = save(root, "series.npy")
    save_people(root, **{column: [1.1, "failed", 1.3, 1.4]})
    cohort = load(root, *options)
    assert_allclose(cohort.people[measure], [1.1, np.nan, 1.3, 1.4])
    assert any("'failed' is taken to mean unknown" in note for note in cohort.notes)
    save_people(root, **{column: [1.1, ">1", 1.3, 1.4]})
    with pytest.raises(InputError, match=rf"{column}' of .*participants.tsv: correct '>1'\.$"):
        load(root, *options)


def test_a_stray_word_in_a_continuous_target_is_named(root):
    options = save(root, "series.npy", 14)
    save_people(root, 14, iq=["not done", *range(100, 113)])
    with pytest.raises(InputError, match=r"'iq' of .*participants.tsv holds .* 'not done'"):
        load(root, *options, "--target", "iq")


def test_stray_quotation_marks_swallow_no_rows(tmp_path):
    table = tmp_path / "people.tsv"
    table.write_text('id\tsex\tnote\n1\tF\t"moved\n2\tM\tok\n3\tF\t5\'11"\n4\tM\tok\n')
    with pytest.raises(InputError, match="line 2, opens a quotation"):
        read_phenotypes(table)
    table.write_text('note\tid\tsex\n"moved\na lot"\t1\tF\nok\t2\tM\n')
    assert list(read_phenotypes(table).sex) == ["female", "male"]


def test_equal_lengths_need_the_number_of_parcels(root):
    options = save(root, "rows.csv", values=series)
    with pytest.raises(InputError, match=r"20 rows and 40 columns.*--atlas"):
        load(root, *options)
    assert_allclose(
        edges(load(root, *options, "--atlas", "20"), "sub-001"),
        np.corrcoef(series(1).T)[UPPER],
        atol=1e-6,
    )


def test_z_that_is_not_certain_is_refused_as_such(root):
    options = save(root, "zeros.npy")
    for path in root.glob("*.npy"):
        np.save(path, 3 * np.load(path))
    with pytest.raises(InputError, match="Fisher's z"):
        load(root, *options)


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        (
            "series.npy",
            lambda path: np.save(path, np.array([[print] * 2] * 2)),
            "not a whole .npy file",
        ),
        (
            "series.npy",
            lambda path: path.write_bytes(path.read_bytes()[:500]),
            "not a whole .npy file",
        ),
        ("series.npy", lambda path: np.save(path, np.ones(190)), "two dimensions"),
        (
            "series.mat",
            lambda path: savemat(path, {"a": np.eye(3), "b": np.eye(3)}),
            "2 matrices of numbers (a, b)",
        ),
        ("series.mat", lambda path: path.write_bytes(path.read_bytes()[:900]), "MATLAB"),
        ("bare.csv", lambda path: path.write_text(path.read_text()[:-200]), "cut short"),
        (
            "bare.csv",
            lambda path: path.write_text(path.read_text().replace(",0.", ",O.", 40)),
            "has 'O.",
        ),
    ],
)
def test_a_bad_file_is_named_with_its_cause(root, name, spoil, cause):
    options = save(root, name)
    spoil(root / f"site_002_{name}")
    (failure,) = load(root, *options).failures
    assert f"site_002_{name}" in failure and cause in failure


def test_too_many_values_are_refused_before_they_are_read(root, monkeypatch):
    monkeypatch.setattr(numbers, "MAX_VALUES", 100)
    for name in ("series.npy", "series.mat", "new.mat", "series.ptseries.nii"):
        save(root, name, 1)
        with pytest.raises(InputError, match="the limit"):
            numbers.read_numbers(root / f"site_001_{name}")


def test_two_files_for_one_scan_are_refused(root):
    save(root, "bare.csv")
    save(root, "rows.csv")
    with pytest.raises(InputError, match="both match"):
        load(root, "--feature-pattern", "site_{subject}_*.csv")


@pytest.mark.parametrize(
    "names",
    [
        [
            "cpac/filt/CMU_a_0050642_rois_cc200.1D",
            "cpac/filt/NYU_0051001_rois_cc200.1D",
            "cpac/filt/Yale_0050551_rois_cc200.1D",
        ],
        [f"train/sub-{n:03}/timeseries_cc200.csv" for n in (44, 45, 146)],
        [f"fc/S{n:04}.mat" for n in (123, 124, 125)],
    ],
)
def test_the_suggested_pattern_reads_what_is_there(root, names):
    for name in [*names, "people.csv"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    with pytest.raises(InputError, match="3 files such as") as refusal:
        load(root)
    pattern = str(refusal.value).partition("--feature-pattern '")[2].partition("'")[0]
    found = [match["subject"] for _, match in FilePattern(pattern, "", "").find(root)]
    assert len(set(found)) == 3 and all(label.lstrip("S").isdecimal() for label in found)
    assert what_is_there(root, [".npy"]) == ""


def label_image(path, origin=-50):
    affine = np.diag([20.0, 20, 20, 1])
    affine[:3, 3] = origin
    nib.save(nib.Nifti1Image((np.arange(125).reshape(5, 5, 5) % 21).astype("i2"), affine), path)
    return path


@pytest.mark.parametrize(
    ("table", "content"),
    [
        (None, ""),
        (
            "Mine_2mm.csv",
            "index,name\n" + "".join(f"{n},{name}\n" for n, name in enumerate(PARCELS, 1)),
        ),
        (
            "Mine_LUT.txt",
            "# colours\n"
            + "".join(
                f"{n}  {name} 1 2 3 0\n" for n, name in enumerate(["Unknown", *PARCELS, "unused"])
            ),
        ),
    ],
)
def test_a_label_image_in_mni_coordinates_is_drawn(root, tmp_path, table, content):
    if table:
        (tmp_path / table).write_text(content)
    space = load(
        root, *save(root, "abide.1D"), "--atlas", label_image(tmp_path / "Mine_2mm.nii.gz")
    ).space
    assert space.parcels == (tuple(PARCELS) if table else numbers.numbered(20))
    assert space.image.max() == 20


def test_a_label_image_elsewhere_needs_its_space(root, tmp_path):
    with pytest.raises(InputError, match="--atlas-space"):
        load(root, *save(root, "abide.1D"), "--atlas", label_image(tmp_path / "native.nii.gz", 0))


def test_a_model_brings_its_own_atlas(root, tmp_path):
    (tmp_path / "Mine.csv").write_text(
        "index,name\n" + "".join(f"{n},{name}\n" for n, name in enumerate(PARCELS, 1))
    )
    options, atlas = (
        save(root, "rows.npy", 12, series),
        ["--atlas", str(label_image(tmp_path / "Mine.nii.gz"))],
    )
    run([str(root), str(tmp_path / "out"), "group", *options, *QUICK, *atlas])
    apply = ["--apply", str(tmp_path / "out/group/main/models/model-whole-brain_train-all.npz")]
    for name, more in (("with", atlas), ("without", [])):
        run([str(root), str(tmp_path / name), "group", *options, *apply, *more, "--skip-reports"])
    first, second = (
        (tmp_path / name / "group/main/predictions.tsv").read_text() for name in ("with", "without")
    )
    assert first == second


def test_a_workbook_of_people_with_drop_motion_and_class_names(root):
    options = save(root, "series.npy")
    table = pd.DataFrame(
        {
            "Subject": [1, 2, 3, 4],
            "DX": [1, 2, 2, 1],
            "Age": [20.5, 30, 40, 50],
            "moves": [0.1, -9999, 0.3, 0.4],
            "QC": ["ok", "ok", "Fail", "ok"],
        }
    )
    table.to_excel(root / "people.xlsx", index=False, startrow=2)
    more = [
        "--target",
        "DX",
        "--class-names",
        "1=autism",
        "2=control",
        "--motion-column",
        "moves",
        "--drop",
        "qc=fail",
    ]
    people = load(root, *options, "--phenotypes", root / "people.xlsx", *more).people
    assert people.label.tolist()[:2] == ["autism", "control"]
    assert_allclose(people.mean_fd, [0.1, np.nan, 0.3, 0.4])
    assert people.reason.tolist() == ["", "", "qc is fail (--drop)", ""]
    (root / "people.xlsx").write_text("not a workbook")
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        read_phenotypes(root / "people.xlsx")


def freesurfer(root, people=4):
    save_people(root, people)
    ids, random = [f"sub-{n:02}" for n in range(1, people + 1)], np.random.default_rng(0)
    for side in ("lh", "rh"):
        columns = {
            f"{side}.aparc.thickness": ids,
            f"{side}_insula_thickness": random.normal(3, 0.1, people),
            "eTIV": 1.5e6,
            "BrainSegVol": np.arange(people) ** 2,
        }
        pd.DataFrame(columns)[:: 1 if side == "lh" else -1].to_csv(
            root / f"{side}.aparc.txt", sep="\t", index=False
        )
    return "--features", "table", "--feature-pattern", "*.aparc.txt"


def test_freesurfers_tables_are_joined_by_id(root):
    cohort = load(root, *freesurfer(root))
    assert cohort.space.columns == ("lh_insula_thickness", "BrainSegVol", "rh_insula_thickness")
    expected = pd.read_table(root / "rh.aparc.txt", index_col=0).rh_insula_thickness["sub-01"]
    assert edges(cohort, "sub-01")[2] == pytest.approx(expected)
    assert set(cohort.people.tiv) == {1500}


def volumes(root, people=20, factor=1, **more):
    save_people(root, people)
    values = factor * np.random.default_rng(0).normal(4000, 400, (people, 3)).round()
    table = pd.DataFrame(values, pd.RangeIndex(1, people + 1, name="id"), ["a", "b", "c"])
    table.assign(**more).to_csv(root / "volumes.csv")
    return "--features", "table", "--feature-pattern", "volumes.csv"


def test_running_numbers_are_no_features(root):
    numbers = {"X": range(1, 21), "Nr": np.arange(20) % 10, "scan": 500 + np.arange(20) * 7 % 20}
    assert load(root, *volumes(root, **numbers)).space.columns == ("a", "b", "c")


@pytest.mark.parametrize("factor", [1, 0.001])
def test_a_saved_model_takes_its_own_columns_and_notices_other_units(root, tmp_path, factor):
    run([str(root), str(tmp_path / "out"), "group", *volumes(root), *QUICK])
    model = tmp_path / "out/group/main/models/model-whole-brain_train-all.npz"
    options = volumes(new := tmp_path / "new", factor=factor, more=np.arange(20) ** 2)
    run([str(new), str(tmp_path / "applied"), "group", *options, "--apply", str(model)])
    applied = Results.load(tmp_path / "applied/group/main")
    assert applied.space.columns == ("a", "b", "c") and len(applied.tables["predictions"]) == 20
    both = load(root, *volumes(new, factor=factor), "--datasets", f"new={new}")
    for warnings in (applied.record["warnings"], both.warnings):
        assert any("1,000-fold" in warning for warning in warnings) == (factor != 1)


def test_a_second_copy_of_the_target_is_refused(root):
    options = freesurfer(root, 12)
    pd.read_table(root / "lh.aparc.txt").assign(code=[3, 7] * 6).to_csv(
        root / "lh.aparc.txt", index=False
    )
    with pytest.raises(InputError, match=r"'code'.*the same as sex"):
        load(root, *options)


@pytest.mark.parametrize(("target", "least"), [("sex", 0.7), ("age", 0.7)])
def test_real_volumes_run_as_a_table(shared, tmp_path, target, least):
    options = [
        "--features",
        "table",
        "--feature-pattern",
        "volumes.tsv",
        "--target",
        target,
        *QUICK,
    ]
    run([str(shared / "data/ixi"), str(tmp_path), "group", *options])
    results = Results.load(tmp_path / "group/main")
    assert len(results.space.columns) == 142 and results.headlines.score.item() > least


def test_abide_as_downloaded_gives_the_scores_of_its_bids_copy(real_dataset, tmp_path):
    loose, bids = real_dataset("abide-loose"), real_dataset("abide")
    pattern = [
        "--feature-pattern",
        "cpac/*/*_{subject}_rois_cc200.1D",
        "--phenotypes",
        str(next(loose.glob("*.csv"))),
    ]
    run(
        [
            str(loose),
            str(tmp_path / "loose"),
            "group",
            *QUICK,
            *pattern,
            "--sample-column",
            "SITE_ID",
            "--sex-coding",
            "1=male",
            "2=female",
            "--folds",
            "3",
        ]
    )
    run(
        [
            str(bids),
            str(tmp_path / "bids"),
            "group",
            *QUICK,
            "--sample-column",
            "site",
            "--folds",
            "3",
        ]
    )
    first, second = (
        Results.load(tmp_path / name / "group/main").scores for name in ("loose", "bids")
    )
    assert_allclose(first.score, second.score, atol=1e-6)


def test_maps_under_any_name_give_one_row_at_either_level(root, tmp_path):
    from nilearn.datasets import load_mni152_gm_template

    template = load_mni152_gm_template(4)
    save_people(root)
    for person in range(1, 5):
        values = template.get_fdata() * np.random.default_rng(person).uniform(
            0.5, 1, template.shape
        )
        nib.save(
            nib.Nifti1Image(values.astype("f4"), template.affine),
            root / f"S{person:04}_swc1t1avg.nii",
        )
    options = ["--features", "gray-matter", "--feature-pattern", "S{subject}_swc1t1avg.nii"]
    direct = load(root, *options)
    run(
        [
            str(root),
            str(tmp_path / "two"),
            "participant",
            *options,
            "--skip-reports",
            "--nprocs",
            "1",
        ]
    )
    extracted = load(root, "--features", "gray-matter", output=tmp_path / "two")
    assert direct.space.name == extracted.space.name == "swc1"
    assert_allclose(direct.features, extracted.features, atol=1e-4)


def test_maps_by_pattern_bring_the_head_size_of_their_reports(gray_matter_demo, tmp_path):
    options = ["--features", "gray-matter", "--participant-label", "0001", "0002"]
    pattern = "sub-{subject}/anat/mwp1*"
    direct = load(gray_matter_demo.study, *options, "--feature-pattern", pattern, output=tmp_path)
    extracted = load(gray_matter_demo.results, *options, output=tmp_path)
    assert (direct.people.tiv > 1000).all()
    assert_allclose(direct.people.tiv, extracted.people.tiv)
