# yaml-language-server: $schema=job.schema.json
#
# Event rows, in any order, become one SequenceExample for each user.
input:
  paths: [data/events.csv]
features:                   # The context.
  user: bytes
  device: {type: bytes, take: last}   # It varies within a group, so say which value counts.
feature_lists:              # A step for each row.
  item: {vocabulary: {}}
  seconds: {type: float, default: 0}
  ts: {time: {format: "%d.%m.%Y %H:%M", zone: Europe/Berlin, unit: s}}
group:
  key: [user]
  order_by: [ts]
  max_steps: 5
  keep: last
split:                      # Rows are split first, so train holds nothing from February.
  column: ts
  before: {train: 2025-02-01}
  rest: eval
output:
  path: ../out/sessions
