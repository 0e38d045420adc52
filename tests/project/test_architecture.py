import ast
import subprocess
import sys

import pytest
from checkout import LAYERS, ROOT

OWNERS = {
    **dict.fromkeys(["fsspec", "zarr"], "storage"),
    **dict.fromkeys(["torch", "torchvision", "timm", "openvino", "nncf"], "vision"),
    **dict.fromkeys(["open_clip", "tokenizers"], "vision"),
    **dict.fromkeys(["prefect", "prefect_dask", "distributed", "dask"], "flows"),
    "click": "cli",
}


def imports(path):
    """Absolute names, wherever in the file they are imported."""
    package = ["typica", *path.relative_to(ROOT).parts[:-1]]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            module = node.module.split(".") if node.module else []
            yield from ([*base, *module, alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down_and_libraries_stay_in_their_layer(layer):
    above = LAYERS[: LAYERS.index(layer)]
    wrong = [
        f"{path.relative_to(ROOT)} imports {'.'.join(name)}"
        for path in (ROOT / layer).rglob("*.py")
        for name in imports(path)
        if (name[0] == "typica" and name[1] in above) or OWNERS.get(name[0], layer) != layer
    ]
    assert wrong == []


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


def test_help_imports_nothing_heavy():
    modules = loaded_by("from typica.cli import main; main(['--help'], standalone_mode=False)")
    assert not modules & {"numpy", "pandas", "prefect", "zarr", "torch"}


def test_workers_start_without_the_libraries_that_few_tasks_need():
    modules = loaded_by("import typica.flows.local.preload")
    assert not modules & {"torch", "sklearn", "numba", "matplotlib", "openvino"}
