"""Fitted features against NumPy, and how a dataset stores them."""

import collections
import json
import pickle

import numpy as np
import pyarrow as pa
import pytest

from beam_tfrecord.errors import DataError, JobError
from beam_tfrecord.features.fits.stored import Fitted, stored_files
from beam_tfrecord.features.fits.tally import Tally
from beam_tfrecord.job.model import Job
from tests.features.harness import build, csv, one, parquet, run, spec_of


def in_parts(values, parts):
    return [parquet(x=pa.array(part)) for part in np.array_split(values, parts)]


@pytest.mark.parametrize("parts", [1, 7])
def test_scaling_is_that_of_numpy(parts):
    values = np.random.default_rng(0).normal(1e9, 3, 1000)
    values[[5, 500]] = np.nan, np.inf
    finite = values[np.isfinite(values)]
    for method, expected in {
        "zscore": (values - finite.mean()) / finite.std(),
        "minmax": (values - finite.min()) / np.ptp(finite),
    }.items():
        found = run(*in_parts(values, parts), features={"x": {"scale": method}})["x"]
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


def test_a_constant_column_is_only_centred():
    batches = [csv(x=["0.1"] * 3), csv(x=["0.1"] * 7), csv(x=["1.1"])]
    assert run(*batches, features={"x": {"scale": "zscore"}}, train=2)["x"] == [0.0] * 10 + [1.0]
    assert one(["0", "0"], {"scale": "minmax"})["x"] == [0.5, 0.5]


def test_fitting_sees_present_training_values_after_arithmetic():
    feature = {"clip": [0, 4], "default": 3, "scale": "minmax"}
    result = run(csv(x=["2", "", "9"]), csv(x=["-5"]), features={"x": feature}, train=1)
    assert result["x"] == [0.0, 0.5, 1.0, -1.0]


def test_bad_rows_are_not_fitted():
    features = {"x": {"scale": "minmax"}, "y": "int64"}
    assert run(csv(x=["0", "1", "9"], y=["1", "1", "a"]), features=features)["x"] == [0.0, 1.0]


def test_packed_columns_share_a_fit_and_a_pattern_does_not():
    features = {"p": {"columns": "c*", "scale": "minmax"}, "c*": {"scale": "minmax"}}
    result = run(csv(c1=["0", "1"], c2=["2", "4"]), features=features)
    assert (result["p"], result["c2"]) == ([[0.0, 0.5], [0.25, 1.0]], [0.0, 1.0])


@pytest.mark.parametrize("parts", [1, 40])
@pytest.mark.parametrize("options", [{}, {"top": 50}, {"min_count": 3}])
def test_a_vocabulary_is_by_falling_count_then_reverse_bytes(parts, options):
    values = np.random.default_rng(1).zipf(1.2, 4000) % 10**6
    counts = collections.Counter(str(value).encode() for value in values)
    order = sorted(counts, key=lambda token: (counts[token], token), reverse=True)
    kept = [token for token in order if counts[token] >= options.get("min_count", 1)]
    ids = {token: at + 2 for at, token in enumerate(kept[: options.get("top")])}
    result = run(*in_parts(values, parts), features={"x": {"vocabulary": options}})
    assert result["x"] == [ids.get(str(value).encode(), 1) for value in values]
    assert result.info["x"].size == len(ids) + 2


def test_counts_survive_the_growth_of_their_table():
    spec = spec_of(Job(features={"x": {"vocabulary": {"top": 2}}}), parquet(x=[1]))
    tally, types = Tally(spec), run(parquet(x=[1])).types
    for start in range(0, 200_000, 20_000):
        batch = parquet(x=pa.array(np.append(np.arange(start, start + 20_000), [5, 5, 7])))
        tally.add(build(spec, types, None, batch), None)
    assert tally.finish().fits["features.x"].tokens.to_list() == [b"5", b"7"]


