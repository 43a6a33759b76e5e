import json
import subprocess
import sys
import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from sklearn.svm import SVC

from bids_app import GrayMatterSVC, InputError, ParcelwiseSVC, WholeBrainClassifier
from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.models import read_model, write_model
from bids_app.learning.saving import ModelDescription, load_model, save_model

RBF, LINEAR = {"kernel": "rbf", "C": 10, "gamma": 0.5}, {"kernel": "linear", "C": 1}
MODELS = {
    "parcelwise": ParcelwiseSVC(grid=[LINEAR, RBF]),
    "whole-brain": WholeBrainClassifier(extrapolate_confounds=True),
    "gray-matter-rbf": GrayMatterSVC(grid=RBF),
    "gray-matter-linear": GrayMatterSVC(grid=LINEAR),
}
ATLAS = FeatureSpace(
    kind="connectome",
    name="Six",
    parcels=tuple("abcdeé"),
    networks=("Visual",) * 6,
    image=np.arange(8).reshape(2, 2, 2) % 7,
    affine=np.eye(4),
)
MASK = FeatureSpace(kind="gray-matter", name="mwp1", image=np.ones((1, 3, 5)), affine=np.eye(4))
DESCRIPTION = ModelDescription(
    ATLAS,
    "all",
    "sex",
    ("female", "male"),
    ("age",),
    {"site": ("A", "B")},
    (0,),
    (0.7,),
    ("motion",),
)


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    male = np.arange(60) % 2
    edges = rng.normal(0.1 * male[:, None], 0.15, (60, 15))
    return edges, np.array(["female", "male"])[male], rng.uniform(20, 80, 60)


@pytest.fixture(scope="module")
def saved(people, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, model in MODELS.items():
        save_model(model.fit(*(part[:40] for part in people)), folder / name, DESCRIPTION)
    return folder


def repack(source, target, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


def with_header(**fields):
    return lambda name, data: json.dumps(json.loads(data) | fields) if ".json" in name else data


def test_a_new_process_predicts_exactly_the_same(people, saved, tmp_path):
    edges, _, age = people
    np.savez(tmp_path / "people", X=edges, confounds=age)
    script = """if True:
        import sys, pathlib, numpy, bids_app
        people = numpy.load("people.npz")
        for path in pathlib.Path(sys.argv[1]).iterdir():
            numpy.save(path.name, bids_app.load_model(path).decision_function(**people))
    """
    subprocess.run([sys.executable, "-c", script, saved], cwd=tmp_path, check=True)
    for name, model in MODELS.items():
        found = np.load(tmp_path / f"{name}.npy")
        np.testing.assert_array_equal(found, model.decision_function(edges, age))


@pytest.mark.parametrize("name", MODELS)
def test_saving_a_loaded_model_gives_the_same_bytes(name, people, saved, tmp_path):
    loaded = load_model(str(saved / name))
    save_model(loaded, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (saved / name).read_bytes()
    assert (
        loaded.predict(people[0], people[2]) == MODELS[name].predict(people[0], people[2])
    ).all()


def test_the_description_comes_back(saved, people, tmp_path):
    found = load_model(saved / "whole-brain").description_
    np.testing.assert_equal(vars(found.space), vars(ATLAS))
    assert vars(replace(found, space=ATLAS)) == vars(DESCRIPTION)
    save_model(MODELS["whole-brain"], tmp_path / "bare")
    assert load_model(tmp_path / "bare").description_ is None


@pytest.mark.parametrize("name", MODELS)
def test_no_age_is_stored_but_the_range(name, people, saved):
    stored = np.concatenate(
        [array.ravel() for array in read_model(saved / name)[1].values() if array.dtype.kind == "f"]
    )
    ages = people[2][:40]
    assert {age for age in ages if (abs(stored - age) < 1e-5).any()} == {ages.min(), ages.max()}


@pytest.mark.parametrize("name", ["whole-brain", "gray-matter-linear"])
def test_a_linear_model_holds_nothing_for_each_person(name, saved):
    assert max(array.size for array in read_model(saved / name)[1].values()) <= 16


@pytest.mark.parametrize("name", MODELS)
def test_data_that_do_not_match_are_refused(name, people, saved):
    model = load_model(saved / name)
    with pytest.raises(InputError, match="1 confounds"):
        model.predict(people[0])
    with pytest.raises(InputError, match="15 features"):
        model.predict(people[0][:, :10], people[2])


@pytest.mark.parametrize(
    ("trained", "changes", "reason"),
    [
        (ATLAS, {"kind": "gray-matter"}, "one has connectome features"),
        (ATLAS, {"name": "Other", "numbered": True}, "different atlases, Six"),
        (ATLAS, {"parcels": tuple("abc")}, "6 parcels"),
        (ATLAS, {"parcels": tuple("acbdeé")}, "same names to different regions"),
        (ATLAS, {"image": ATLAS.image[::-1]}, "same names to different regions"),
        (ATLAS, {"affine": np.diag([-30, 30, 30, 1])}, "same names to different regions"),
        (MASK, {"template": "MNI152NLin6Asym"}, "in MNI152NLin6Asym"),
        (MASK, {"name": "probseg"}, "kind mwp1"),
        (MASK, {"image": np.ones((3, 1, 5))}, "grids or brain masks"),
    ],
)
def test_another_feature_space_is_refused(trained, changes, reason):
    description = replace(DESCRIPTION, space=trained)
    description.check(trained)
    with pytest.raises(InputError, match=reason):
        description.check(replace(trained, **changes))


@pytest.mark.parametrize("image", [None, np.ones((3, 3, 3)), np.minimum(ATLAS.image, 5)])
def test_the_same_atlas_is_accepted_in_another_space_or_without_an_image(image):
    assert DESCRIPTION.check(replace(ATLAS, template="MNI152NLin2009cAsym", image=image)) is None


def test_a_cut_file_is_refused(saved, tmp_path):
    content = (saved / "whole-brain").read_bytes()
    for length in (*range(0, len(content), 97), len(content) - 1):
        (tmp_path / "cut").write_bytes(content[:length])
        with pytest.raises(InputError, match="cut short"):
            load_model(tmp_path / "cut")


def test_a_changed_byte_is_refused_or_changes_nothing(saved, tmp_path):
    content, refused = (saved / "whole-brain").read_bytes(), 0
    for position in range(0, len(content), 7):
        changed = bytearray(content)
        changed[position] ^= 0x41
        (tmp_path / "changed").write_bytes(changed)
        try:
            found = read_model(tmp_path / "changed")
        except InputError:
            refused += 1
        else:
            np.testing.assert_equal(found, read_model(saved / "whole-brain"))
    assert refused > len(content) / 7 / 2


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"format_version": 9, "written_by": "9.1"}, r"version 9.*Upgrade parcelwise to 9\.1"),
        ({"model": "forest"}, "'forest' model"),
        ({"arrays": []}, "damaged"),
        ({"description": {"space": 1}}, "damaged"),
        ({"format": "other"}, "not a parcelwise model"),
    ],
)
def test_an_unusable_header_is_refused(fields, reason, saved, tmp_path):
    with pytest.raises(InputError, match=reason):
        load_model(repack(saved / "whole-brain", tmp_path / "model", with_header(**fields)))


