import json
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from nibabel.cifti2 import BrainModelAxis, LabelAxis

from bids_app.atlases import (
    MAX_PARCELS,
    atlas_spaces,
    labels_on_grayordinates,
    labels_on_grid,
    load_atlas,
    write_atlas,
    written_atlas,
)
from bids_app.errors import ExitCode, InputError

SPACE = "MNI152NLin6Asym"
AFFINE = from_matvec(2 * np.eye(3), [-8, -10, -6])
LABELS = np.random.default_rng(0).choice([0, 3, 10, 200], (9, 10, 7)).astype(np.int16)
POSITIONS = np.searchsorted([0, 3, 10, 200], LABELS)
TABLE = "index\tname\n3\t7Networks_LH_Vis_1\n10\tRH_Default_PFC_2\n200\tAmygdala\n"
NAMES = ("7Networks_LH_Vis_1", "RH_Default_PFC_2", "Amygdala")
ORIENTATIONS = st.tuples(st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3)).map(
    np.column_stack
)


def make(folder, labels=LABELS, table=TABLE, stem=f"tpl-{SPACE}_atlas-Own_dseg", turn=None):
    folder.mkdir(exist_ok=True)
    image = nib.Nifti1Image(labels, AFFINE)
    nib.save(image if turn is None else image.as_reoriented(turn), folder / f"{stem}.nii.gz")
    if table is not None:
        (folder / f"{stem}.tsv").write_text(table)
    return str(folder / f"{stem}.nii.gz")


def make_dlabel(path, grayordinates, values):
    names = {key: (f"parcel {key}", (0, 0, 0, 1)) for key in range(10)}
    axes = LabelAxis(["map"], [names]), grayordinates
    nib.save(nib.Cifti2Image(np.float32([values]), axes), path)
    return str(path)


def cortex(side, vertices, mesh=6):
    return BrainModelAxis.from_surface(vertices, mesh, f"cortex_{side}")


def thalamus(voxels, affine):
    return BrainModelAxis("thalamus_left", np.array(voxels), None, affine, (3, 1, 1))


def test_an_atlas_is_read_with_its_networks(tmp_path):
    path = make(tmp_path)
    atlas = load_atlas(path, *atlas_spaces(path, None))
    assert (atlas.name, atlas.space, atlas.indices) == ("Own", SPACE, (3, 10, 200))
    assert (atlas.names, atlas.networks) == (NAMES, ("Vis", "Default", ""))
    assert np.array_equal(labels_on_grid(atlas, LABELS.shape, AFFINE), POSITIONS)


def test_a_spreadsheets_table_with_background_and_unused_rows(tmp_path):
    table = "My atlas\n\nName;Index;Network\nc;200;Deep\nnone;0;\nb;10.0;n/a\nd;7;\na;3;Vis\n"
    atlas = load_atlas(make(tmp_path, table=table), SPACE)
    assert (atlas.names, atlas.networks) == (("a", "d", "b", "c"), ("Vis", "", "", "Deep"))
    assert set(np.unique(labels_on_grid(atlas, LABELS.shape, AFFINE))) == {0, 1, 3, 4}


