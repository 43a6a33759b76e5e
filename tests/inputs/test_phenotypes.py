import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bids_app.errors import InputError
from bids_app.inputs.phenotypes.tables import read_phenotypes
from bids_app.inputs.phenotypes.values import match_ids, numbers_or_text
from tests.cohort_files import save_columns, save_people


def read(folder, sidecar=None, options=None, **columns):
    path = save_people(folder, len(next(v for v in columns.values() if v)), **columns)
    path.with_suffix(".json").write_text(json.dumps(sidecar or {}))
    return read_phenotypes(path, **options or {})


def values(column):
    return [None if pd.isna(value) else value for value in column]


def real(shared, name, **options):
    return read_phenotypes(shared / "data/participants" / name / "participants.tsv", **options)


def test_real_tables_give_the_expected_counts_or_name_an_option(shared):
    expected = pd.read_csv(shared / "data/participants/expected.tsv", sep="\t", dtype=str)
    assert len(expected) > 30
    for row in expected.itertuples():
        if row.females == "error":
            with pytest.raises(InputError, match=r"--(sex-coding|id-column|target)"):
                real(shared, row.dataset)
        else:
            sex = real(shared, row.dataset).sex
            counts = (sex == "female").sum(), (sex == "male").sum()
            assert counts == (int(row.females), int(row.males)), row.dataset


@pytest.mark.parametrize(
    ("name", "options", "sex", "age"),
    [
        ("ds000113", {}, "male", 32.5),
        ("ds000221", {}, "female", 57.5),
        ("ds000244", {}, "male", 39.5),
        ("ds002345", {}, "female", 22.5),
        ("ds003592", {}, "female", 21),
        ("ds001486", {}, "male", np.nan),
        ("ds001486", {"age_column": "age_ses-T2"}, "male", 10.87),
        ("ds000119", {"target": "age", "age_column": "sex"}, "male", 15.1184),
        ("ds000249", {"target": "gender_F", "sex_coding": {1: "f", 0: "m"}}, "female", 23),
        ("ds002717", {"id_column": "bids code"}, "female", 26),
        (
            "ds003877",
            {"target": "Sex_(female=1_male=2)", "sex_coding": {"1": "female", "2": "male"}},
            "male",
            73 / 12,
        ),
    ],
)
def test_first_person_of_real_tables(shared, name, options, sex, age):
    person = real(shared, name, **options).iloc[0]
    assert person.name.startswith("sub-")
    assert (person.sex, person.age) == (sex, pytest.approx(age, nan_ok=True))


