"""Predict new people with a saved model, and score it where their labels are known."""

from dataclasses import replace

import numpy as np

from bids_app.errors import InputError
from bids_app.learning.estimator import Estimator
from bids_app.study.cohort.comparability import column_sizes, differences_in_units
from bids_app.study.cohort.roster import members, start_roster
from bids_app.study.draft import Draft
from bids_app.study.evaluation import Trained, count_outside, evaluate_test
from bids_app.study.fitting import parcel_names, usable_units
from bids_app.study.results import Results
from bids_app.study.score_tables import prediction_rows
from bids_app.study.study import Study

OTHER_UNITS = 100  # a factor
UNKNOWN_TRAINING = (
    "A saved model does not say whom it was trained on. If any of these people were among them, "
    "the scores are too high."
)


def apply_model(study: Study, model: Estimator) -> Results:
    cohort, described = study.cohort, model.description_
    # Everyone gets a prediction, also under a second id; `family` keeps the copies together.
    roster = start_roster(replace(cohort, duplicates=cohort.duplicates[:0]))
    included = roster.index[roster["status"] != "excluded"]
    everyone = cohort.select(included, described.confounds, described.confound_levels)
    _require_same_units(everyone.confounds, model)
    notes = [UNKNOWN_TRAINING] if roster["label"].notna().any() else []
    if outside := count_outside(everyone.confounds, model.confound_range_):
        confounds = " or ".join(described.confounds)
        notes.append(f"People whose {confounds} is outside the model's training range: {outside}.")
    if columns := cohort.space.columns:
        sizes = {"the model": model.to_arrays()["means"]}
        sizes |= column_sizes(cohort.features, roster.loc[included])
        cohort.warnings.extend(differences_in_units(sizes, columns))
    draft = Draft(study, roster, notes)
    outputs = model.predict_rows(model.embed(cohort.features, model.n_jobs), everyone)
    cv_scores = np.array(described.cv_accuracy) if described.cv_accuracy else None
    top, parcels = np.array(described.top_units or range(len(outputs))), parcel_names(model, cohort)
    trained = Trained(
        model.name,
        described.train,
        "applied",
        cohort.target,
        parcels,
        top,
        cv_scores,
        np.isin(range(len(outputs)), described.lacked_units),
    )
    for sample, tested in members(roster[roster["label"].notna()]).items():
        part = included.get_indexer(tested)
        people = cohort.select(tested, described.confounds, described.confound_levels)
        usable = usable_units(model, people, cohort)
        result = evaluate_test(
            trained, sample, outputs[:, part], people, usable, study.settings.seed
        )
        outside = count_outside(people.confounds, model.confound_range_)
        draft.evaluations.append(replace(result, unseen=None, n_outside_range=outside))
    if model.per_parcel:
        outputs[
            cohort.lacking[np.ix_(included, model.parcels_)].T | ~trained.has_learnt[:, None]
        ] = np.nan
    # One row for each person and unit.
    by_row = outputs.swapaxes(0, 1).reshape(-1, *outputs.shape[2:])
    rows = prediction_rows(
        cohort, everyone.index.repeat(len(outputs)), by_row, model.probabilities(outputs[0])
    )
    units = np.tile(np.array(parcels or [None], object), len(everyone))
    draft.predictions.append(
        rows
        | {"model": model.name, "train": trained.train, "test": rows["sample"], "parcel": units}
    )
    return draft.finish()


def _require_same_units(confounds: np.ndarray, model: Estimator) -> None:
    names = model.description_.confound_terms
    for name, values, (low, high) in zip(names, confounds.T, model.confound_range_.T, strict=True):
        usual = np.median(values)
        if min(low, usual) > 0 and not low / OTHER_UNITS < usual < high * OTHER_UNITS:
            raise InputError(
                f"The model knows {name} from {low:g} to {high:g}, and here it is about {usual:g}. "
                "Convert that column of the table of people to the model's unit."
            )
