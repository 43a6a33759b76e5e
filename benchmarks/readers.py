"""Each reader of shared files, beside the plain library call for its format."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.io import loadmat, savemat

from benchmarks.commands import run_alone
from bids_app.formats.numbers import read_numbers
from bids_app.formats.text_tables import read_user_table

Case = tuple[str, Callable[[], object], str, Callable[[], object]]


def run(quick: bool = False) -> None:
    print("| File | Size | Ours (ms) | Library call | Its time (ms) | Ratio |\n" + "|---" * 6 + "|")
    sizes = [((150, 100), (100, 70)), ((1200, 1000), (10_000, 200))]
    for series, table in sizes[: 1 if quick else 2]:
        with TemporaryDirectory() as scratch:
            for shape, cases in ((series, _series), (table, _tables)):
                values = np.random.default_rng(0).normal(size=shape)
                for name, ours, call, theirs in cases(Path(scratch), values):
                    own, other = _milliseconds(ours), _milliseconds(theirs)
                    print(
                        f"| {name} | {shape[0]:,} x {shape[1]:,} | {own:.1f} | `{call}` | "
                        f"{other:.1f} | {own / other:.1f} |"
                    )


def _series(folder: Path, values: np.ndarray) -> Iterator[Case]:
    text, npy, mat, cifti = (folder / f"a.{end}" for end in ("tsv", "npy", "mat", "ptseries.nii"))
    np.savetxt(text, values, "%.6f", "\t")
    np.save(npy, values)
    savemat(mat, {"series": values})
    n_volumes, n_parcels = values.shape
    axes = nib.cifti2.cifti2_axes
    parcels = axes.ParcelsAxis.from_brain_models(
        [
            (f"p{n}", axes.BrainModelAxis.from_surface([n], n_parcels, "CortexLeft"))
            for n in range(n_parcels)
        ]
    )
    nib.Cifti2Image(values, (axes.SeriesAxis(0, 1, n_volumes), parcels)).to_filename(cifti)
    for name, path, call, theirs in [
        ("Text", text, "pandas.read_csv", partial(pd.read_csv, text, sep="\t", header=None)),
        ("`.npy`", npy, "numpy.load", partial(np.load, npy)),
        ("`.mat`", mat, "scipy.io.loadmat", partial(loadmat, mat)),
        ("`.ptseries.nii`", cifti, "nibabel.load", lambda: nib.load(cifti).get_fdata()),
    ]:
        yield name, partial(read_numbers, path), call, theirs


def _tables(folder: Path, values: np.ndarray) -> Iterator[Case]:
    table = pd.DataFrame(values.round(4)).add_prefix("region").rename_axis("participant_id")
    text, workbook = folder / "table.csv", folder / "table.xlsx"
    table.to_csv(text)
    # As text, since ids, codes and decimal commas are told apart later, column by column.
    as_text = partial(pd.read_csv, text, dtype=object, na_filter=False)
    yield "Table, as text", partial(read_user_table, text), "pandas.read_csv", as_text
    table.iloc[:, :20].to_excel(workbook)
    theirs = partial(pd.read_excel, workbook, engine="calamine")
    yield (
        "`.xlsx`, 20 of the columns",
        partial(read_user_table, workbook),
        "pandas.read_excel",
        theirs,
    )


def _milliseconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return 1000 * min(times)


if __name__ == "__main__":
    run_alone(run)
