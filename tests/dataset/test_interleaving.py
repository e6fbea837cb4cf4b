"""Two and three writers and a reader on one disk. storage/buckets has the same for buckets."""

import itertools

import pytest

from tests.dataset import interleaving

pytestmark = pytest.mark.slow


def test_writers_and_a_reader_in_any_order(tmp_path):
    outcomes, most_versions = set(), 0
    for seed in range(100):
        print("seed", seed)
        actors, versions = interleaving.run(tmp_path, str(tmp_path / f"out-{seed}"), seed)
        outcomes |= {type(actor.outcome).__name__ for actor in actors}
        most_versions = max(most_versions, len(versions))
    assert outcomes == {"str", "Error", "Killed"} and most_versions >= 4


@pytest.mark.parametrize("mode", ["create", "append", "overwrite"])
def test_a_writer_is_killed_at_each_of_its_storage_calls(tmp_path, mode):
    for call in itertools.count():
        print("call", call)
        actors, _ = interleaving.run(tmp_path, str(tmp_path / f"out-{call}"), call, mode, call)
        if not isinstance(actors[0].outcome, interleaving.Killed):
            break
    assert actors[0].outcome == "done" and call > 35
