"""Each way to install us runs a job outside the checkout. Dependencies are not installed again."""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.storage.buckets import jobs

CHECKOUT = Path(__file__).resolve().parents[3]
SLOW = "using the slow Python encoder"


def call(*command, cwd=None, **variables):
    inherited = {name: value for name, value in os.environ.items() if "TFRECORD" not in name}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=inherited | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def install(package, target, **variables):
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile"]
    call(sys.executable, "-m", "pip", "install", *offline, "--target", target, package, **variables)
    return target


def python_with(target, *arguments):
    """Without `site`, which would find the editable install."""
    path = os.pathsep.join([str(target), sysconfig.get_path("purelib")])
    return call(sys.executable, "-S", *arguments, cwd=target.parent, PYTHONPATH=path)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the files that make the package, with nothing built."""
    folder = tmp_path_factory.mktemp("source")
    built = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__")
    shutil.copytree(CHECKOUT / "beam_tfrecord", folder / "beam_tfrecord", ignore=built)
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md"):
        shutil.copy(CHECKOUT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=test"]):
        call(*git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def dist(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source)
    return folder


@pytest.fixture(scope="module")
def from_wheel(dist, tmp_path_factory):
    (wheel,) = dist.glob("*-abi3-*.whl")
    return install(wheel, tmp_path_factory.mktemp("wheel") / "site")


@pytest.fixture
def run_job(table, expected, tmp_path):
    """Converts with an installation, checks the shards, and gives what the run said."""

    def run(target, *command):
        command = command or [target / "bin" / "beam-tfrecord"]
        job = ["convert", table, "-o", tmp_path / "out", "--num-shards=5", "--shuffle"]
        done = python_with(target, *command, *job)
        assert jobs.files_in(tmp_path / "out") == expected("shuffled")
        return done.stdout + done.stderr

    return run


def test_the_wheel_that_is_built_from_the_sdist(from_wheel, run_job):
    assert SLOW not in run_job(from_wheel)


def test_a_git_url(source, run_job, tmp_path):
    assert SLOW not in run_job(install(f"git+{source.as_uri()}", tmp_path / "site"))


def test_with_no_compiler_the_install_succeeds_and_runs_say_so(dist, run_job, tmp_path):
    (sdist,) = dist.glob("*.tar.gz")
    assert SLOW in run_job(install(sdist, tmp_path / "site", CC=str(tmp_path / "no-compiler")))


@pytest.mark.parametrize("machine", [platform.machine(), "another"])
def test_what_an_installation_sends_to_workers(from_wheel, run_job, tmp_path, machine):
    script = (
        "import pathlib, sys; from beam_tfrecord.pipeline import shipping;"
        "print(shipping.pack(pathlib.Path(sys.argv[1]), sys.argv[2]))"
    )
    package = python_with(from_wheel, "-c", script, tmp_path, machine).stdout.strip()
    if machine == "another":
        assert package.endswith(".tar.gz")
    assert SLOW not in run_job(install(package, tmp_path / "site"), "-m", "beam_tfrecord")
