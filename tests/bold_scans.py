"""Small simulated BOLD runs with a known connectome, written in each layout."""

import json
from functools import cache

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel import cifti2

from bids_app.settings import ParticipantSettings, ScanSelection

SPACE = "MNI152NLin6Asym"
SHAPE = (23, 28, 23)
AFFINE = nib.affines.from_matvec(8 * np.eye(3), [-88, -122, -70])
NAMES = [f"parcel{number}" for number in range(1, 7)]
MOTION = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]
GRAYORDINATES = cifti2.BrainModelAxis.from_surface(
    np.arange(70), 80, "CortexLeft"
) + cifti2.BrainModelAxis.from_mask(np.ones((2, 2, 2)), "ThalamusLeft", AFFINE)
DENSE_LABELS = np.r_[np.zeros(10), np.repeat(np.arange(1, 6), 12), np.full(8, 6)].astype(int)

LABELS = np.zeros(SHAPE, np.int16)
for number, (x, y) in enumerate([(x, y) for x in (2, 18) for y in (6, 12, 18)], 1):
    LABELS[x : x + 3, y : y + 4, 12:16] = number


@cache
def white_matter():
    from nilearn.datasets import load_mni152_wm_template

    template = load_mni152_wm_template()
    points = np.moveaxis(np.indices(SHAPE), 0, -1)
    voxels = nib.affines.apply_affine(np.linalg.inv(template.affine) @ AFFINE, points)
    return template.get_fdata()[tuple(np.moveaxis(voxels.round().astype(int), -1, 0))] > 0.5


class Scan:
    """Parcel signals plus tissue noise, and the connectome that removing the noise gives."""

    def __init__(self, seed=0, volumes=60):
        rng = np.random.default_rng(seed)
        self.confounds = pd.DataFrame(
            rng.normal(size=(volumes, 3)), columns=["white_matter", "csf", "global_signal"]
        )
        self.confounds[MOTION] = rng.normal(size=(volumes, 6)) * ([0.02] * 3 + [0.0004] * 3)
        steps = self.confounds[MOTION].diff().abs()
        self.confounds["framewise_displacement"] = steps @ np.array([1, 1, 1, 50, 50, 50])
        tissue = self.confounds[["white_matter", "csf"]].to_numpy()
        drift = np.cos(np.pi * (np.arange(volumes) + 0.5) / volumes)
        design = np.column_stack([np.ones(volumes), tissue, drift])
        neural = rng.normal(size=(volumes, 6)) @ rng.normal(size=(6, 6))
        neural -= design @ np.linalg.lstsq(design, neural)[0]
        self.connectome = np.corrcoef(neural.T)
        self.signals = 1000 + 10 * (neural + tissue @ rng.normal(2, 1, (2, 6)))
        self.tissue = 800 + 10 * tissue

    def voxels(self, white=None):
        """Whatever is neither parcel nor white matter holds the CSF signal."""
        white = white_matter() if white is None else white
        kinds = np.where(LABELS, LABELS + 1, np.where(white, 0, 1))
        return np.vstack([self.tissue.T, self.signals.T]).astype(np.float32)[kinds]

    def parcels_only(self):
        return np.vstack([0 * self.signals[:, 0], self.signals.T]).astype(np.float32)[LABELS]

    def save_dense(self, path):
        values = np.column_stack([self.tissue[:, 0], self.signals])[:, DENSE_LABELS]
        time = cifti2.SeriesAxis(0, 2.0, len(values))
        path.parent.mkdir(parents=True, exist_ok=True)
        nib.save(cifti2.Cifti2Image(values.astype(np.float32), (time, GRAYORDINATES)), path)


def save_image(path, values, affine=AFFINE, dtype=None):
    image = nib.Nifti1Image(values, affine, dtype=dtype)
    if values.ndim == 4:
        image.header.set_zooms((*image.header.get_zooms()[:3], 2.0))
        image.header.set_xyzt_units("mm", "sec")
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image, path)
    return path


def save_atlas(folder, space=SPACE, labels=LABELS):
    path = save_image(folder / f"tpl-{space}_atlas-Six_dseg.nii.gz", labels)
    table = pd.DataFrame({"index": range(1, 7), "name": NAMES})
    table.to_csv(folder / f"tpl-{space}_atlas-Six_dseg.tsv", sep="\t", index=False)
    return path


def save_dense_atlas(folder):
    table = {key: (name, (0, 0, 0, 1)) for key, name in enumerate(["???", *NAMES])}
    axes = (cifti2.LabelAxis(["six"], [table]), GRAYORDINATES)
    path = folder / "atlas-Six_dseg.dlabel.nii"
    nib.save(cifti2.Cifti2Image(DENSE_LABELS[None].astype(np.float32), axes), path)
    return path


def save_fmriprep(root, scan, name="sub-01_task-rest", space=SPACE, voxels=None, affine=AFFINE):
    """Write a run and its confounds, and return the image's path."""
    folder = root.joinpath(*[p for p in name.split("_") if p[:4] in ("sub-", "ses-")], "func")
    stem = f"{name}_space-{space}_desc-preproc_bold" if space else f"{name}_desc-preproc_bold"
    voxels = scan.parcels_only() if voxels is None else voxels
    image = save_image(folder / f"{stem}.nii.gz", voxels, affine)
    (folder / f"{stem}.json").write_text(json.dumps({"RepetitionTime": 2.0}))
    table = folder / f"{name}_desc-confounds_timeseries.tsv"
    scan.confounds.to_csv(table, sep="\t", index=False, na_rep="n/a")
    return image


def save_hcp(root, scan, subject="100206", run="REST1_LR", ending="clean", white=None):
    """Write a run as a volume and as CIFTI, and return its folder."""
    folder = root / subject / "MNINonLinear/Results" / f"rfMRI_{run}"
    flip = nib.affines.from_matvec(np.diag([-1, 1, 1]), [SHAPE[0] - 1, 0, 0])
    stem = f"{folder}/rfMRI_{run}"
    image = folder / f"rfMRI_{run}_hp2000_{ending}.nii.gz"
    save_image(image, scan.voxels(white)[::-1], AFFINE @ flip)
    scan.save_dense(folder / f"rfMRI_{run}_Atlas_MSMAll_hp2000_{ending}.dtseries.nii")
    motion = scan.confounds[MOTION] * ([1] * 3 + [180 / np.pi] * 3)
    np.savetxt(folder / "Movement_Regressors.txt", np.hstack([motion, motion.diff().fillna(0)]))
    np.savetxt(f"{stem}_WM.txt", scan.signals[:, 0])  # from before FIX, and not to be used
    return folder


def settings_for(bids_dir, output_dir, atlas=None, people=(), **options):
    defaults = {
        "work_dir": output_dir / "work",
        "nprocs": 1,
        "mem_mb": 4000,
        "skip_reports": True,
        "scans": ScanSelection(participant_label=people),
    }
    return ParticipantSettings(
        bids_dir=bids_dir, output_dir=output_dir, atlas=atlas and str(atlas), **defaults | options
    )


def read_results(output_dir, ending="relmat.tsv"):
    """Return the tables or sidecars with this ending, by the name of their run."""
    results = {}
    for path in sorted(output_dir.glob(f"sub-*/**/sub-*{ending}")):
        name = path.name.partition("_space-")[0]
        assert name not in results
        if path.suffix == ".json":
            results[name] = json.loads(path.read_text())
        else:
            index = None if "timeseries" in ending else "Node"
            results[name] = pd.read_csv(path, sep="\t", index_col=index)
    return results