def test_pickled_compressed_and_absent_files_are_refused(saved, tmp_path):
    np.save(tmp_path / "pickled", np.array([print], dtype=object))
    pickled = (tmp_path / "pickled.npy").read_bytes()
    source, path = saved / "whole-brain", tmp_path / "model"
    with pytest.raises(InputError, match="is not a file"):
        load_model(path)
    with pytest.raises(InputError, match="damaged"):
        load_model(repack(source, path, lambda name, data: pickled if "weights" in name else data))
    with pytest.raises(InputError, match="repacked"):
        load_model(repack(source, path, lambda name, data: data, zipfile.ZIP_DEFLATED))
    with pytest.raises(InputError, match="got SVC"):
        save_model(SVC(), path)


def test_a_large_array_is_written_and_read_without_a_copy(tmp_path):
    large = np.ones(2**23)
    tracemalloc.start()
    try:
        write_model(tmp_path / "model", {}, {"large": large})
        assert tracemalloc.get_traced_memory()[1] < 0.6 * large.nbytes
        _, arrays = read_model(tmp_path / "model")
        assert tracemalloc.get_traced_memory()[1] < 1.1 * large.nbytes
    finally:
        tracemalloc.stop()
    assert np.array_equal(arrays["large"], large)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("spoil", [lambda a: a[..., :-1], lambda a: a * np.inf, lambda a: a[None]])
def test_wrong_shapes_and_values_that_are_not_finite_are_refused(name, spoil, saved, tmp_path):
    header, arrays = read_model(saved / name)
    fitted = [key for key in arrays if key.startswith("model/") and arrays[key].dtype.kind == "f"]
    spoilt = [key for key in fitted if arrays[key].size and arrays[key].ndim]
    assert len(spoilt) >= 5
    for key in spoilt:
        with np.errstate(invalid="ignore"):
            write_model(tmp_path / "bad", header, arrays | {key: spoil(arrays[key])})
        with pytest.raises(InputError, match="damaged"):
            load_model(tmp_path / "bad")


def test_a_model_says_whether_it_holds_people(people):
    edges, sex, age = people
    assert "RBF" in GrayMatterSVC(grid=RBF).fit(edges, sex).holds_people_
    assert not WholeBrainClassifier().fit(edges, sex, age).holds_people_
    alone_at_a_site = np.arange(60) == 7
    assert (
        "singles out" in GrayMatterSVC(grid=LINEAR).fit(edges, sex, alone_at_a_site).holds_people_
    )


def test_an_edge_that_one_person_has_is_not_stored(people):
    edges, sex, _ = people
    edges = edges.copy()
    edges[1:, 3] = np.nan
    arrays = GrayMatterSVC(grid=LINEAR).fit(edges, sex).to_arrays()
    assert np.isnan(arrays["means"]).tolist() == [edge == 3 for edge in range(15)]
