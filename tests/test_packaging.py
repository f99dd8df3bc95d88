import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imported(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_every_library_that_is_imported_is_declared():
    def plain(requirements):
        return {re.match(r"[\w-]+", own)[0].lower().replace("_", "-") for own in requirements}

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [own for extra, listed in project["optional-dependencies"].items() if extra != "dev" for own in listed]
    declared, providers = plain(project["dependencies"] + extras), packages_distributions()
    names = {name for file in ROOT.glob("src/**/*.py") for name in imported(file)}
    libraries = names - {"crownmap", *sys.stdlib_module_names}
    assert [name for name in libraries if declared.isdisjoint(plain(providers.get(name, [name])))] == []
