import os

from beam_tfrecord import storage


def test_a_folder_is_deleted_although_a_late_task_adds_to_it(tmp_path, monkeypatch):
    folder, real, late = tmp_path / "staging", os.rmdir, ["piece"]
    folder.mkdir()

    def rmdir(*arguments, **keywords):
        if late:
            (folder / late.pop()).touch()
        real(*arguments, **keywords)

    monkeypatch.setattr(os, "rmdir", rmdir)
    storage.delete_tree(str(folder))
    assert not late and not folder.exists()
