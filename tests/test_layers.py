"""The package's imports, lazy ones too, point one way."""

import ast
import re
import sys
from configparser import ConfigParser
from graphlib import CycleError, TopologicalSorter
from importlib.metadata import packages_distributions

import pytest

from tests.helpers import ROOT

PACKAGE = ROOT / "carotid_marl"
BASICS = {"errors", "files", "local_ray", "own_code", "progress", "settings", "spreadsheet"}
LAYERS = [
    "scans",
    "analysis",
    "data",
    "env",
    "policies",
    "tracing",
    "evaluation",
    "training",
    "study",
    "api",
    "carotid_v0",
    "cli",
]


def imports(package):
    """What each module imports anywhere in its text. Entry points only hand on, and are left out."""
    paths = {".".join(path.relative_to(package.parent).with_suffix("").parts): path for path in package.rglob("*.py")}
    found = {name: set() for name, path in paths.items() if not path.stem.startswith("__")}
    for name, used in found.items():
        for node in ast.walk(ast.parse(paths[name].read_text("utf-8"))):
            if isinstance(node, ast.Import):
                used |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{name} has a relative import"
                used |= {node.module} | {f"{node.module}.{alias.name}" for alias in node.names} & paths.keys()
    return found


def layer(module):
    part = module.split(".")[1]
    return -1 if part in BASICS else LAYERS.index(part)


def test_no_modules_import_each_other():
    TopologicalSorter(imports(PACKAGE)).prepare()


def test_a_lazy_cycle_inside_a_package_would_be_seen(tmp_path):
    (tmp_path / "a.py").write_text(f"from {tmp_path.name} import b")
    (tmp_path / "b.py").write_text(f"def later():\n    from {tmp_path.name}.a import x")
    with pytest.raises(CycleError):
        TopologicalSorter(imports(tmp_path)).prepare()


def test_a_folder_imports_only_from_those_above_it():
    pairs = [(name, other) for name, used in imports(PACKAGE).items() for other in used if "carotid_marl." in other]
    assert [(name, other) for name, other in pairs if layer(other) > layer(name)] == []


def test_no_two_modules_share_a_name():
    names = [name.split(".")[-1] for name in imports(PACKAGE)]
    assert [name for name in names if names.count(name) > 1] == []


def test_every_imported_library_is_declared():
    setup, providers = ConfigParser(), packages_distributions()
    setup.read(ROOT / "setup.cfg")
    declared = set(re.findall(r"^[\w-]+", setup["options"]["install_requires"].lower(), re.MULTILINE))
    libraries = {other.split(".")[0] for used in imports(PACKAGE).values() for other in used}
    libraries -= {*sys.stdlib_module_names, "carotid_marl"}
    assert [name for name in libraries if not declared & {p.lower().replace("_", "-") for p in providers[name]}] == []
