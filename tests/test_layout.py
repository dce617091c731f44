"""What the layout promises a reader, beyond the import contracts that `make lint` checks."""

import ast
import re

from support import ROOT

TESTS, PACKAGE = ROOT / "tests", ROOT / "lmsstream"


def nodes(folder, pattern, kinds):
    for path in folder.rglob(pattern):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, kinds):
                yield path, node


def test_tests_mirror_the_packages_and_import_no_other_test():
    packages = {path.parent.relative_to(PACKAGE) for path in PACKAGE.rglob("__init__.py")}
    assert {path.parent.relative_to(TESTS) for path in TESTS.rglob("test_*.py")} == packages
    imports = nodes(TESTS, "*.py", ast.Import | ast.ImportFrom)
    assert [path for path, node in imports if re.search(r"\btest_", ast.unparse(node))] == []


def test_no_private_name_of_another_library_is_used_but_the_capped_one():
    found = set()
    for _, node in nodes(PACKAGE, "*.py", ast.Attribute | ast.Call | ast.ImportFrom):
        if isinstance(node, ast.ImportFrom):
            found |= {node.module} if re.match(r"zarr\.core|.*\._", node.module) else set()
        elif isinstance(node, ast.Attribute):
            found |= {node.attr} if ast.unparse(node.value) != "self" else set()
        elif ast.unparse(node.func) in ("getattr", "hasattr"):
            found.add(getattr(node.args[1], "value", ""))
    ours = {node.name for _, node in nodes(PACKAGE, "*.py", ast.FunctionDef)}
    ours |= {
        node.attr
        for _, node in nodes(PACKAGE, "*.py", ast.Attribute)
        if isinstance(node.ctx, ast.Store)
    }
    documented = {"_exit", "_asdict", "_field_defaults", "_fields", "_replace"}
    private = {
        name for name in found if re.match(r"_[a-z]|.*\.", str(name)) and isinstance(name, str)
    }
    assert private - ours - documented == {"_real_set_num_threads"}
    assert re.search(r'"threadpoolctl>=[\d.]+,<[\d.]+"', (ROOT / "pyproject.toml").read_text())


def test_a_checkpoint_can_tell_the_frozen_classes_apart_by_their_names():
    classes = (node for _, node in nodes(PACKAGE, "*.py", ast.ClassDef))
    names = [own.name for own in classes if "Frozen" in map(ast.unparse, own.bases)]
    assert len(names) == len(set(names)) > 20
