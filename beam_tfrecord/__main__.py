"""`python -m beam_tfrecord`."""

from beam_tfrecord.cli.main import run

if __name__ == "__main__":
    run()
