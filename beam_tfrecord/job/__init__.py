"""The job file: frozen models with all their validation, and how to load them."""
