"""The columns of the group level's tables, as their data dictionaries describe them.

A column with `{each}` is there once for each class: `recall_{each}` is `recall_female`, say.
`{0}` and `{1}` stand for the first and the second of two classes.
"""

from collections.abc import Sequence

MODEL = {"model": "The model's name, as in --models."}
TRAIN = {"train": "The training set: a sample, a compound, or `all` training samples."}
TEST = {"test": "The sample tested on, `cv` within the training set, or `holdout`."}
PARCEL = {"parcel": "The parcel's name; n/a for a model of the whole brain."}
# A name alone can mislead: atlases get renamed, and tools differ in which names they use.
PARCEL_PLACE = {
    "parcel_index": "The parcel's position in the atlas, from 1.",
    **{
        f"parcel_{axis}": f"The {axis} of its centre of mass, in mm in the atlas's space."
        for axis in "xyz"
    },
}
SAMPLE = {"sample": "The sample's name."}
N = {"n": "The number of people scored."}
PERSON = {"dataset": "The person's dataset.", "participant_id": "Their id in that dataset."}
SCORES = {
    "balanced_accuracy": "The mean of the classes' recalls; for cv, the mean over the outer folds.",
    "auc": "The area under the ROC curve, averaged over each class against the rest; for cv, the "
    "mean over the outer folds.",
    "r": "Pearson's r of predicted and observed values within samples; for cv, the mean over the "
    "outer folds.",
    "mae": "The mean absolute error, in the target's units.",
    "r2": "1 minus the mean squared error over the variance of the tested people's values.",
}
INTERVAL = {
    "ci_low": "The lower end of the 95% interval, from resampling people or families.",
    "ci_high": "The upper end of that interval.",
}
CANDIDATE = {
    "kernel": "linear or rbf.",
    "C": "The SVM's cost.",
    "gamma": "The RBF kernel's coefficient; n/a for a linear kernel.",
}
BEYOND = (
    "One-sided, from a conditional permutation test: does the prediction go beyond the site, "
    "age, head motion, head size, missing parcels and the named confounds?"
)
UNSEEN = {"unseen": "True if nobody from the tested sample was trained on; n/a with --apply."}

