from tests.storage.buckets.fixtures import *  # noqa: F403
