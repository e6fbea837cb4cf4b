"""Beam's options: from our command line, and on to storage."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from apache_beam.options import pipeline_options
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord.errors import JobError, show, suggest
from beam_tfrecord.pipeline import beam_compat
from beam_tfrecord.pipeline.quiet import silenced

_AWS_OPTIONS = (pipeline_options.AwsOptions, pipeline_options.S3Options)
_GOOGLE_STORE_OPTIONS = ("project", "no_auth", "gcp_oauth_scopes", "gcs_custom_audit_entries")


def parse_options(argv: Sequence[str], ours: Iterable[str] = ()) -> PipelineOptions:
    """Beam's flags. Beam itself would drop an unknown one; `ours` are suggested for it too."""
    with silenced():
        if any(word.startswith("--dask_") for word in argv):
            beam_compat.import_dask_runner()
        if argv:
            _check_flags(argv, ours)
        return PipelineOptions(list(argv))


def _refuse(message: str) -> NoReturn:
    raise JobError(message)


def _check_flags(argv: Sequence[str], ours: Iterable[str]) -> None:
    parser = beam_compat.flag_parser()
    parser.error = _refuse  # type: ignore[method-assign]  # Its own would exit.
    try:
        _, unknown = parser.parse_known_args(argv)
    except ValueError as error:  # From flags that take JSON.
        raise JobError(f"one of Beam's flags has a bad value: {error}") from None
    if not unknown:
        return
    if not unknown[0].startswith("-"):
        raise JobError(f"unexpected argument {show(unknown[0])}")
    flag = unknown[0].partition("=")[0]
    if "dask" in flag:
        with contextlib.suppress(JobError):
            beam_compat.import_dask_runner()
    known = [*ours, *beam_compat.flag_names()]
    raise JobError(f"unknown flag {show(flag)}{suggest(flag, known)}")


@silenced()
def storage_options(options: PipelineOptions) -> dict[str, Any]:
    """The options that object stores need, on a worker."""
    google = options.view_as(pipeline_options.GoogleCloudOptions)
    chosen = {name: getattr(google, name) for name in _GOOGLE_STORE_OPTIONS}
    for group in _AWS_OPTIONS:
        chosen |= beam_compat.values_of(options, group)
    return {name: value for name, value in chosen.items() if value not in (None, False)}


@silenced()
def launcher_storage_options(options: PipelineOptions) -> dict[str, Any]:
    """Those, and the account to impersonate, which Beam keeps from workers."""
    account = options.view_as(pipeline_options.GoogleCloudOptions).impersonate_service_account
    return storage_options(options) | ({"impersonate_service_account": account} if account else {})
