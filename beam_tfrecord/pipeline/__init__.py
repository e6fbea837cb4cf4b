"""PTransforms and runner set-up: wiring, no logic."""
