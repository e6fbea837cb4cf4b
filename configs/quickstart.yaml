# yaml-language-server: $schema=job.schema.json
#
# The least that a useful job says. Every column becomes a feature, with an inferred type:
# zip keeps its leading zeros, ordered_at is a time, and an empty quantity is missing.
input:
  paths: [data/orders.csv]
split:
  fractions: {train: 0.8, eval: 0.2}
  key: [order_id]           # An order stays in its split, whatever is added later.
output:
  path: ../out/quickstart
