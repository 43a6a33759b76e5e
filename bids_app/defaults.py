"""The options' defaults and choices. It imports nothing, so that `--help` is instant."""

FEATURES = "connectome"
DENOISE = ("auto", "wm-csf", "motion", "motion-gsr", "scrubbing", "compcor", "none")
DESIGNS = ("cross-sample", "holdout")

MIN_COVERAGE = 0.5
AGE_CALIPER = 2.0
FOLDS = 10
REPEATS = 5
INNER_FOLDS = 5
SEED = 0
HOLDOUT = 0.2
SEARCH_STEPS = 100
ANALYSIS = "main"
