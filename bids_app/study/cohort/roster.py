"""Each person's part in the study, and the reason if they have none."""

import numpy as np
import pandas as pd

from bids_app.study.cohort.cohort import Cohort

FEW_IN_A_CLASS = 5


def start_roster(cohort: Cohort) -> pd.DataFrame:
    """Everyone who meets the criteria starts as matched or external, with each scan once."""
    roster = cohort.people.copy()
    roster["status"] = np.where(roster["sample"].isin(cohort.external), "external", "matched")
    roster.loc[roster["reason"] != "", "status"] = "excluded"
    _drop_duplicates(roster, cohort.duplicates[cohort.duplicates["certainty"] == "certain"])
    roster["eligible"] = roster["status"] != "excluded"
    for split in ("compound", "holdout"):
        roster[split] = pd.Series(None, roster.index, object)
    return roster


def small_samples(roster: pd.DataFrame, classes: tuple[str, ...]) -> list[str]:
    """Warn of the samples whose scores are missing, or mean little."""
    notes = []
    paper_sets = members(roster[roster["status"] != "unmatched"])
    for sample, people in (members(roster) | paper_sets).items():
        labels = roster.loc[people, "label"].dropna()
        counts = labels.value_counts().reindex(classes, fill_value=0)
        if not classes:
            if labels.nunique() == 1:
                notes.append(f"Everyone in {sample} has the same value, so it has no r.")
            elif 0 < len(labels) < 2 * FEW_IN_A_CLASS:
                notes.append(f"{sample} has only {len(labels)} people, so its scores say little.")
        elif counts.min() == 0 and labels.nunique() > 1:
            notes.append(
                f"Nobody in {sample} is {counts.idxmin()}, so it has no balanced accuracy. "
                "accuracy.tsv gives the recall of each class that it has."
            )
        elif counts.min() == 0 < counts.max():
            notes.append(
                f"Everyone in {sample} is {counts.idxmax()}, so it has no balanced accuracy. "
                "accuracy.tsv gives the share of them classified correctly."
            )
        elif 0 < counts.min() < FEW_IN_A_CLASS:
            few = f"{sample} has only {counts.min()} labelled {counts.idxmin()}"
            notes.append(
                f"After matching, {few}, so single samples' and compounds' scores on it say little."
                if (roster["status"][roster["sample"] == sample] == "unmatched").any()
                else f"{few}, so its scores say little."
            )
    return notes


def duplicate_table(cohort: Cohort) -> pd.DataFrame:
    first, second = (
        cohort.people.loc[cohort.duplicates[side], ["dataset", "participant_id", "label"]]
        for side in ("first", "second")
    )
    sides = [first, second.add_prefix("other_"), cohort.duplicates[["similarity", "certainty"]]]
    return pd.concat([side.reset_index(drop=True) for side in sides], axis=1)


def members(roster: pd.DataFrame, status: str | None = None) -> dict[str, pd.Index]:
    """The included people of each sample, or only those with this status."""
    chosen = roster["sample"][
        roster["status"] == status if status else roster["status"] != "excluded"
    ]
    return {str(sample): people for sample, people in chosen.groupby(chosen).groups.items()}


def _drop_duplicates(roster: pd.DataFrame, duplicates: pd.DataFrame) -> None:
    for both in duplicates[["first", "second"]].to_numpy().tolist():
        if (roster.loc[both, "status"] != "excluded").all():
            # The training copy stays, so that adding a test sample changes no model.
            kept, dropped = sorted(both, key=lambda row: (roster.status[row] == "external", row))
            original = f"{roster.participant_id[kept]} of {roster.dataset[kept]}"
            exclude(roster, pd.Index([dropped]), f"the same scan as {original}")


def exclude(roster: pd.DataFrame, people: pd.Index, reason: str) -> None:
    roster.loc[people, ["status", "reason"]] = "excluded", reason
