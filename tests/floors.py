"""The lowest version that `pyproject.toml` allows of each dependency that a user may install.

`python -m tests.floors` prints them as pip's constraints, and `--check` fails unless they are the installed ones.
"""

import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


def floors(project):
    extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
    found = {}
    for requirement in map(Requirement, [*project["dependencies"], *extras]):
        if requirement.name == project["name"]:
            continue
        lowest = [Version(clause.version) for clause in requirement.specifier if clause.operator == ">="]
        if not lowest:
            sys.exit(f"{requirement.name} has no floor in pyproject.toml")
        found[requirement.name] = max(*lowest, found.get(requirement.name, lowest[0]))
    return found


def main(arguments):
    wanted = floors(PROJECT)
    if arguments != ["--check"]:
        print(*(f"{name}=={floor}" for name, floor in wanted.items()), sep="\n")
    elif others := [f"{name} {version(name)}" for name, floor in wanted.items() if Version(version(name)) != floor]:
        sys.exit(f"not at their floors: {', '.join(others)}")


if __name__ == "__main__":
    main(sys.argv[1:])
