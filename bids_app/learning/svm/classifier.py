"""What the two papers' SVMs share."""

from typing import Any

import numpy as np
import pandas as pd

from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning.cleaning import Cleaning, singles_out
from bids_app.learning.estimator import Classifier
from bids_app.learning.runner import Arrays
from bids_app.learning.split import Split
from bids_app.learning.svm import grid
from bids_app.learning.validation import stored
from bids_app.settings import StudySettings


class SupportVectorClassifier(Classifier):
    needs_two_classes = True
    hyperparameters_: list[grid.Candidate]
    _cleaning: Cleaning

    def for_study(self, settings: StudySettings, space: FeatureSpace, split: Split) -> Any:
        model = super().for_study(settings, space, split)
        inner_folds = (
            settings.inner_folds if split.cross_validated else int(split.folds.final.max()) + 1
        )
        return model.set_params(inner_folds=inner_folds, grid=settings.grid_for(split.name))

    @property
    def holds_people_(self) -> str:
        if any(choice.gamma for choice in self.hyperparameters_):
            return "an RBF kernel needs its training people's features"
        return super().holds_people_

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"hyperparameters": pd.DataFrame(self.hyperparameters_).astype({"gamma": float})}

    def to_arrays(self) -> Arrays:
        chosen = {"hyperparameters": grid.to_table(self.hyperparameters_)}
        return super().to_arrays() | self._cleaning.to_arrays() | chosen

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Any:
        model = super().from_arrays(arrays)
        chosen = stored(arrays, "hyperparameters", None if cls.per_parcel else 1, 2)
        model.hyperparameters_, model._cleaning = (
            grid.from_table(chosen),
            Cleaning.from_arrays(arrays),
        )
        return model

    def _record_fit(self, features: np.ndarray, training: Split) -> None:
        """Call it last: the final model keeps only the confounds that new people have."""
        super()._record_fit(features, training)
        n_confounds = self.confound_range_.shape[1]
        self._cleaning = self._cleaning.of_first(n_confounds)
        self._singles_out |= singles_out(training.confounds[:, :n_confounds])
