"""What the package asks of pip is what the tests ran on."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PINS = [
    Requirement(line)
    for file in ROOT.glob("constraints*.txt")
    for line in file.read_text().splitlines()
    if not line.startswith("#")
]


def bound(requirement, operator):
    (version,) = (Version(each.version) for each in requirement.specifier if each.operator == operator)
    return version


@pytest.mark.parametrize("line", PROJECT["dependencies"] + PROJECT["optional-dependencies"]["cluster"])
def test_a_lower_bound_is_the_oldest_pinned_version(line):
    needed = Requirement(line)
    assert bound(needed, ">=") == min(bound(pin, "==") for pin in PINS if pin.name == needed.name)
