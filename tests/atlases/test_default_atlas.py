"""The default atlas. Every address is replaced by a server on loopback."""

import dataclasses
import json
import logging
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine, from_matvec

from bids_app.atlases import DEFAULT_ATLAS, default, label_volume, load_atlas, write_atlas
from bids_app.atlases.download import Downloads, md5
from bids_app.cli.atlas import main
from bids_app.cli.main import run
from bids_app.errors import ExitCode, InputError
from tests.atlases.composite import moved, write_composite

NATIVE, WARPED = "MNI152NLin6Asym", "MNI152NLin2009cAsym"
AFFINE = from_matvec(np.diag([6.0, 6, 6]), [-63, -60, -30])
MIRROR = [[0, -1], [1, 1], [2, 1]]
SCHAEFER = "res-02_atlas-Schaefer2018_desc-400Parcels17Networks_dseg.nii.gz"
NAMES = {
    "schaefer": f"tpl-{NATIVE}/tpl-{NATIVE}_{SCHAEFER}",
    "schaefer_2009c": f"tpl-{WARPED}/tpl-{WARPED}_{SCHAEFER}",
    "transform": f"tpl-{WARPED}/tpl-{WARPED}_from-{NATIVE}_mode-image_xfm.h5",
    "brainnetome": "BNA-maxprob-thr25-2mm.nii.gz",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Stand-ins with the real files' labels and sides."""
    folder = tmp_path_factory.mktemp("published")
    cortex, deep = np.zeros((2, 22, 20, 12), np.int16)
    cortex[1, :, :10] = np.arange(1, 201).reshape(20, 10)
    cortex[-2, :, :10] = cortex[1, :, :10] + 200
    deep[6:9, 4:16, 3:9] = np.kron(np.arange(211, 247, 2).reshape(6, 3), np.ones((2, 2)))
    deep[13:16, 4:16, 3:9] = deep[6:9, 4:16, 3:9] + 1
    deep[10, 0, 0], deep[1, 0, 0] = 210, 211  # one to leave out, one that overlaps the cortex
    paths = {"transform": write_composite(folder / "xfm.h5")}
    for role, labels in (("schaefer", cortex), ("schaefer_2009c", cortex), ("brainnetome", deep)):
        paths[role] = folder / f"{role}.nii.gz"
        nib.save(nib.Nifti1Image(labels, AFFINE), paths[role])
    return paths


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path[1:]
        self.server.asked.append(name)
        if name not in self.server.content:
            self.send_error(404)
            return
        content = self.server.content[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if name in self.server.cut else content)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """One for all tests, as it takes seconds to index its folder."""
    return Downloads(tmp_path_factory.mktemp("scratch"), offline=True).templateflow


def forget_downloads(client):
    """Each real command has a new client, in an empty folder."""
    for name in NAMES.values():
        if (fetched := client.cache.config.root / name).exists():
            fetched.write_bytes(b"")


@pytest.fixture(autouse=True)
def server(files, client, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.cut, server.content = [], set(), {}
        address = f"http://127.0.0.1:{server.server_port}"
        for role, source in list(default.SOURCES.items()):
            url = source.url and f"{address}/{NAMES[role]}"
            local = dataclasses.replace(source, url=url, md5=md5(files[role]))
            monkeypatch.setitem(default.SOURCES, role, local)
            server.content[NAMES[role]] = files[role].read_bytes()
        client.cache.config.s3_root = address
        forget_downloads(client)
        monkeypatch.setattr(Downloads, "templateflow", client)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("TEMPLATEFLOW_HOME", str(tmp_path / "templateflow"))
        monkeypatch.setenv("PARCELWISE_ATLAS_DIR", str(tmp_path / "atlas"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def command(capsys, monkeypatch):
    logger = logging.getLogger("bids_app")
    for attribute in ("handlers", "propagate", "level"):  # which the command changes
        monkeypatch.setattr(logger, attribute, getattr(logger, attribute))

    def call(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, "".join(capsys.readouterr())

    return call


def test_downloading_prepares_both_spaces_once(command, server, files, tmp_path):
    code, said = command()
    assert code == 0
    assert said.index("non-commercial") < said.index("Downloading")
    assert sorted(server.asked) == sorted(server.content)
    native, warped = load_atlas(None, NATIVE), load_atlas(DEFAULT_ATLAS, WARPED)
    assert native.indices == warped.indices == tuple(range(1, 437))
    assert native.names[::435] == ("17Networks_LH_VisCent_ExStr_1", "lPFtha_R")
    assert native.networks[399:401] == ("TempPar", "Subcortex")
    labels = label_volume(native)[0]
    assert (labels[1, 0, 0], labels[10, 0, 0], labels[7, 4, 3], labels[14, 4, 3]) == (
        1,
        0,
        401,
        402,
    )

    moved_labels = label_volume(warped)[0]
    voxels = np.argwhere(moved_labels > 400)
    origins = apply_affine(np.linalg.inv(AFFINE), moved(apply_affine(AFFINE, voxels)))
    deep = nib.load(files["brainnetome"]).get_fdata()[*origins.round().astype(int).T]
    assert (moved_labels[*voxels.T] == deep + 190).mean() > 0.99
    assert not np.array_equal(moved_labels, labels)

    assert command()[0] == 0
    assert len(server.asked) == 4
    assert not list((tmp_path / "atlas").glob("**/*.h5"))


def test_outputs_record_the_terms_and_which_files_were_used(command, files, tmp_path):
    command("--schaefer", files["schaefer"])
    image = write_atlas(load_atlas(None, NATIVE), tmp_path / "out")
    sidecar = json.loads(image.with_suffix("").with_suffix(".json").read_text())
    assert sidecar["PreparedFrom"] == [
        {"File": "schaefer.nii.gz", "MD5": md5(files["schaefer"])},
        {
            "File": "BNA-maxprob-thr25-2mm.nii.gz",
            "MD5": md5(files["brainnetome"]),
            "URL": default.SOURCES["brainnetome"].url,
        },
    ]
    assert (
        "non-commercial" in (tmp_path / f"out/atlas-{DEFAULT_ATLAS}_description.json").read_text()
    )


@pytest.mark.parametrize("role", NAMES)
@pytest.mark.parametrize(
    ("fault", "cause"), [("cut", "IncompleteRead"), ("gone", "404"), ("changed", "MD5")]
)
def test_a_bad_download_leaves_nothing(
    command, server, client, files, tmp_path, role, fault, cause
):
    name = NAMES[role]
    if fault == "cut":
        server.cut.add(name)
    elif fault == "gone":
        del server.content[name]
    else:
        server.content[name] = b"<html>Please sign in</html>"
    code, said = command("--space", NATIVE if role == "schaefer" else WARPED)
    assert code == ExitCode.IO
    assert cause in said and f"{default.SOURCES[role].option} FILE" in said
    assert not list((tmp_path / "atlas").iterdir())
    assert not (tmp_path / "templateflow").exists()
    server.cut.clear()
    server.content[name] = files[role].read_bytes()
    forget_downloads(client)
    assert command("--space", NATIVE if role == "schaefer" else WARPED)[0] == 0


def test_a_cut_file_in_templateflows_cache_is_not_used(command, server, files, tmp_path):
    cut = tmp_path / "templateflow" / NAMES["schaefer"]
    cut.parent.mkdir(parents=True)
    cut.write_bytes(files["schaefer"].read_bytes()[:-20])
    code, said = command("--space", NATIVE)
    assert code == 0 and f"{cut} is cut or changed" in said
    assert NAMES["schaefer"] in server.asked


def test_it_works_where_no_home_can_be_written(files, tmp_path):
    (tmp_path / "file").touch()  # under which even root can make no folder
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "TEMPLATEFLOW_HOME"], f"{tmp_path}/file/x")
    given = ["--schaefer", files["schaefer"], "--brainnetome", files["brainnetome"]]
    program = Path(sys.executable).with_name("parcelwise-atlas")
    subprocess.run([program, "--offline", *given], env=os.environ | nowhere, check=True)
    table = pd.read_csv(load_atlas(None, NATIVE).path.with_suffix("").with_suffix(".tsv"), sep="\t")
    first = ["17Networks_LH_VisCent_ExStr_1", *apply_affine(AFFINE, [1, 0, 0])]
    assert table.set_index("index").loc[1, ["name", "x", "y", "z"]].tolist() == first


def test_templateflows_cache_is_used_and_its_stubs_are_not(command, server, files, tmp_path):
    for role in ("schaefer", "schaefer_2009c", "transform"):
        path = tmp_path / "templateflow" / NAMES[role]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"" if role == "transform" else files[role].read_bytes())
    code, said = command("--offline", "--brainnetome", files["brainnetome"])
    assert (code, server.asked) == (ExitCode.MISSING_INPUT, [])
    assert "--transform FILE" in said
    assert len(load_atlas(None, NATIVE).names) == 436
    assert command("--brainnetome", files["brainnetome"])[0] == 0
    assert server.asked == [NAMES["transform"]]


@pytest.mark.parametrize("role", ["schaefer", "brainnetome"])
def test_a_mirrored_or_mistaken_file_is_refused(command, files, tmp_path, role):
    image = nib.load(files[role])
    nib.save(nib.Nifti1Image(image.dataobj[::-1], AFFINE), tmp_path / "mirrored.nii")
    nib.save(image, tmp_path / f"tpl-{WARPED}_dseg.nii")
    other = files["schaefer" if role == "brainnetome" else "brainnetome"]
    for path in (tmp_path / "mirrored.nii", tmp_path / f"tpl-{WARPED}_dseg.nii", other):
        code, said = command(f"--{role}", path)
        assert code == ExitCode.BAD_DATA
        assert f"{path} is " in said


def test_the_transform_for_the_other_direction_is_refused(command, tmp_path):
    backwards = write_composite(tmp_path / f"tpl-{NATIVE}_from-{WARPED}_mode-image_xfm.h5")
    code, said = command("--transform", backwards)
    assert code == ExitCode.BAD_DATA
    assert f"Give the file for {WARPED}" in said


def test_an_unprepared_run_says_what_to_do(server):
    with pytest.raises(InputError, match=f"`parcelwise-atlas --space {WARPED}`") as refusal:
        load_atlas(None, WARPED)
    assert (refusal.value.exit_code, server.asked) == (ExitCode.MISSING_INPUT, [])


def test_a_prepared_atlas_needs_no_heavy_import(command, tmp_path):
    command("--space", NATIVE)
    script = f"""
import sys, numpy
from bids_app.atlases import labels_on_grid, load_atlas
labels_on_grid(load_atlas(None, "{NATIVE}"), (2, 2, 2), numpy.eye(4))
unwanted = {{"templateflow", "nilearn", "nitransforms", "pooch"}}
assert not unwanted & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert not (tmp_path / "templateflow").exists()


@pytest.fixture
def real(shared, command):
    folder = shared / "data/atlases"
    (schaefer,), brainnetome = (
        folder.glob("*17Networks*.nii.gz"),
        folder / "BN_Atlas_246_2mm.nii.gz",
    )
    assert command("--offline", "--schaefer", schaefer, "--brainnetome", brainnetome)[0] == 0
    cortex, deep = (np.asarray(nib.load(path).dataobj, int) for path in (schaefer, brainnetome))
    assert ((cortex > 0) & (deep > 210)).sum() == 313
    labels = np.where(cortex > 0, cortex, np.where(deep > 210, deep + 190, 0))
    return nib.Nifti1Image(labels.astype(np.int16), nib.load(schaefer).affine)


def test_the_real_files_give_436_named_parcels(real, shared):
    atlas = load_atlas(None, NATIVE)
    labels, affine = label_volume(atlas)
    expected = real.as_reoriented(MIRROR)
    assert np.array_equal(labels, expected.dataobj)
    assert np.array_equal(affine, expected.affine)
    assert len(np.unique(labels)) == 437
    lookup = (shared / "data/atlases/BN_Atlas_246_LUT.txt").read_text().splitlines()
    assert list(atlas.names[400:]) == [line.split()[1] for line in lookup[211:247]]


def test_the_real_seven_network_order_is_refused(command, shared, tmp_path):
    image = nib.load(next((shared / "data/atlases").glob(f"*Tian*{NATIVE}*")))
    cortex = (image.get_fdata() - 32).clip(0).astype(np.int16)
    nib.save(nib.Nifti1Image(cortex, image.affine), tmp_path / "seven.nii")
    assert "17-network order" in command("--schaefer", tmp_path / "seven.nii")[1]


def test_a_2_mm_run_gives_one_connectome_however_it_is_stored(real, tmp_path):
    signals = np.random.default_rng(0).normal(1000, 10, (437, 30)).astype(np.float32)
    signals[0] = 0
    right_to_left = nib.Nifti1Image(signals[np.asarray(real.dataobj)], real.affine)
    right_to_left.header.set_zooms((2, 2, 2, 2))
    for person, bold in (("las", right_to_left), ("ras", right_to_left.as_reoriented(MIRROR))):
        folder = tmp_path / f"fmriprep/sub-{person}/func"
        folder.mkdir(parents=True)
        assert nib.aff2axcodes(bold.affine) == tuple(person.upper())
        nib.save(bold, folder / f"sub-{person}_task-rest_space-{NATIVE}_desc-preproc_bold.nii")
    folders = [str(tmp_path / "fmriprep"), str(tmp_path / "out")]
    run([*folders, "participant", "--denoise", "none", "--nprocs", "1", "--skip-reports"])
    las, ras = (
        pd.read_csv(path, sep="\t", index_col=0)
        for path in sorted((tmp_path / "out").glob(f"**/*atlas-{DEFAULT_ATLAS}*_relmat.tsv"))
    )
    pd.testing.assert_frame_equal(las, ras, check_exact=True)
    np.testing.assert_allclose(las, np.corrcoef(signals[1:]), atol=1e-4)