def test_classes_are_sorted_and_others_are_bad_rows():
    assert one(["10", "9", "-1", ""], {"classes": "auto"})["x"] == [2, 1, 0, None]
    result = run(csv(x=["b", "B", "é"]), csv(x=["c"]), features={"x": {"classes": "auto"}}, train=1)
    assert result["x"] == [1, 0, 2]
    assert result.bad == {3: '"c" is not one of the classes "B", "b", "é"'}


def test_tokens_follow_a_column_that_widens_to_text():
    result = run(csv(x=["10", "9", "NA"]), csv(x=["a"]), features={"x": {"classes": "auto"}})
    assert result["x"] == [0, 1, 2, 3]


def test_lists_dictionaries_and_feature_lists():
    batch = parquet(x=[["a", "b"], None, ["b"]], y=pa.array(["q", None, "p"]).dictionary_encode())
    result = run(
        batch,
        features={"x": {"classes": "auto"}, "y": {"vocabulary": {}}},
        feature_lists={"x": {"vocabulary": {}}},
    )
    assert (result["x"], result["y"]) == ([[0, 1], None, [1]], [2, None, 3])
    assert result.steps("x") == [[3, 2], None, [2]]


def test_what_is_fitted_is_stored_exactly():
    tokens = [b"plain", b"", b"two\nlines", b"end\r", b"\xff\0", b"<hex>00", b"a\\nb"]
    features = {
        "../x": {"column": "t", "vocabulary": {}},
        "___X": {"column": "t", "classes": "auto"},
        "n": {"scale": "zscore", "log1p": True},
    }
    result = run(parquet(t=tokens, n=[0.1 * at for at in range(7)]), features=features)
    stored, files = stored_files(result.spec, result.fitted)
    assert list(files) == ["vocabularies/___x.txt", "vocabularies/___X-2.txt"]
    assert all(content.count(b"\n") == 7 for content in files.values())
    loaded = Fitted.from_files(result.spec, json.loads(json.dumps(stored)), files.__getitem__)
    assert loaded == result.fitted == pickle.loads(pickle.dumps(loaded))


def test_another_dataset_must_have_fitted_the_same():
    batch = csv(a=["1"], b=["2"])
    result = run(batch, features={"a": {"vocabulary": {"top": 5}}})
    stored, files = stored_files(result.spec, result.fitted)
    assert stored["features"]["a"] == {
        "method": "vocabulary",
        "settings": {"top": 5},
        "count": 1,
        "tokens": 1,
        "file": "vocabularies/a.txt",
    }

    def load(read=files.__getitem__, **features):
        return Fitted.from_files(spec_of(Job(features=features), batch), stored, read)

    with pytest.raises(JobError, match='feature "b" is not among those'):
        load(b={"vocabulary": {}})
    with pytest.raises(JobError, match=r"asks for zscore, .* fitted vocabulary \(top: 5\)"):
        load(a={"scale": "zscore"})
    with pytest.raises(DataError, match="has 0 tokens, not 1"):
        load(lambda _: b"", a={"vocabulary": {"top": 5}})


def test_a_vocabulary_from_a_file(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes(b"\xef\xbb\xbfb\r\n7\r\n")
    feature = {"vocabulary": {"file": str(path)}}
    result = one(["7", "8", ""], feature)
    assert (result["x"], result.spec.fitted) == ([3, 1, None], {})
    stored, files = stored_files(result.spec, result.fitted)
    assert files == {"vocabularies/x.txt": b"b\n7\n"}
    path.write_bytes(b"7\nb\n")
    with pytest.raises(JobError, match="differs from the one in the other dataset"):
        Fitted.from_files(one(["7"], feature).spec, stored, files.__getitem__)
    for content, message in [(b"a\nb\na\n", "line 3: the token"), (b"a\n\nb", "line 2: ")]:
        path.write_bytes(content)
        with pytest.raises(JobError, match=message):
            one(["7"], feature)
