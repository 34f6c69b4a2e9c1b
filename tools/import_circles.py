"""Fails if Rust modules import each other in a circle, and prints the circle.

Only siblings are compared, each with everything below it. A module may use its parent's items,
since those are the vocabulary that the siblings share.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# A crate's folder, followed by the names of modules and perhaps of an item.
RustPath = tuple[str, ...]

USE = re.compile(r"\buse ([^;]+);")
INNERMOST_GROUP = re.compile(r"([\w:]+)::\{([^{}]*)\}")
QUALIFIED_NAME = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def read_modules(root: Path) -> dict[RustPath, str]:
    """Each module's code, without its comments and its tests."""
    modules = {}
    for file in root.glob("*/src/**/*.rs"):
        crate, _, *names = file.relative_to(root).with_suffix("").parts
        if names[-1] != "tests":
            code = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", file.read_text())[0]
            own = (name for name in names if name not in ("mod", "lib", "main"))
            modules[(crate, *own)] = re.sub(r"//.*", "", code)
    return modules


def spelled_paths(code: str) -> Iterator[str]:
    """The paths that `code` imports or spells out, with `a::{b, c}` as `a::b` and `a::c`."""

    def expanded(group: re.Match[str]) -> str:
        return ",".join(f"{group[1]}::{name}" for name in re.findall(r"[\w:*]+", group[2]))

    for tree in USE.findall(code):
        tree = re.sub(r" as \w+", "", tree)
        while INNERMOST_GROUP.search(tree):
            tree = INNERMOST_GROUP.sub(expanded, tree)
        yield from tree.split(",")
    yield from QUALIFIED_NAME.findall(USE.sub("", code))


def own_paths(module: RustPath, code: str) -> Iterator[RustPath]:
    """The absolute form of each path in `code`. That of another crate names no module."""
    for spelled in spelled_paths(code):
        path = module
        for name in spelled.split("::"):
            path = {"crate": path[:1], "super": path[:-1], "self": path}.get(name, (*path, name))
        yield path


def defining_module(path: RustPath, paths: dict[RustPath, list[RustPath]]) -> RustPath:
    """The module that defines what `path` names, however often that is exported again."""
    length = max(end for end in range(1, len(path) + 1) if path[:end] in paths)
    module, item = path[:length], path[length : length + 1]
    for imported in paths[module]:
        if imported[-1:] == item and imported[:-1] in paths and imported[:-1] != module:
            return defining_module(imported, paths)
    return module


def main() -> None:
    modules = read_modules(Path(__file__).parent.parent)
    paths = {module: list(own_paths(module, code)) for module, code in modules.items()}
    imports = defaultdict(set)
    for module, used in paths.items():
        for target in (defining_module(path, paths) for path in used):
            forks = [
                end for end, (a, b) in enumerate(zip(module, target, strict=False), 1) if a != b
            ]
            if forks:
                imports["::".join(module[: forks[0]])].add("::".join(target[: forks[0]]))
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as circle:
        sys.exit("a circle of imports: " + " uses ".join(reversed(circle.args[1])))


if __name__ == "__main__":
    main()
