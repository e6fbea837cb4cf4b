"""What every pass of a run is given."""

import contextlib
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from beam_tfrecord import storage
from beam_tfrecord.dataset import commit
from beam_tfrecord.dataset.manifest import STAGING
from beam_tfrecord.errors import Remarks
from beam_tfrecord.run.progress import Progress


class NothingLeft(Exception):
    """The dataset is as the run would leave it, so the remaining passes are skipped."""


@dataclass(frozen=True)
class RunContext(commit.Attempt):
    """Where a run keeps its files, and how it runs.

    Attributes:
        spare_cores: Whether a unit may use more than its own thread.
        followed: The progress that a driver in this process follows, if one does.
        remarks_file: Where a driver in another process looks for `Progress.remarks`, if one does.
    """

    spare_cores: bool = False
    followed: Progress | None = None
    remarks_file: str = ""

    @classmethod
    def of(
        cls, attempt: commit.Attempt, followed: Progress | None = None, spare_cores: bool = False
    ) -> Self:
        return cls(**vars(attempt), spare_cores=spare_cores, followed=followed)

    @property
    def progress(self) -> Progress:
        """Where to report work, and to learn that no more is wanted."""
        return self.followed or Progress()

    @property
    def folders(self) -> list[str]:
        """Where finished work may lie."""
        return [self.staging, *self.adopted]

    def tell(self, remarks: Remarks) -> None:
        """Passes them to the driver, which otherwise has only the manifest's text."""
        self.progress.remarks = remarks
        if self.remarks_file:
            with contextlib.suppress(OSError):
                storage.write_bytes(self.remarks_file, pickle.dumps(remarks))

    @contextlib.contextmanager
    def explaining_lost_files(self) -> Iterator[None]:
        """A staged file is gone if another try has committed the run, or another run has won."""
        try:
            yield
        except FileNotFoundError as error:
            if not self.output or STAGING not in str(error.filename):
                raise
            if not commit.has_happened(self):
                raise commit.not_committed(self) from None
            raise NothingLeft from None
