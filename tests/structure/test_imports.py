import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest

PACKAGES = [path.parent.name for path in (Path(__file__).parents[2] / "src").glob("*/__init__.py")]


def import_cycle(*packages):
    graph = grimp.build_graph(*packages, exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_no_modules_import_each_other_in_a_cycle():
    assert import_cycle(*PACKAGES) == []


@pytest.mark.parametrize(("condition", "found"), [("True", {"loop.a", "loop.b"}), ("TYPE_CHECKING", set())])
def test_a_cycle_is_found_unless_only_type_checkers_see_it(tmp_path, monkeypatch, condition, found):
    (tmp_path / "loop").mkdir()
    for name, source in {"__init__": "", "a": "import loop.b", "b": f"if {condition}:\n    import loop.a"}.items():
        (tmp_path / "loop" / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert set(import_cycle("loop")) == found


@pytest.mark.parametrize(("module", "is_loaded"), [("alkstore", False), ("alkstore.otel", True)])
def test_only_alkstore_otel_loads_opentelemetry(module, is_loaded):
    program = f"import sys, {module}; print('opentelemetry' in sys.modules, 'opentelemetry.sdk' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{is_loaded} False\n"
