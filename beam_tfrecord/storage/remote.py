"""Chooses the store for a `gs://` or `s3://` path."""

import errno
import functools
import importlib
import json
import threading
from collections.abc import Mapping
from typing import Any

from beam_tfrecord.errors import JobError, show
from beam_tfrecord.storage.base import Store
from beam_tfrecord.storage.objects import ObjectStore

# Scheme: our module, its `Service`, and the extra that installs its client.
_SERVICES = {"gs": ("gcs", "Gcs", "gcp"), "s3": ("s3", "S3", "aws")}
_lock = threading.Lock()


def missing_extra(what: str, extra: str) -> JobError:
    return JobError(
        f"{what} needs packages that are not installed",
        f"from a checkout: pip install '.[{extra}]'",
        f"from anywhere:   pip install 'apache-beam[{extra}]'",
    )


def store_for(path: str, options: Mapping[str, Any]) -> Store:
    """The store of `path`. Its client is made once for each set of Beam's `options`."""
    scheme = path.partition("://")[0]
    if scheme not in _SERVICES:
        raise JobError(
            f"{show(path)}: {scheme}:// is not a kind of storage that we can use",
            "a path is local, or starts with gs:// or s3://",
        )
    try:
        with _lock:
            return connect(scheme, json.dumps(dict(options), sort_keys=True))
    except JobError:
        raise
    except Exception as error:  # A bad endpoint, profile or key file.
        raise OSError(errno.EINVAL, f"cannot set up the client: {error}", path) from error


@functools.lru_cache(maxsize=8)
def connect(scheme: str, options_json: str) -> Store:
    module_name, service_name, extra = _SERVICES[scheme]
    try:
        module = importlib.import_module(f"beam_tfrecord.storage.{module_name}")
    except ImportError:
        raise missing_extra(f"{scheme}://", extra) from None
    return ObjectStore(getattr(module, service_name)(json.loads(options_json)))
