from beam_tfrecord import storage
from beam_tfrecord.storage.scope import ThreadPool


def account():
    return storage.options_for("s3://scope/key")["project"]


def test_a_generator_has_its_options_to_its_end_and_its_consumer_has_others():
    seen = []

    def work():
        try:
            while True:
                yield account()
        finally:
            seen.append(account())

    with storage.using({"project": "consumer"}):
        items = storage.iterate({"project": "producer"}, work)
        seen += [next(items), account(), next(items)]
        items.close()
        assert account() == "consumer"
    assert seen == ["producer", "consumer", "producer", "producer"]


def test_a_task_has_the_options_of_its_submitter():
    with ThreadPool(1) as pool:
        for name in "ab":
            with storage.using({"project": name}):
                future = pool.submit(account)
            assert future.result() == name
