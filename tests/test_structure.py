"""The package's layout, read from its source: the order of imports, and the names of its classes."""

import ast
import builtins
import inspect
from collections import defaultdict
from importlib.util import resolve_name
from pathlib import Path

import networkx
import pytest

import mlpes

# Imports point down this list. Packages on one line may use each other, but only in one direction.
LAYERS = [
    ["__main__"],
    ["cli"],
    ["campaign"],
    ["spectra"],
    ["vibration"],
    ["simulation", "scheduler"],
    ["surface", "cost"],
    ["descriptors", "sampling"],
    ["geometry"],
    ["molecules", "krr"],
    ["runtime"],
]
DEPTHS = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}


@pytest.fixture(scope="module")
def statements():
    """By module, its imports and classes, wherever they stand: in functions and under TYPE_CHECKING too."""
    root, found = Path(mlpes.__file__).parent, {}
    for path in root.rglob("*.py"):
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        if not name.startswith("mlpes.data."):
            nodes = ast.walk(ast.parse(path.read_bytes()))
            found[name] = [n for n in nodes if isinstance(n, ast.Import | ast.ImportFrom | ast.ClassDef)]
    return found


@pytest.fixture(scope="module")
def imports(statements):
    """The graph of modules. A name taken from `mlpes` itself counts as an import of its home."""
    graph = networkx.DiGraph()
    homes = {f"mlpes.{name}": f"mlpes.{home}" for name, home in mlpes._HOMES.items()}
    for module, nodes in statements.items():
        for node in nodes:
            names = []
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                origin = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
                names = [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
            targets = (homes.get(name, name) for name in names)
            graph.add_edges_from((module, target) for target in targets if target in statements)
    graph.remove_node("mlpes.__init__")
    return graph


@pytest.fixture(scope="module")
def classes(statements):
    found = defaultdict(dict)
    for module, nodes in statements.items():
        for node in nodes:
            if isinstance(node, ast.ClassDef):
                found[node.name][module] = [ast.unparse(base).rpartition(".")[2] for base in node.bases]
    return found


def package(module):
    return module.split(".")[1]


def layered(imports):
    """All imports but those of `load`, which like `mlpes` itself reaches every kind of model on first use."""
    return [edge for edge in imports.edges if "mlpes.loading" not in edge]


def test_imports_point_down(imports):
    assert imports.has_edge("mlpes.krr.device", "mlpes.krr.gpu.trial")  # an import within a function
    assert [(a, b) for a, b in layered(imports) if DEPTHS[package(a)] > DEPTHS[package(b)]] == []


def test_no_circle_among_modules_or_packages(imports):
    packages = networkx.DiGraph([(package(a), package(b)) for a, b in layered(imports)])
    for graph in (imports, packages):
        assert [circle for circle in networkx.strongly_connected_components(graph) if len(circle) > 1] == []


def test_no_two_classes_share_a_name(classes):
    assert {name: list(homes) for name, homes in classes.items() if len(homes) > 1} == {}


def test_every_error_and_warning_is_importable_from_mlpes(classes):
    def is_error(name):
        if name in classes:
            return any(is_error(base) for bases in classes[name].values() for base in bases if base != name)
        built_in = getattr(builtins, name, None)
        return name.endswith(("Error", "Warning")) or built_in in (Exception, BaseException)

    errors = {name: list(homes) for name, homes in classes.items() if is_error(name)}
    assert {"BeyondDataError", "SuspectLabels", "TaskFailure"} <= set(errors)
    assert {name: [getattr(mlpes, name).__module__] for name in errors} == errors


def test_type_checkers_see_the_names_that_load_on_first_use(statements):
    declared = {
        alias.asname: node.module.removeprefix("mlpes.")
        for node in statements["mlpes.__init__"]
        for alias in node.names
        if alias.asname
    }
    assert declared == mlpes._HOMES
    assert {"Surface", "Levels", "FitOptions"} <= set(mlpes.__all__)
    assert all(getattr(mlpes, name).__name__ == name for name in mlpes.__all__)


def test_public_signatures_can_be_inspected():
    """Annotations are evaluated when they are asked for, so they must not name what is never imported."""
    for name in mlpes.__all__:
        found = getattr(mlpes, name)
        members = inspect.getmembers(found, inspect.isfunction) if inspect.isclass(found) else [(name, found)]
        assert all(inspect.signature(member) is not None for _, member in members)
