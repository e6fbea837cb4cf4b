"""The shape of the source."""

import ast
import collections
from pathlib import Path

import beam_tfrecord

PACKAGE = Path(beam_tfrecord.__file__).parent
MODULES = [path for path in PACKAGE.rglob("*.py") if path.name != "__init__.py"]


def test_no_folder_has_more_than_15_modules():
    sizes = collections.Counter(str(path.parent.relative_to(PACKAGE)) for path in MODULES)
    assert {folder: size for folder, size in sizes.items() if size > 15} == {}


def test_a_class_name_is_used_once():
    homes = collections.defaultdict(list)
    for path in MODULES:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(path.relative_to(PACKAGE)))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