@given(
    people=st.lists(
        st.tuples(st.sampled_from("FM"), st.integers(180, 890)), min_size=1, max_size=12
    ),
    separator=st.sampled_from("\t;,"),
    decimal=st.sampled_from(".,"),
    title=st.sampled_from(["", "Étude 1, people\n\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "latin-1"]),
)
def test_resaved_tables_give_the_same_people(
    tmp_path_factory, people, separator, decimal, title, newline, encoding
):
    sexes, ages = [sex for sex, _ in people], [tenths / 10 for _, tenths in people]
    ids = [f"{number:02}" for number in range(len(people))]
    table = pd.DataFrame({"Participant ID": ids, "SEX": sexes, "Age": ages, "site": "Zürich"})
    text = table.to_csv(sep=separator, decimal=decimal, index=False, lineterminator=newline)
    path = tmp_path_factory.mktemp("table") / "people.csv"
    path.write_bytes((title + text).encode(encoding))
    found = read_phenotypes(path)
    assert list(found.index) == [f"sub-{label}" for label in ids]
    assert list(found.sex.str[0].str.upper()) == sexes
    assert list(found.age) == ages


@pytest.mark.parametrize(
    ("written", "years"),
    [
        (["89+", "20-25", "18 to 22", "030Y", "006M"], [89, 22.5, 20, 30, 0.5]),
        (["39,5", "26,25", "31"], [39.5, 26.25, 31]),
        (["22,23", "30,30", "19,21"], [22.5, 30, 20]),
        (["22,23", "n/a,20,20"], [22.5, 20]),
        (["22.5; 23.5", "25 years", "1.82E+01"], [23, 25, 18.2]),
        (["30", "31", "32", "999", "-1"], [30, 31, 32, None, None]),
        (["22,23", "30"], [None, None]),
        (["n/a", "n/a"], [None, None]),
    ],
)
def test_ages(tmp_path, written, years):
    assert values(read(tmp_path, age=written).age) == years


@pytest.mark.parametrize(
    ("written", "cause"),
    [(["22,23", "30"], "decimal or the ages at two scans"), (["300", "410"], "Units")],
)
def test_unclear_ages_are_explained_when_asked_for(tmp_path, written, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, options={"age_column": "age"}, age=written)


def test_units_come_from_the_sidecar(tmp_path):
    assert list(read(tmp_path, {"age": {"Units": "months"}}, age=[30, 300]).age) == [2.5, 25]


@pytest.mark.parametrize(
    ("columns", "age"),
    [
        ({"age": None, "ScanAge": [40]}, 40),
        ({"age": [30], "age_at_onset": [12], "age_range": ["20-50"]}, 30),
        ({"age": None, "age_at_onset": [12]}, None),
        ({"age": [30], "age_at_scan": [33]}, None),
    ],
)
def test_age_column_is_only_chosen_when_clear(tmp_path, columns, age):
    assert values(read(tmp_path, **columns).age) == [age]


def test_sex_in_words(tmp_path):
    people = read(tmp_path, sex=["W", "woman", "men", "M,M", "F,M", "other", "n/a"])
    assert values(people.sex) == ["female", "female", "male", "male", None, None, None]


@pytest.mark.parametrize(
    ("levels", "coding", "first"),
    [
        ({"1": "male", "2": "female"}, None, "male"),
        (
            {"1": {"Description": "Female participant"}, "2": {"Description": "Male"}},
            None,
            "female",
        ),
        ({"male": 1, "female": 2}, None, "male"),
        ({"1": "male", "2": "female"}, {"1": "female", "2": "male"}, "female"),
    ],
)
def test_codes_follow_the_coding_or_else_the_levels(tmp_path, levels, coding, first):
    people = read(tmp_path, {"sex": {"Levels": levels}}, {"sex_coding": coding}, sex=[1.0, 2.0])
    assert people.sex.iloc[0] == first
    assert set(people.sex) == {"female", "male"}


@pytest.mark.parametrize(
    ("sex", "levels", "coding"),
    [
        ([1, 2], {}, None),
        ([1, 2], {}, {"1": "male"}),
        ([1, 2], {"1": "not male", "2": "trans female"}, None),
        (["F", "M", 1, 2], {}, None),
    ],
)
def test_a_code_is_never_guessed(tmp_path, sex, levels, coding):
    with pytest.raises(InputError, match="--sex-coding"):
        read(tmp_path, {"sex": {"Levels": levels}}, {"sex_coding": coding}, sex=sex)


def test_rows_of_one_person_must_agree(tmp_path):
    people = read(tmp_path, participant_id=list("1122"), sex=["F", "M", "n/a", "M"])
    assert values(people.sex) == [None, "male"]


def test_another_target_needs_no_sex(tmp_path):
    sidecar = {"Group": {"Levels": {"0": "Control", "1": "Patient"}}}
    people = read(tmp_path, sidecar, {"target": "group"}, Group=[1, 0], sex=[1, 2])
    assert list(people.label) == ["patient", "control"]
    assert people.sex.isna().all()


def test_hcp_tables_are_joined(tmp_path):
    open_table = {"Subject": [100206, 100307], "Gender": ["M", "F"], "Age": ["26-30", "36+"]}
    restricted = {"Subject": [100307, 100206], "Age_in_Yrs": [37, 27], "Family_ID": ["5_8", "6_9"]}
    paths = (
        save_columns(tmp_path / "a.csv", open_table),
        save_columns(tmp_path / "b.csv", restricted),
    )
    assert read_phenotypes(paths)[["sex", "age", "family"]].T.to_dict("list") == {
        "sub-100206": ["male", 27, "6_9"],
        "sub-100307": ["female", 37, "5_8"],
    }
    assert list(read_phenotypes(paths[0]).age) == [28, 36]


def test_ages_in_sessions_files(tmp_path):
    save_columns(tmp_path / "sub-01/sub-01_sessions.tsv", {"session_id": ["ses-1"], "age": [44]})
    assert values(read(tmp_path, sex=["F", "M"], age=None).age) == [44, None]


def test_ids_are_respelt_only_without_doubt():
    in_table = ["sub-21", "sub-A_7", "sub-5", "sub-05", "sub-9"]
    scanned = ["sub-0021", "sub-A7", "sub-005", "sub-9", "sub-09"]
    assert match_ids(in_table, scanned) == {"sub-21": "sub-0021", "sub-A_7": "sub-A7"}


def test_measures_never_turn_into_categories():
    assert values(numbers_or_text(pd.Series(["1,5", None, "2"]), "x")) == [1.5, None, 2]
    assert list(numbers_or_text(pd.Series(["1", "2b"]), "x")) == ["1", "2b"]
    with pytest.raises(InputError, match="'unknown' cannot be read as a number"):
        numbers_or_text(pd.Series([*map(str, range(20)), "unknown"]), "x")
    with pytest.raises(InputError, match="thousands separators"):
        numbers_or_text(pd.Series([f"1\u00a0{400 + ml},5" for ml in range(20)]), "x")
    with pytest.raises(InputError, match="decimals or thousands"):
        numbers_or_text(pd.Series(["1,456", "998"]), "x")


@pytest.mark.parametrize(
    ("written", "years"),
    [
        ([0, 31, 27], [None, 31, 27]),
        ([0, 1, 2], [0, 1, 2]),
        ([99, 21, 27], [None, 21, 27]),
        ([99, 21, 80], [99, 21, 80]),
    ],
)
def test_an_age_that_stands_for_unknown(tmp_path, written, years):
    assert values(read(tmp_path, age=written).age) == years


def test_a_plain_age_is_found_beside_others(tmp_path):
    people = read(tmp_path, age=[12, 14], age_months=[150, 170], age_at_scan=[12.5, 14.2])
    assert values(people.age) == [12, 14]


def test_a_sidecar_that_contradicts_its_table_is_refused(tmp_path):
    swapped = {"sex": {"Levels": {"F": "male", "M": "female"}}}
    with pytest.raises(InputError, match=r"contradicts.*--sex-coding"):
        read(tmp_path, swapped, sex=["F", "M"])
    coding = {"sex_coding": {"F": "female", "M": "male"}}
    assert values(read(tmp_path, swapped, coding, sex=["F", "M"]).sex) == ["female", "male"]
    with pytest.raises(InputError, match="contradicts"):
        read(tmp_path, {"sex": {"Levels": {"1": "male", "2": "male"}}}, sex=[1, 2])
    with pytest.raises(InputError, match="months by its name, but in years"):
        read(
            tmp_path,
            {"age_months": {"Units": "years"}},
            {"age_column": "age_months"},
            age_months=[30],
        )


def test_a_row_without_a_session_is_one_among_the_others(tmp_path):
    path = tmp_path / "participants.tsv"
    path.write_text("participant_id\tsession\tsex\tage\na\t1\tF\t20\na\t2\tF\t22\na\tn/a\tF\t30\n")
    assert values(read_phenotypes(path).age) == [24]


def test_a_repeated_name_matters_only_if_it_is_used(tmp_path):
    path = tmp_path / "participants.tsv"
    path.write_text("participant_id\tsex\tscore\tscore\na\tF\t1\t2\n")
    assert read_phenotypes(path).iloc[0][["score (1)", "score (2)"]].tolist() == ["1", "2"]
    with pytest.raises(InputError, match="two different columns named 'score'"):
        read_phenotypes(path, target="score")


@pytest.mark.parametrize(
    "pointer",
    [
        "../.git/annex/objects/aa/SHA256E-s1--0.tsv",
        "version https://git-lfs.github.com/spec/v1\nsize 3\n",
    ],
)
def test_a_table_that_was_not_fetched_is_called_so(tmp_path, pointer):
    (tmp_path / "participants.tsv").write_text(pointer)
    with pytest.raises(InputError, match="has not been fetched"):
        read_phenotypes(tmp_path / "participants.tsv")