COLUMNS: dict[str, dict[str, str]] = {
    "participants": {
        **PERSON,
        **SAMPLE,
        "sex": "female or male.",
        "age": "In years.",
        "status": "matched (in a training sample), unmatched (in one, but only in `all` and "
        "`compound-without-X`), external or excluded.",
        "reason": "Why the person was excluded, or is unmatched.",
        "compound": "train or test: their side of the compound's split.",
        "holdout": "train or test: their side of the holdout design's split.",
        "label": "Their value of the target.",
        "eligible": "True if they met the inclusion criteria, before matching or undersampling.",
        "mean_fd": "Mean framewise displacement, in mm.",
        "tiv": "Total intracranial volume, in ml.",
        "missing_fraction": "The share of parcels that they lack.",
    },
    "generalization": {
        **MODEL,
        "metric": "balanced_accuracy, or r for a continuous target.",
        "samples": "How many samples the model was tested on without having seen them: those "
        "left out in turn, and the external ones. With 0, the rest of the row is n/a.",
        **N,
        "score": "The random-effects mean of those samples' scores.",
        "ci_low": "The lower end of that mean's 95% interval. With one sample, it is for that "
        "sample alone.",
        "ci_high": "The upper end of that interval.",
        "auc": "The area under the ROC curve, with the same weights; n/a for a continuous target.",
        "new_low": "The lower end of the 95% prediction interval for the true score at one more "
        "site. It needs three samples.",
        "new_high": "The upper end of that interval.",
        "p": "One-sided, from each sample's permutations of labels within sites.",
        "p_beyond_confounds": BEYOND,
        "above_chance": "True if both p-values pass, at a false discovery rate of 5% over the "
        "models.",
        "mae": "The mean absolute error, with the same weights.",
        "r2": "R², with the same weights.",
    },
    "confounds": {
        **MODEL,
        **TRAIN,
        "test": "A test of generalization.tsv, or else the model's cv or holdout; n/a for all of "
        "them together.",
        "confound": "age, mean_fd, tiv, missing_fraction, or a column that was named.",
        "n": "The tested people who have a value.",
        "n_allowed_for": "The people in whom the model's verdict allows for it: those who also "
        "have "
        "the confounds that it is tested with. 0 if too few have this one.",
        "r_target": "Its rank correlation with the target within sites; of two classes, positive "
        "if {1} has more. With text or more classes it has no sign.",
        "auc": "The chance that it is higher in a {1} person than in a {0} person of the same "
        "site.",
        "p_target": "Of r_target: two-sided and uncorrected.",
        "r_prediction": "Its correlation with the prediction, among people alike in the target.",
        "p_prediction": "Of r_prediction: two-sided and uncorrected.",
        "share": "The share of the covariance of prediction and target that goes when it is "
        "regressed out.",
    },
    "learning_curve": {
        **MODEL,
        "source": "single: drawn from one training sample. mixed: from all but the tested ones.",
        "n": "The number of people trained on. The last is the mean size of the full training "
        "sets.",
        "score": "The mean over draws and unseen samples, with the weights of generalization.tsv.",
        "ci_low": "The lower end of its 95% interval, for these sites with other people in them.",
        "ci_high": "The upper end of that interval.",
        "variety": "This score minus that of single at the same n.",
        "variety_low": "The lower end of that difference's 95% interval.",
        "variety_high": "The upper end of that interval.",
        "rise": "This score minus the same source's at the last n that is at most 70% of this one.",
        "rise_low": "The lower end of that difference's 95% interval.",
        "rise_high": "The upper end of that interval.",
    },
    "subgroups": {
        **MODEL,
        "column": "A column of --subgroups.",
        "group": "One of its values, or a third of its numbers.",
        "class": "The people's recorded class; n/a for a continuous target.",
        **N,
        "metric": "recall, or mae for a continuous target.",
        "score": "The share of these people classified correctly, or their mean absolute error.",
        **INTERVAL,
        "difference": "This group minus the others of its class.",
        "within_sites": "True if only people of the same site were compared. Groups that are at "
        "different sites may differ for that reason.",
        "p": "Of the difference: two-sided and uncorrected, by permutation.",
        "p_fwe": "Corrected over the model's groups, classes and columns.",
        "differs": "True if p_fwe is under 0.05.",
    },
    "parcels": {
        "index": "The parcel's position in the atlas, from 1.",
        **PARCEL,
        "network": "Its network, where the atlas names one.",
        "missing_fraction": "The share of the included people who lack it.",
        **{
            axis: f"The {axis} of its centre of mass, in mm in the atlas's space." for axis in "xyz"
        },
    },
    "accuracy": {
        **MODEL,
        **TRAIN,
        **TEST,
        **PARCEL,
        **SCORES,
        "recall_{each}": "The share of {each} people classified correctly.",
        **N,
    },
    "hyperparameters": {
        **MODEL,
        **TRAIN,
        **PARCEL,
        **CANDIDATE,
        "alpha": "A ridge model's penalty.",
    },
    "summary": {
        **MODEL,
        **TRAIN,
        **TEST,
        **N,
        "mean_accuracy": "The metric, averaged over parcels. The headline of other models.",
        "mean_auc": "The area under the ROC curve, averaged over parcels.",
        "top10_accuracy": "The parcelwise headline: the mean over the 10% of parcels that were "
        "best in training. For cv they are chosen by inner score in each outer fold.",
        "top10_optimistic": "The mean over the 10% that were best on this very test. Biased up.",
        "wmdice": "The mean of threshold x Dice between the cv and test maps; at most 0.6.",
        "top10_dice": "Dice between the top 10% in cv and the top 10% on this test.",
        "ci_low": "The lower end of the headline's 95% interval, for this model in further "
        "people of the sample. For cv, it is for the mean score of models trained on that "
        "many of them.",
        "ci_high": "The upper end of that interval.",
        "auc_ci_low": "The lower end of the AUC's 95% interval, for a model of the whole brain.",
        "auc_ci_high": "The upper end of that interval.",
        "p": "One-sided p-value of the headline, from permuting the test labels within sites. "
        "For cv, it needs --permutations.",
        **UNSEEN,
        "n_outside_range": "Test people with a confound outside the training range.",
        "n_related": "People left out of this test because a relative was trained on.",
        "metric": "balanced_accuracy, or r for a continuous target.",
        "score": "The headline: top10_accuracy where there is one, and else mean_accuracy.",
        "mae": "The mean absolute error of the headline's units, averaged over them.",
        "r2": "Their R².",
        "p_beyond_confounds": BEYOND,
        "above_chance": "True if the score beats chance and goes beyond the confounds, at a "
        "false discovery rate of 5% over all rows. Those that stand for a model without a "
        "pooled score are judged apart.",
        "weight": "This test's share in generalization.tsv, if it has one.",
    },
    "dice": {
        **MODEL,
        **TRAIN,
        **TEST,
        "threshold": "Parcels count from this balanced accuracy up.",
        "dice": "2 x n_common / (n_cv + n_test); 0 if both are 0.",
        "n_cv": "Parcels that reach the threshold in cross-validation.",
        "n_test": "Parcels that reach it on the test sample.",
        "n_common": "Parcels that reach it in both.",
    },
    "ttests": {
        "between": "tests (of one training set) or trains (on one test sample).",
        "within": "That training set, or that test sample.",
        "parcels": "all, top10 (chosen in training) or top10_optimistic (as in the paper).",
        "first": "One of the two compared.",
        "second": "The other.",
        "difference": "Mean accuracy of the first minus that of the second.",
        "t": "Student's t for independent groups. Parcels are not independent, so it overstates.",
        "df": "Degrees of freedom.",
        "p": "Two-sided.",
        "p_bonferroni": "Corrected over the rows with the same between, within and parcels.",
    },
    "comparisons": {
        **MODEL,
        "scope": "pair: train against reference. mean: against the mean of the single samples. "
        "overall: the mean of those over the unseen samples, with `compound` on each external "
        "sample and, with --leave-one-sample-out, `compound-without-X` on X.",
        "train": "The compound; n/a overall.",
        "reference": "The training set that it is compared with; n/a unless a pair.",
        "test": "The sample that both were tested on; n/a overall.",
        "people": "sample (all of it) or compound-test (its share outside the compound).",
        **N,
        "accuracy": "The compound's headline accuracy on these people.",
        "reference_accuracy": "The reference's, on the same people.",
        "difference": "accuracy minus reference_accuracy.",
        **INTERVAL,
        "p": "Two-sided and uncorrected, from the same resampling.",
        "unseen": "True if neither side was trained on anybody from the tested sample.",
        "covers_training": "True if the interval and p also allow for training on other people. "
        "If not, they only say whether these fitted models differ.",
    },
    "significance": {
        **MODEL,
        **TRAIN,
        **TEST,
        **PARCEL,
        "statistic": "The metric. For cv, the best score of one search, which is biased "
        "up in the same way under every permutation: a test statistic, not an accuracy.",
        "p": "One-sided and uncorrected.",
        "p_fwe": "Corrected over the parcels of this map by the maximum statistic.",
        "permutations": "How many were drawn.",
    },
    "baselines": {
        "baseline": "What predicts alone: age, motion, tiv, sample, a confound, or all confounds.",
        **TRAIN,
        **TEST,
        **N,
        **SCORES,
        **INTERVAL,
    },
    "balance": {
        "sample": "The sample's name, or `holdout`, which is counted apart.",
        "measure": "age, mean_fd, tiv or missing_fraction, among the matched or external people. "
        "It is given only where each class has five.",
        "mean_{each}": "Its mean in {each} people.",
        "standardized_difference": "Of two classes, {1} minus {0}, over the pooled standard "
        "deviation.",
        "p": "Of that difference: two-sided and uncorrected, from resampling people or families.",
        "r": "Its correlation with the target.",
    },
    "predictions": {
        "participant_id": PERSON["participant_id"],
        "dataset": PERSON["dataset"],
        **SAMPLE,
        **MODEL,
        **TRAIN,
        **TEST,
        "parcel": "The parcel, with --apply. Otherwise a parcelwise row pools the top 10%.",
        "observed": "The recorded class or value.",
        "predicted": "The predicted class or value.",
        "decision": "Of two classes, positive for {1}; of more, that of the predicted one. For "
        "cv, the mean over the repeats.",
        "probability": "The calibrated probability of {1}, or of the predicted one of more "
        "classes, at equal priors; n/a for parcels.",
    },
    "roc": {
        **MODEL,
        **TRAIN,
        **TEST,
        "false_positive_rate": "The share of {0} people called {1}.",
        "true_positive_rate": "The share of {1} people called {1}; for cv, the mean over folds.",
    },
    "patterns": {
        **MODEL,
        **TRAIN,
        **PARCEL,
        "strength": "The root mean square of the activation pattern over the parcel's edges.",
        "mean": "Its mean: positive where connectivity rises with the prediction, or towards the "
        "second of two classes.",
    },
    "search": {
        **MODEL,
        **TRAIN,
        "step": "The step of the Bayesian search, from 1.",
        **CANDIDATE,
        "inner_auc": "The score that the search maximises. Optimistic: not the model's accuracy.",
    },
    "quality": {
        **SAMPLE,
        "n": "Included people whose motion is known.",
        "median_abs_qcfc": "The median over edges of |r| between connectivity and mean "
        "framewise displacement, with class and age partialled out.",
        "chance_abs_qcfc": "That median if motion were unrelated to connectivity.",
        "fraction_significant": "The share of edges with p < 0.05, uncorrected.",
    },
    "qcfc": {
        **SAMPLE,
        "r": "The centre of a bin of those correlations.",
        "edges": "The number of edges in it.",
    },
    "duplicates": {
        **PERSON,
        "other_dataset": "The dataset in which the same scan appears again.",
        "other_participant_id": "Its id there.",
        "similarity": "The correlation of the two people's features, or for a likely pair, the "
        "cosine of what sets them apart from their sites.",
        "certainty": "certain: the same scan, which is used once. likely: the same person or a "
        "close relative, kept on one side of every split.",
        "label": "The first id's value of the target.",
        "other_label": "The second's.",
    },
}
PLACED = [name for name, columns in COLUMNS.items() if "parcel" in columns and name != "parcels"]
COLUMNS |= {name: COLUMNS[name] | PARCEL_PLACE for name in PLACED}
TEXT_COLUMNS = {
    *("model", "train", "test", "parcel", "network", "sample", "dataset", "participant_id"),
    *("sex", "status", "reason", "compound", "holdout", "metric", "kernel", "between", "within"),
    *("parcels", "first", "second", "scope", "reference", "people", "baseline", "measure"),
    *("other_dataset", "other_participant_id", "certainty", "confound", "source"),
    *("column", "group", "class"),
}
TARGET_COLUMNS = {"label", "other_label", "observed", "predicted"}
ONLY_FOR_CLASSES = {"balanced_accuracy", "auc"}
ONLY_FOR_NUMBERS = {"r", "mae", "r2"}


def text_columns(classes: Sequence[str]) -> set[str]:
    return TEXT_COLUMNS | TARGET_COLUMNS if len(classes) else TEXT_COLUMNS


def declared(name: str, classes: Sequence[str]) -> dict[str, str]:
    """Return a table's columns and their descriptions, for these classes."""
    absent = ONLY_FOR_NUMBERS if len(classes) else ONLY_FOR_CLASSES
    two = classes if len(classes) == 2 else ("the first class", "the second class")
    return {
        column.format(each=each): text.format(*two, each=each)
        for column, text in COLUMNS[name].items()
        if column not in absent or (name, column) in (("qcfc", "r"), ("generalization", "auc"))
        for each in (classes if "{each}" in column else [""])
    }
