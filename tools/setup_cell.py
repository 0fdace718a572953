"""Generate each notebook's setup cell, which installs the packages that the chapter imports."""

import ast
import base64
import importlib.metadata
import io
import json
import sys
import textwrap
import tomllib
import zipfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
SETUP_TAG = "setup"
TITLES = {"en": "Setup: run this first", "zh": "环境准备：请先运行"}
MISSING_PACKAGE_MESSAGES = {
    "en": "Run `pip install -r requirements.txt` in the repository, or use the site's download.",
    "zh": "请在本书目录下运行 `pip install -r requirements.txt`，或改用从网站下载的笔记本。",
}

# The code is inside a function so that it defines no other name in the chapter's namespace.
# Pinning the installed jax and jaxlib makes pip fail rather than replace a GPU build. pip's
# output is captured because Colab does not show a subprocess's stderr under the cell.
CELL_TEMPLATE = """\
# @title {title}
def install_missing_packages():
    import importlib.metadata
    import subprocess
    import sys
    from importlib.util import find_spec

    requirements = {requirements}
    missing = [name for module, name in requirements.items() if not find_spec(module)]
    if not find_spec("pinn_utils"):
{package_source}
    if not missing:
        return
    jax_pins = [
        f"{{name}}=={{distribution.version}}"
        for name in ("jax", "jaxlib")
        for distribution in importlib.metadata.distributions(name=name)
    ]
    command = [sys.executable, "-m", "pip", "install", "--quiet", *missing, *jax_pins]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"pip could not install {{missing + jax_pins}}:\\n{{result.stderr}}")
    importlib.invalidate_caches()


install_missing_packages()"""

ARCHIVE_TEMPLATE = """\
import base64
import pathlib
import tempfile

archive = pathlib.Path(tempfile.mkdtemp(), "pinn_utils.zip")
archive.write_bytes(base64.b64decode("{archive}"))
missing.append(str(archive))"""


def read_repository_config() -> dict[str, str]:
    """Return the `repository` section of _config.yml. Its `url` is empty until it is published."""
    return yaml.safe_load((ROOT / "_config.yml").read_text("utf8"))["repository"]


def find_imported_modules(sources: Iterable[str]) -> set[str]:
    """Return the top-level modules outside the standard library that the `sources` import."""
    names: set[str] = set()
    for node in (node for source in sources for node in ast.walk(ast.parse(source))):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.add(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


@cache
def get_distribution_names() -> dict[str, str]:
    """Map each installed top-level module to its distribution, as `PIL` to `pillow`."""
    distributions = importlib.metadata.packages_distributions()
    return {module: canonicalize_name(names[0]) for module, names in distributions.items()}


def find_requirements(sources: Iterable[str]) -> dict[str, str]:
    """Map the modules that the `sources` import to their distributions.

    `pinn_utils` and its dependencies are omitted, because every setup cell installs them.
    """
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf8"))["project"]
    dependencies = {canonicalize_name(Requirement(line).name) for line in project["dependencies"]}
    modules = sorted(find_imported_modules(sources) - {"pinn_utils"})
    names = get_distribution_names()
    if unknown_modules := [module for module in modules if module not in names]:
        raise ModuleNotFoundError(
            f"A chapter imports {unknown_modules}, which no installed distribution provides. "
            "Add the distribution to the `book` extra in pyproject.toml, and install it."
        )
    return {module: names[module] for module in modules if names[module] not in dependencies}


def generate_setup_source(language: str, sources: Iterable[str], archive: str | None = None) -> str:
    """Return the setup cell for a chapter whose code cells are `sources`.

    The cell installs `pinn_utils` from `archive` (see `create_package_archive`) if it is given,
    and otherwise from the repository in _config.yml. With neither, it raises where the package
    is missing.
    """
    repository = read_repository_config()
    if archive:
        package_source = ARCHIVE_TEMPLATE.format(archive=archive)
    elif repository["url"]:
        package_source = f'missing.append("git+{repository["url"]}@{repository["branch"]}")'
    else:
        package_source = (
            f'raise ModuleNotFoundError(\n    "{MISSING_PACKAGE_MESSAGES[language]}"\n)'
        )
    return CELL_TEMPLATE.format(
        title=TITLES[language],
        requirements=json.dumps(find_requirements(sources)),
        package_source=textwrap.indent(package_source, " " * 8),
    )


def create_package_archive() -> str:
    """Return the files that pip needs to install the package, as a base64-encoded zip file."""
    names = ("pyproject.toml", "README.md", "LICENSE", "pinn_utils/py.typed")
    paths = [ROOT / name for name in names] + sorted(ROOT.glob("pinn_utils/**/*.py"))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path in paths:
            archive.write(path, Path("project", path.relative_to(ROOT)))
    return base64.b64encode(buffer.getvalue()).decode()
