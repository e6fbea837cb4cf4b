"""Sessions through Beam's GroupByKey, with a protobuf object a group. Arguments: INPUT OUTPUT."""

import sys
from collections.abc import Iterable

import apache_beam as beam

from benchmarks.peers import local_beam


def events(batch) -> Iterable[tuple[int, tuple[int, int, float]]]:  # Typed, for Beam's fast coders.
    user, *rest = (batch[name].to_numpy().tolist() for name in ("user", "ts", "item", "price"))
    return zip(user, zip(*rest, strict=True), strict=True)


class Encode(beam.DoFn):
    def setup(self):
        from tensorflow.core.example.example_pb2 import SequenceExample

        self.message = SequenceExample

    def process(self, group):
        user, steps = group
        record = self.message()
        record.context.feature["user"].int64_list.value.append(user)
        lists = record.feature_lists.feature_list
        times, items, prices = (lists[name].feature for name in ("ts", "item", "price"))
        for ts, item, price in sorted(steps):
            times.add().int64_list.value.append(ts)
            items.add().int64_list.value.append(item)
            prices.add().float_list.value.append(price)
        yield record.SerializeToString()


if __name__ == "__main__":
    grouping = beam.FlatMap(events) | beam.GroupByKey() | beam.ParDo(Encode())
    local_beam.run(sys.argv[1], sys.argv[2], grouping)
