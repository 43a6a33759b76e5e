"""A run's confounds, under the names that fMRIPrep gives them today."""

import json
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from bids_app.errors import InputError
from bids_app.formats.text_tables import column_key, is_missing, read_user_table
from bids_app.inputs.bold.run import RunInputs

MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
DISPLACEMENT = "framewise_displacement"
HEAD_RADIUS_MM = 50  # Power et al. 2012

# The names of 1.0 and 1.1, in lower case.
_OLD_NAMES = {
    r"([xyz])": r"trans_\1",
    r"rot([xyz])": r"rot_\1",
    "whitematter": "white_matter",
    "globalsignal": "global_signal",
    "stddvars": "std_dvars",
    "framewisedisplacement": DISPLACEMENT,
    r"acompcor(\d+)": r"a_comp_cor_\1",
    r"nonsteadystateoutlier(\d+)": r"non_steady_state_outlier\1",
}
_USED = re.compile(
    rf"(trans|rot)_[xyz]|csf|white_matter|global_signal|std_dvars|{DISPLACEMENT}"
    r"|(cosine|non_steady_state_outlier|[ac]_comp_cor)_?\d+"
)
# Realignment parameters have no header, so their name says what the first six columns are, and
# the factor that turns the rotations into radians.
_MOTION_FILES = {
    "rp_*.txt": (MOTION, 1),
    "*.par": (MOTION[3:] + MOTION[:3], 1),
    "Movement_Regressors.txt": (MOTION, np.pi / 180),
}
_FIXED_COMPONENTS = 6  # all that fMRIPrep wrote before 1.4, from the combined mask


@dataclass(frozen=True, eq=False)
class Confounds:
    """Columns of (volumes,). `origin` is the file to name when one is missing or unusable."""

    origin: Path
    length: int
    columns: dict[str, np.ndarray]
    is_table: bool = False

    def numbered(self, stem: str) -> list[str]:
        """List the columns of a family, such as cosine00, cosine01 ..., by their number."""
        matches = [re.fullmatch(rf"{stem}_?(\d+)", name) for name in self.columns]
        return [match[0] for match in sorted(filter(None, matches), key=lambda m: int(m[1]))]

    def combined_compcor(self) -> list[str]:
        """List the aCompCor components of white matter and CSF together, strongest first."""
        names = self.numbered("a_comp_cor")
        if len(names) <= _FIXED_COMPONENTS or self.numbered("c_comp_cor"):
            return names
        # From 1.4 to 20.2, three masks' components share one name, in no fixed order.
        sidecar = self.origin.with_suffix(".json")
        try:
            described = json.loads(sidecar.read_bytes())
            return [name for name in names if described[name]["Mask"] == "combined"]
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{sidecar} is missing or does not give each aCompCor component's mask. "
                "Restore fMRIPrep's file, or choose another --denoise."
            ) from error


def read_confounds(run: RunInputs, length: int) -> Confounds:
    """Read whatever confounds a run of `length` volumes has, which may be none."""
    if run.confounds:
        confounds = Confounds(run.confounds, length, _read_table(run.confounds), is_table=True)
    elif run.motion:
        confounds = Confounds(run.motion, length, _read_motion(run.motion))
    else:
        return Confounds(run.image, length, {})
    for values in confounds.columns.values():
        if len(values) != length:
            raise InputError(
                f"{confounds.origin} has {len(values)} rows, but {run.image.name} has {length} "
                "volumes. If volumes were cut from one, cut them from the other too."
            )
    return replace(confounds, columns=confounds.columns | _displacement(confounds.columns))


def _displacement(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Compute the framewise displacement from the motion parameters, where none is given."""
    if not columns.keys() >= set(MOTION):
        return {}
    steps = np.abs(np.diff([columns[name] for name in MOTION], prepend=np.nan))
    computed = steps[:3].sum(0) + HEAD_RADIUS_MM * steps[3:].sum(0)
    given = columns.get(DISPLACEMENT, computed)
    # A column of zeros is as empty as one of n/a.
    return {DISPLACEMENT: np.where(np.isnan(given) | ~(given > 0).any(), computed, given)}


def _read_table(path: Path) -> dict[str, np.ndarray]:
    table = read_user_table(path, expected=("csf", "trans_x", "rotx", DISPLACEMENT))
    columns = {}
    for column, cells in zip(table.columns, table.to_numpy().T.tolist(), strict=True):
        if _USED.fullmatch(name := _modern_name(column)):
            try:
                columns[name] = np.array([np.nan if is_missing(c) else float(c) for c in cells])
            except ValueError as error:
                raise InputError(
                    f"{path} has something other than a number in {column} ({error}). "
                    "Restore the table as fMRIPrep wrote it."
                ) from error
    if not columns:
        raise InputError(f"{path} has none of fMRIPrep's confounds. Restore the original table.")
    return columns


@cache
def _modern_name(column: str) -> str:
    name = column_key(column)
    for old, new in _OLD_NAMES.items():
        if match := re.fullmatch(old, name):
            return match.expand(new)
    return name


def _read_motion(path: Path) -> dict[str, np.ndarray]:
    pattern = next(filter(path.match, _MOTION_FILES), None)
    if pattern is None:
        raise InputError(
            f"The name of {path} does not say which program wrote it, so its columns are unknown. "
            f"Give SPM's, FSL's or HCP's file under its own name: {', '.join(_MOTION_FILES)}."
        )
    names, to_radians = _MOTION_FILES[pattern]
    try:
        rows = [line.split()[:6] for line in path.read_text("utf-8-sig").splitlines()]
        values = np.array(list(filter(None, rows)), float)
        columns = dict(zip(names, values.T, strict=True))
    except ValueError as error:
        raise InputError(
            f"{path} does not have six numbers on each line. Restore the original file."
        ) from error
    return columns | {name: columns[name] * to_radians for name in MOTION[3:]}
