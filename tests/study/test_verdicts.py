"""The answer for a new site, and whether it is the brain. Benchmarks measure these at length."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from benchmarks.calibration import study
from benchmarks.situations import World
from benchmarks.whole_brain import read_study
from bids_app import InputError, run_study
from bids_app.learning.split import People
from bids_app.reports.group.answer import Answer
from bids_app.simulation.connectomes import simulate_connectomes
from bids_app.simulation.people import Site, simulate_people
from bids_app.study.answering import summary_verdicts
from bids_app.study.evaluation import Evaluation, Trained
from bids_app.study.inference.beyond import _Labels
from bids_app.study.inference.permutations import seatings
from bids_app.study.inference.pooling import RandomEffects
from bids_app.targets.classes import Classes

BY_SITE = {"sample_column": "site"}
QUICK = {"target": "y", "models": ["whole-brain"], "folds": 3, "repeats": 1}


def test_conditional_permutations_follow_the_model_of_the_label():
    """With one label among four people, each has it with odds of exp(leaning)."""
    leanings, rng, shares = (
        np.array([[0.0], [1], [2], [-1]], np.float32),
        np.random.default_rng(0),
        [],
    )
    expected = np.exp(leanings[:, 0]) / np.exp(leanings).sum()
    for first in rng.choice(4, 30, p=expected / expected.sum()):
        labels = _Labels(
            np.eye(4, dtype=np.float32)[:, [first]], leanings, seatings(np.arange(4), np.zeros(4))
        )
        shares.append(np.concatenate(list(labels.permutations(rng)), axis=2).mean(axis=(1, 2)))
    np.testing.assert_allclose(np.mean(shares, axis=0), expected, atol=0.02)


def test_conditional_permutations_keep_sites_and_twins():
    rng, families = np.random.default_rng(0), np.r_[np.repeat(np.arange(10), 2), 10:30]
    design, sites = (rng.random(30) < 0.5)[families, None].astype(np.float32), families % 2
    labels = _Labels(
        design, rng.normal(size=design.shape).astype(np.float32), seatings(families, sites)
    )
    permuted = np.concatenate(list(labels.permutations(rng)), axis=2)[:, 0]
    assert (permuted[0:20:2] == permuted[1:20:2]).all()
    assert np.unique(permuted, axis=1).shape[1] > 1500
    assert (permuted[sites == 0].sum(axis=0) == design[sites == 0].sum()).all()


@pytest.mark.parametrize("continuous", [False, True])
def test_motion_alone_is_not_the_brain_and_an_effect_beside_it_is(continuous):
    world = World(sizes=(90,) * 3, confound="mean_fd", difference=1.5, options=BY_SITE)
    null = [study(world, seed, continuous) for seed in range(5)]
    rows = pd.concat(results.tables["generalization"] for results in null)
    assert (rows.p < 0.025).all() and rows.above_chance.sum() <= 1
    answer = Answer(next(results for results in null if not results.headlines.above_chance.item()))
    assert "It may not be the brain" in answer.scores()[0]
    assert (
        answer.confounds()[0].startswith("Head motion")
        and "prediction follows it" in answer.confounds()[0]
    )
    assert study(replace(world, effect=4), 0, continuous).headlines.above_chance.item()


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("lacking", [slice(90), slice(180), slice(0, None, 2)])
def test_motion_that_some_lack_is_tested_in_those_who_have_it(lacking, continuous):
    world = World(sizes=(90,) * 3, confound="mean_fd", difference=1.5, options=BY_SITE)
    world = replace(world, unmeasured=lacking)
    null = pd.concat(study(world, seed, continuous).headlines for seed in range(3))
    assert (null.p < 0.025).all() and not null.above_chance.any()
    known = 270 - len(range(270)[lacking])
    real = Answer(study(replace(world, effect=6), 0, continuous))
    assert "above chance, and more than the site, age, head motion and" in real.scores()[0]
    assert f"head motion is known for {known} of them" in real.scores()[0]
    assert "not ruled out" not in " ".join(real.confounds())


@pytest.mark.parametrize("effect", [0, 6])
def test_confounds_that_different_sites_recorded_are_each_allowed_for(effect):
    world = World(sizes=(64, 64, 60, 60), effect=effect, confound="mean_fd", difference=1.5)
    edges, people = replace(world, unmeasured=slice(128), instead="tiv").draw(0, False)
    results = run_study(edges, people, **BY_SITE, **QUICK)
    assert results.headlines.p.item() < 0.001
    assert results.headlines.above_chance.item() == bool(effect)
    assert (
        "motion is known for 120 of them; head size is known for 128" in Answer(results).scores()[0]
    )


@pytest.mark.parametrize("known", ["few", "patients", "untested"])
def test_motion_that_too_few_have_is_not_said_to_be_ruled_out(known):
    edges, people = World(sizes=(90, 90), effect=5).draw(0, False)
    has = {"few": people.index < "00012", "patients": people.y == "patient"}
    people["mean_fd"] = people.mean_fd.where(has.get(known, people.site == "site00"))
    answer = Answer(
        run_study(
            edges,
            people,
            external="site01" if known == "untested" else [],
            match=[],
            **BY_SITE,
            **QUICK,
        )
    )
    assert "above chance, and more than the site, age and head size can" in answer.scores()[0]
    assert "Head motion is known for too few of those tested" in answer.confounds()[-1]


def test_a_confound_that_recodes_the_classes_is_refused():
    edges, people = World().draw(0, False)
    people["subtype"] = (people.y == "patient") * np.resize([1, 2], len(people))
    with pytest.raises(InputError, match="Each value of subtype has only one class of y"):
        run_study(edges, people, confounds=["subtype"], **QUICK)


def test_a_date_as_a_confound_is_refused():
    edges, people = World().draw(0, False)
    people["day"] = pd.date_range("2020-01-01", periods=len(people))
    with pytest.raises(InputError, match=r"day is text with 150 values.*as a number"):
        run_study(edges, people, confounds=["day"], **QUICK)


@pytest.mark.parametrize("effect", [0, 8])
def test_few_permutations_do_not_rule_out_a_verdict(effect):
    results = run_study(*World(sizes=(80,), effect=effect).draw(0, False), permutations=19, **QUICK)
    assert results.headlines.above_chance.item() == bool(effect)


def test_the_number_of_folds_costs_the_answer_no_sample():
    edges, people = World(sizes=(100, 8, 8), effect=4).draw(0, False)
    results = run_study(edges, people, **BY_SITE, **QUICK | {"folds": 10})
    assert results.headlines.n.item() == 116


def test_family_ids_that_start_again_at_each_site_are_pointed_out(tmp_path):
    edges, people = World().draw(0, False)
    people["family_id"] = np.arange(len(people)) % 50
    results = run_study(edges, people, **BY_SITE, **QUICK)
    results.save(tmp_path / "main")
    page = (tmp_path / "main/report.html").read_text()
    assert "give each family an id of its own" in page and "no sample could be scored" in page
    assert "left out in turn and tested on" not in page


@pytest.mark.parametrize("column", ["site", "Scanner_ID"])
def test_a_site_that_nobody_named_earns_nothing(column):
    edges, people = World(sizes=(100, 100), site_labels=1.5, site_shift=8).draw(0, False)
    people["site"] = people.site.str[-1].astype(int)
    hidden, shown = (
        run_study(edges, table, match=[], **QUICK)
        for table in (people.drop(columns="site"), people.rename(columns={"site": column}))
    )
    assert hidden.headlines.score.item() > 0.68
    assert shown.headlines.score.item() < 0.58 and not shown.scores.above_chance.any()
    assert any(f"differ in {column}" in note for note in shown.record["notes"])


def test_classes_that_never_share_a_site_are_refused():
    edges, people = World(sizes=(40, 40), site_labels=50).draw(0, False)
    with pytest.raises(InputError, match="cannot be told from the site"):
        run_study(edges, people, match=[], **QUICK)
    with pytest.raises(InputError, match=r"^No site has every class of y.*Add a site that has"):
        run_study(edges, people, **BY_SITE, **QUICK)


@pytest.mark.parametrize("sites", [5, 20])
def test_the_range_for_a_new_site_covers_it(sites):
    rng, covered = np.random.default_rng(sites), []
    for _ in range(400):
        truth, sizes = expit(rng.normal(0.8, 0.25, sites + 1)), rng.integers(20, 100, sites)
        pooled = RandomEffects(rng.binomial(sizes, truth[1:]) / sizes, 0.21 / sizes, sizes.sum(), 0)
        low, high = pooled.new_site()
        assert 0 <= low <= pooled.interval()[0] < pooled.mean < pooled.interval()[1] <= high <= 1
        covered.append(low <= truth[0] <= high)
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize(("mean", "spread"), [(0.8, 0.25), (0.8, 0.6), (2, 0.4)])
@pytest.mark.parametrize("sites", [3, 5, 20])
def test_the_range_holds_for_few_unlike_or_easy_sites(sites, mean, spread):
    rng, covered = np.random.default_rng(sites), []
    for _ in range(400):
        truth, sizes = expit(rng.normal(mean, spread, sites + 1)), rng.integers(20, 100, sites)
        scores = rng.binomial(sizes, truth[1:]) / sizes
        each = max(np.average(scores * (1 - scores), weights=sizes), 1 / sizes.sum())
        pooled = RandomEffects(scores, each / sizes, sizes.sum(), 0)
        low, high = pooled.new_site()
        assert 0 <= low <= pooled.interval()[0] < pooled.interval()[1] <= high <= 1
        covered.append(low <= truth[0] <= high)
    assert np.mean(covered) >= 0.9


def test_a_better_score_at_three_sites_never_promises_less():
    lows = []
    for score in (0.7, 0.85, 0.95, 179 / 180, 1):
        each = max(score * (1 - score), 1 / 180)
        pooled = RandomEffects(np.full(3, score), np.full(3, each / 60), 174, 0, 2)
        lows.append((pooled.interval()[0], pooled.new_site()[0]))
    assert (np.diff(lows, axis=0) > -0.001).all()
    assert lows[-1][0] > 0.9 and lows[-1][1] > 0.7


def test_the_pooled_score_is_the_weighted_mean_of_the_unseen_samples_and_stays_in_range():
    world = World(sizes=(60, 40, 40, 5, 4, 30), effect=9)
    results = run_study(*world.draw(1, False), external="site05", **BY_SITE, **QUICK)
    used, (row,) = (
        results.scores.dropna(subset="weight"),
        results.tables["generalization"].itertuples(),
    )
    assert used.unseen.all() and used.test.is_unique and {"site03", "site05"} < set(used.test)
    assert (row.score, row.n, row.samples) == pytest.approx(
        (used.score @ used.weight, used.n.sum(), len(used))
    )
    assert not results.scores.above_chance[results.scores.n < 10].any()
    for name in ("summary", "baselines", "generalization", "learning_curve", "comparisons"):
        bounds = results.tables[name][["ci_low", "ci_high"]].stack().dropna()
        assert bounds.between(-1 if name == "comparisons" else 0, 1).all()


@pytest.mark.parametrize("continuous", [False, True])
def test_learning_curves_part_only_where_sites_differ(continuous):
    def last_gap(**differences):
        world = World(sizes=(150,) * 5, effect=3.5, site_shift=0, options=BY_SITE, **differences)
        curve = study(world, 0, continuous, "leave-one-out", "all").tables["learning_curve"]
        assert curve.query("source == 'mixed'").score.iloc[[0, -1]].is_monotonic_increasing
        return curve.dropna(subset="variety").iloc[-1]

    alike, unlike = last_gap(), last_gap(site_effects=8)
    assert alike.variety_low < 0 < alike.variety_high and abs(alike.variety) < 0.03
    assert unlike.variety_low > 0


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("deficit", [False, True])
def test_a_subgroups_deficit_is_found_only_where_it_is(deficit, continuous):
    results = study(
        World(sizes=(120,) * 3, effect=6, deficit=deficit, options=BY_SITE),
        0,
        continuous,
        subgroups=["group", "age"],
    )
    table = results.tables["subgroups"]
    assert set(table.column[table.differs]) == ({"group"} if deficit else set())
    assert set(table.group) == {"a", "b", "lowest third", "middle third", "highest third"}
    assert ("For group = b" in " ".join(Answer(results).subgroups())) == deficit


def test_a_subgroup_of_under_five_is_in_no_row():
    edges, people = World(effect=6).draw(0, True)
    people.loc[people.index[:4], "group"] = "rare"
    table = run_study(edges, people, subgroups=["group"], **BY_SITE, **QUICK).tables["subgroups"]
    assert list(table.group) == ["a", "b"] and table.n.sum() == len(people) - 4
    people["group"] = people.group.replace("b", "a")
    answer = Answer(run_study(edges, people, subgroups=["group"], **BY_SITE, **QUICK))
    assert "group could not be compared" in answer.subgroups()[0]


def test_a_confound_in_other_units_than_a_saved_models_is_refused(tmp_path):
    edges, people = World().draw(0, False)
    run_study(edges, people, confounds=["tiv"], skip_reports=True, **QUICK).save(tmp_path / "main")
    model = tmp_path / "main/models/model-whole-brain_train-all.npz"
    with pytest.raises(InputError, match=r"knows tiv from 1\d{3}.* about 1\.\d+e\+06"):
        run_study(edges, people.assign(tiv=1000 * people.tiv), apply=model)


def test_flints_groups_of_one_class_are_compared_by_recall(tmp_path):
    edges, people = World(sizes=(160, 120), effect=6, deficit=True, site_shift=0).draw(0, False)
    known, new = (
        ((people.site == "site00") & (people.group == "a")).to_numpy(),
        ((people.site == "site01") & (people.y == "patient")).to_numpy(),
    )
    run_study(edges[known], people[known], skip_reports=True, **QUICK).save(tmp_path / "main")
    results = run_study(
        edges[new],
        people[new],
        apply=tmp_path / "main/models/model-whole-brain_train-all.npz",
        subgroups=["group"],
    )
    results.save(tmp_path / "applied")
    correct = results.tables["predictions"].predicted.eq("patient").to_numpy()
    counts, table = pd.crosstab(people.group[new].to_numpy(), correct), results.tables["subgroups"]
    assert table.score.tolist() == pytest.approx((counts[True] / counts.sum(axis=1)).tolist())
    assert table.p[0] == pytest.approx(stats.fisher_exact(counts).pvalue, abs=0.01)


def test_twins_are_never_dropped():
    people = simulate_people([Site("twins", 200, families=True)]).drop(columns="family_id")
    edges = simulate_connectomes(simulate_people([Site("twins", 200, families=True)]), 60)
    tables = run_study(edges, people, **QUICK | {"target": "sex"}).tables
    assert len(tables["duplicates"]) > 10 and set(tables["duplicates"].certainty) == {"likely"}
    assert (tables["participants"].status != "excluded").all()


def test_second_halves_of_real_runs_are_found_and_never_tested_on(shared):
    people = pd.read_table(shared / "data/abide/participants.tsv")
    with np.load(shared / "data/abide/timeseries.npz") as series, np.errstate(invalid="ignore"):
        halves = [np.array_split(series[person], 2) for person in people.participant_id]
        again = people.sample(30, random_state=0)
        matrices = [
            np.corrcoef(half.T)
            for half in [own[0] for own in halves] + [halves[row][1] for row in again.index]
        ]
    everyone = pd.concat(
        [people, again.assign(site="again", participant_id=again.participant_id + "b")]
    )
    results = run_study(np.array(matrices), everyone, **BY_SITE, **QUICK | {"target": "sex"})
    pairs = results.tables["duplicates"]
    assert (pairs.participant_id + "b" == pairs.other_participant_id).sum() >= 24
    assert "again" not in set(results.scores.query("weight > 0 and n > 6").test)


def test_the_answer_on_all_of_abide(shared):
    edges, people = read_study(shared / "data/abide_sites")
    results = run_study(edges, people, **BY_SITE, **QUICK | {"target": "diagnosis"})
    assert len(results.tables["duplicates"]) <= len(people) / 100
    assert "In 13 samples that it had not seen" in Answer(results).scores()[0]
    assert results.headlines.score.item() > 0.673 and results.headlines.above_chance.item()
    assert (
        "Head motion differs between the classes: it is higher in “autism”"
        in Answer(results).confounds()[0]
    )


def test_a_models_own_score_is_not_drowned_by_thousands_of_small_tests():
    trained = Trained(
        "svm", "compound", "compound", Classes("y", ("a", "b")), (), np.zeros(1), None
    )
    people = People.in_order(np.empty((900, 0)))
    summary = pd.DataFrame({"test": ["cv", *map(str, range(5000))], "p_beyond_confounds": 0.5})
    summary = summary.assign(model="svm", train="compound", n=900, score=0.66, ci_low=0.63)
    summary.loc[:1, "p_beyond_confounds"] = 1 / 2000
    own = [Evaluation(trained, "cv", people, None)]
    verdicts = summary_verdicts(summary, own, pd.DataFrame(columns=["model"]))
    assert list(np.flatnonzero(verdicts)) == [0]