def test_float_labels_with_a_nan_background_and_a_fourth_axis(tmp_path):
    labels = np.where(LABELS, LABELS, np.nan)[..., None]
    atlas = load_atlas(make(tmp_path, labels), SPACE)
    assert np.array_equal(labels_on_grid(atlas, LABELS.shape, AFFINE), POSITIONS)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"table": "3\ta\n10\tb\n200\tc\n"}, "columns index and name"),
        ({"table": TABLE.replace("200", "199")}, "does not name, such as 200"),
        ({"table": TABLE + "3\tagain\n"}, "line 5"),
        ({"table": TABLE + "x\tother\n"}, "index 'x'"),
        ({"table": TABLE + "4\tAmygdala\n"}, "names 2 parcels 'Amygdala'"),
        ({"table": TABLE + "4\n"}, "no name"),
        ({"table": TABLE + "".join(f"{300 + i}\tp{i}\n" for i in range(MAX_PARCELS))}, "3 to 2000"),
        ({"labels": LABELS * 0}, "0 parcels"),
        ({"labels": LABELS / 7}, "not a label image"),
        ({"labels": -LABELS}, "not a label image"),
        ({"labels": np.stack([LABELS] * 2, -1)}, "one 3-D volume"),
    ],
)
def test_a_bad_atlas_is_refused_by_name(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        load_atlas(make(tmp_path, **change), SPACE)
    assert "atlas-Own_dseg" in str(refusal.value)


def test_an_atlas_stays_in_its_space(tmp_path):
    named, unnamed = make(tmp_path), make(tmp_path, stem="my parcels")
    with pytest.raises(InputError, match="not in MNI152NLin2009cAsym"):
        load_atlas(named, "MNI152NLin2009cAsym")
    with pytest.raises(InputError, match="--atlas-space"):
        atlas_spaces(unnamed, None)
    with pytest.raises(InputError, match="not the name of a space"):
        atlas_spaces(unnamed, "../x")
    with pytest.raises(InputError, match="neither a file") as refusal:
        atlas_spaces("Schaefer", None)
    assert refusal.value.exit_code == ExitCode.MISSING_INPUT
    assert atlas_spaces(unnamed, SPACE) == (SPACE,)
    assert load_atlas(unnamed, SPACE).name == "myparcels"


def test_resampling_agrees_with_nilearn(tmp_path):
    from nilearn.image import resample_img

    turn = nib.eulerangles.euler2mat(0.2, -0.1, 0.3)
    affine, shape = from_matvec(1.37 * turn, [-12.1, -14.3, -9.2]), (20, 22, 16)
    # The border keeps clear of nilearn's rule that the outer half voxel is outside.
    corner = AFFINE @ from_matvec(np.eye(3), [-1, -1, -1])
    padded = nib.Nifti1Image(np.pad(POSITIONS, 1).astype(np.int16), corner)
    expected = resample_img(padded, affine, shape, interpolation="nearest").get_fdata()
    found = labels_on_grid(load_atlas(make(tmp_path), SPACE), shape, affine)
    assert (expected > 0).mean() > 0.1
    assert (found == expected).mean() > 0.998  # all but near ties


@given(ORIENTATIONS, ORIENTATIONS, st.sampled_from([1, 2, 2.4, 3]))
def test_storage_order_changes_nothing_even_at_ties(tmp_path_factory, of_atlas, of_data, size):
    folder = tmp_path_factory.mktemp("atlas")
    affine, shape = from_matvec(size * np.eye(3), [-9, -11, -7]), (8, 9, 6)
    expected = nib.Nifti1Image(
        labels_on_grid(load_atlas(make(folder), SPACE), shape, affine), affine
    )
    stored = expected.as_reoriented(of_data)
    atlas = load_atlas(make(folder, turn=of_atlas), SPACE)
    found = labels_on_grid(atlas, stored.shape, stored.affine.astype(np.float32))
    assert found.any()
    assert np.array_equal(found, stored.dataobj)


def test_grayordinates_are_matched_by_place_not_by_order(tmp_path):
    ras, las = np.diag([2.0, 2, 2, 1]), from_matvec(np.diag([-2.0, 2, 2]), [4, 0, 0])
    known = (
        cortex("left", [0, 1, 2]) + cortex("right", [0, 1]) + thalamus([[0, 0, 0], [1, 0, 0]], ras)
    )
    path = make_dlabel(tmp_path / "own.dlabel.nii", known, [1, 2, 0, 4, 5, 7, 8])
    atlas = load_atlas(path, *atlas_spaces(path, None))
    data = thalamus([[2, 0, 0], [0, 0, 0]], las) + cortex("right", [1, 4]) + cortex("left", [1, 0])
    assert atlas.space == "fsLR"
    assert atlas.names == tuple(f"parcel {key}" for key in (1, 2, 4, 5, 7, 8))
    assert labels_on_grayordinates(atlas, data).tolist() == [5, 0, 4, 0, 2, 1]
    with pytest.raises(InputError, match="mesh of 6 vertices"):
        labels_on_grayordinates(atlas, cortex("left", [0], mesh=9))
    with pytest.raises(InputError, match="cannot be applied to a volume"):
        labels_on_grid(atlas, LABELS.shape, AFFINE)
    with pytest.raises(InputError, match="dlabel"):
        labels_on_grayordinates(load_atlas(make(tmp_path), SPACE), data)


def test_a_dlabel_with_an_all_zero_pixdim(tmp_path, capfd):
    path = tmp_path / "own.dlabel.nii"
    make_dlabel(path, cortex("left", [0, 1, 2]), [3, 2, 1])
    content = bytearray(path.read_bytes())
    content[104:168] = bytes(64)
    path.write_bytes(content)
    write_atlas(load_atlas(str(path), "fsLR"), tmp_path / "out")
    atlas = written_atlas(tmp_path / "out", "own")
    assert labels_on_grayordinates(atlas, cortex("left", [0, 1, 2])).tolist() == [3, 2, 1]
    assert capfd.readouterr().err == ""
    path.write_bytes(content[:-6])
    with pytest.raises(InputError, match="cannot be read"):
        load_atlas(str(path), "fsLR")


def test_the_real_dlabel(shared):
    (path,) = (shared / "data/atlases").glob("*.dlabel.nii")
    atlas, image = load_atlas(str(path), "fsLR"), nib.load(path)
    assert len(atlas.names) == 432
    assert len(set(atlas.networks) - {""}) == 7
    found = labels_on_grayordinates(atlas, image.header.get_axis(1))
    assert np.array_equal(found, image.get_fdata()[0])


def test_a_written_atlas_reads_back(tmp_path):
    table = 'index\tname\tnetwork\n3\t"say ""a"""\tA\n10\t=1+1\t\n200\tné, 2\tB\n'
    atlas = load_atlas(make(tmp_path, table=table), SPACE)
    assert written_atlas(tmp_path / "out", "Own") is None
    write_atlas(atlas, tmp_path / "out")
    again = written_atlas(tmp_path / "out", "Own")
    assert again.names == ('say "a"', "=1+1", "né, 2")
    assert (again.indices, again.networks, again.space) == (atlas.indices, ("A", "", "B"), SPACE)
    assert np.array_equal(labels_on_grid(again, LABELS.shape, AFFINE), POSITIONS)
    assert json.loads((tmp_path / "out/atlas-Own_description.json").read_text())["Name"] == "Own"


def test_another_atlas_never_takes_a_written_ones_name(tmp_path):
    out = tmp_path / "out"
    written = write_atlas(load_atlas(make(tmp_path), SPACE), out)
    before = written.read_bytes()
    write_atlas(load_atlas(make(tmp_path / "las", turn=[[0, -1], [1, 1], [2, 1]]), SPACE), out)
    renamed = TABLE.replace("Amygdala", "Insula")
    for change in (
        {"labels": LABELS[::-1]},
        {"table": renamed},
        {"table": renamed, "stem": "tpl-Other_atlas-Own_dseg"},
    ):
        path = make(tmp_path / "other", **change)
        with pytest.raises(InputError, match="different atlas"):
            write_atlas(load_atlas(path, *atlas_spaces(path, None)), out)
    assert written.read_bytes() == before


def test_of_concurrent_jobs_with_two_atlases_one_side_wins(tmp_path):
    atlases = [load_atlas(make(tmp_path / str(s), LABELS[::s]), SPACE) for s in (1, -1)]
    with ThreadPoolExecutor(8) as pool:
        jobs = [pool.submit(write_atlas, atlas, tmp_path / "out") for atlas in atlases * 4]
    won = [job.exception() is None for job in jobs]
    assert won in ([True, False] * 4, [False, True] * 4)
    kept = labels_on_grid(written_atlas(tmp_path / "out", "Own"), LABELS.shape, AFFINE)
    assert np.array_equal(kept, POSITIONS if won[0] else POSITIONS[::-1])
