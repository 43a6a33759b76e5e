import json

import numpy as np
import pandas as pd
import pytest
from nilearn import signal

from bids_app.errors import InputError
from bids_app.features.connectome.denoising import (
    STRATEGIES,
    check_design,
    kept_volumes,
    regress_out,
    select_regressors,
)
from bids_app.inputs.bold.confounds import read_confounds
from bids_app.inputs.bold.run import BoldRun
from tests.bold_scans import MOTION, Scan

VERSIONS = ["1.1.4_ds001734", "1.4.1_ds002790", "1.5.8_ds002547", "20.2.1_ds003798"]
VERSIONS += ["25.2.4_ds006185"]
OLD = {"CSF": "csf", "WhiteMatter": "white_matter", "GlobalSignal": "global_signal"}
OLD |= dict(zip(["X", "Y", "Z", "RotX", "RotY", "RotZ"], MOTION, strict=True))


def read(path, length):
    run = BoldRun(image=path.with_name("bold.nii"), name="sub-1", entities={}, confounds=path)
    return read_confounds(run, length)


def saved(table, folder):
    table.to_csv(folder / "confounds.tsv", sep="\t", index=False, na_rep="n/a")
    return read(folder / "confounds.tsv", len(table))


def expected_regressors(path, strategy):
    """Take fMRIPrep's own columns wherever it wrote them."""
    table = pd.read_csv(path, sep="\t").rename(columns=OLD)
    if "trans_x_power2" not in table:
        for name in MOTION:
            table[f"{name}_derivative1"] = table[name].diff()
            table[f"{name}_power2"] = table[name] ** 2
            table[f"{name}_derivative1_power2"] = table[name].diff() ** 2
    components = list(table.filter(like="aCompCor"))
    if not components:
        described = json.loads(path.with_suffix(".json").read_text())
        components = [n for n in table if described.get(n, {}).get("Mask") == "combined"][:6]
    tissue, motion = ["white_matter", "csf"], list(table.filter(regex="^(trans_|rot_|[cC]osine)"))
    return table.bfill()[
        {
            "none": [],
            "wm-csf": tissue,
            "motion": tissue + motion,
            "scrubbing": tissue + motion,
            "motion-gsr": [*tissue, "global_signal", *motion],
            "compcor": components + motion,
        }[strategy]
    ].rename(columns=lambda name: name.lower().replace("acompcor", "a_comp_cor_"))


@pytest.mark.parametrize("version", VERSIONS)
def test_real_tables_give_the_right_regressors_and_volumes(shared, version):
    paths = list((shared / "data/confounds" / version).glob("*.tsv"))
    assert paths
    for path in paths:
        table = pd.read_csv(path, sep="\t")
        confounds = read(path, len(table))
        steady = table.filter(regex="non_steady|NonSteady").sum(axis=1) == 0
        calm = table.filter(like="motion_outlier").sum(axis=1) == 0
        if "stdDVARS" in table:
            calm = ~((table.FramewiseDisplacement > 0.5) | (table.stdDVARS > 1.5))
        for name, strategy in STRATEGIES.items():
            regressors = select_regressors(confounds, strategy, 2.0)
            expected = expected_regressors(path, name)
            assert set(regressors) == set(expected)
            for column, values in regressors.items():
                np.testing.assert_allclose(values, expected[column], rtol=1e-5, atol=1e-10)
            kept = kept_volumes(confounds, strategy)
            assert list(kept) == list(steady & calm if name == "scrubbing" else steady)
            check_design(confounds, regressors, kept)


def test_compcor_is_not_guessed_without_its_sidecar(shared, tmp_path):
    path = next((shared / "data/confounds/20.2.1_ds003798").glob("*.tsv"))
    confounds = saved(pd.read_csv(path, sep="\t"), tmp_path)
    with pytest.raises(InputError, match=r"confounds\.json is missing"):
        select_regressors(confounds, STRATEGIES["compcor"], 2.0)


def test_regression_agrees_with_nilearn_despite_redundant_regressors():
    rng = np.random.default_rng(0)
    signals, regressors = (
        rng.normal(500, 5, (80, 7)),
        rng.normal(size=(80, 5)) * [1, 1e4, 1e-5, 1, 1],
    )
    regressors = np.column_stack([regressors, regressors[:, 0], np.zeros(80)])
    expected = signal.clean(signals, confounds=regressors, detrend=False, standardize=None)
    np.testing.assert_allclose(regress_out(signals, regressors), expected, atol=1e-6)


def test_a_run_scrubbed_to_nothing_is_refused(tmp_path):
    confounds = saved(Scan().confounds.assign(framewise_displacement=0.9), tmp_path)
    strategy = STRATEGIES["scrubbing"]
    regressors = select_regressors(confounds, strategy, 2.0)
    with pytest.raises(InputError, match="0 of 60 are kept"):
        check_design(confounds, regressors, kept_volumes(confounds, strategy))


def test_a_gap_or_a_missing_column_is_named(tmp_path):
    table = Scan().confounds.drop(columns="global_signal")
    table.loc[9, "csf"] = np.nan
    confounds = saved(table, tmp_path)
    regressors = select_regressors(confounds, STRATEGIES["wm-csf"], 2.0)
    with pytest.raises(InputError, match="no value of csf for volume 10"):
        check_design(confounds, regressors, np.ones(60, bool))
    with pytest.raises(InputError, match=r"needs global_signal, which .*confounds\.tsv"):
        select_regressors(confounds, STRATEGIES["motion-gsr"], 2.0)
