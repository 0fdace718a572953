"""Install the package and run the downloaded notebooks in clean virtual environments."""

import ast
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict

import nbformat
import pytest
import yaml

from tools.setup_cell import ROOT

pytestmark = pytest.mark.installs
COLAB_PYTHON_VERSION = "3.13"
COLAB_PINS = (ROOT / "tools/colab-versions.txt").read_text().split()


def run_command(*command, cwd, **variables):
    """Return the stdout of `command`, run with `variables` set. Raises if it fails."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        command, cwd=cwd, env=inherited | variables, capture_output=True, text=True
    )
    if result.returncode:
        raise ChildProcessError(result.stdout + result.stderr)
    return result.stdout


class Environment:
    """A virtual environment in `directory`/env, whose Python runs in `directory`/empty."""

    def __init__(self, directory):
        self.prefix, self.working_directory = directory / "env", directory / "empty"
        self.working_directory.mkdir(parents=True)

    @classmethod
    def create(cls, directory, base_python=sys.executable):
        run_command(base_python, "-m", "venv", "env", cwd=directory)
        return cls(directory)

    def copy_to(self, directory):
        """Return a copy made of hard links. pip replaces files, so the original stays intact."""
        shutil.copytree(self.prefix, directory / "env", symlinks=True, copy_function=os.link)
        return Environment(directory)

    def run_python(self, *arguments):
        return run_command(self.prefix / "bin/python", *arguments, cwd=self.working_directory)

    def run_script(self, source):
        script_path = self.prefix / "script.py"  # a setup cell is too long for `python -c`
        script_path.write_text(source, "utf8")
        return self.run_python(script_path)

    def list_packages(self):
        return set(self.run_python("-m", "pip", "list", "--format=freeze").split())


@pytest.fixture(scope="module")
def colab_python():
    """The path of an interpreter with Colab's Python version. Skips the test if there is none."""
    version = COLAB_PYTHON_VERSION
    candidates = [ROOT / f".venv-{version}/bin/python", f"python{version}"]
    for path in filter(None, map(shutil.which, candidates)):
        # A version manager's shim is on PATH even when it cannot start that version.
        result = subprocess.run([path, "--version"], capture_output=True, text=True)
        if result.stdout.startswith(f"Python {version}."):
            return path
    stop_test = pytest.fail if os.environ.get("REQUIRE_COLAB_PYTHON") else pytest.skip
    return stop_test(
        f"Colab's versions need Python {version}, which was not found. "
        f"Put python{version} on PATH, or run `make .venv-{version}/bin/python`."
    )


@pytest.fixture(scope="module")
def colab_environment(colab_python, tmp_path_factory):
    """Colab's versions and a kernel, without the package. Tests install into copies of it."""
    environment = Environment.create(tmp_path_factory.mktemp("colab"), colab_python)
    environment.run_python("-m", "pip", "install", *COLAB_PINS, "nbclient", "ipykernel")
    return environment


@pytest.fixture
def clone(tmp_path):
    ignored = shutil.ignore_patterns(".*", "_build", "build", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, tmp_path / "clone", ignore=ignored)


def read_code_cells(notebook_path):
    cells = nbformat.read(notebook_path, as_version=4).cells
    return [cell.source for cell in cells if cell.cell_type == "code"]


def extract_imports(sources):
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    return "\n".join(
        ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)
    )


def test_readme_example_runs_after_install_from_wheel_and_from_git(tmp_path, clone):
    environment = Environment.create(tmp_path)
    author = ["-c", "user.name=T", "-c", "user.email=t@example.org"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message", "All"]):
        run_command("git", *arguments, cwd=clone)
    environment.run_python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, clone)
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf8"), re.S)[1]
    for requirement in (next(tmp_path.glob("*.whl")), f"git+{clone.as_uri()}"):
        environment.run_python("-m", "pip", "install", "--no-compile", requirement)
        output = environment.run_script(f"{example}\nprint(pu.__file__, pu.ode.fit)")
        assert float(re.search(r"error: (\S+)", output)[1]) < 1e-6
        assert str(environment.prefix) in output
        environment.run_python("-m", "pip", "uninstall", "--yes", "pinn-utils")


def test_setup_cell_and_imports_of_every_download_run_on_colab_versions(
    colab_environment, site, tmp_path
):
    """Each distinct setup cell gets a new environment, so none relies on another's installs."""
    notebook_paths = sorted(site.glob("_sources/chapters/*/*.ipynb"))
    assert len(notebook_paths) == 2 * len(list(ROOT.glob("chapters/src/*.md")))
    imports_by_setup_cell = defaultdict(set)
    for path in notebook_paths:
        setup_cell, *chapter_cells = read_code_cells(path)
        without_comments = ast.unparse(ast.parse(setup_cell))
        imports_by_setup_cell[without_comments].add(extract_imports(chapter_cells))
    preinstalled = colab_environment.list_packages()
    assert preinstalled >= set(COLAB_PINS)
    for index, (setup_cell, import_blocks) in enumerate(imports_by_setup_cell.items()):
        environment = colab_environment.copy_to(tmp_path / str(index))
        for imports in sorted(import_blocks):
            output = environment.run_script(f"{setup_cell}\n{imports}\nprint(pu.__file__)")
            assert output.startswith(str(environment.prefix))
        assert environment.list_packages() > preinstalled  # nothing was upgraded or removed


def test_downloaded_notebook_executes_on_colab_versions(colab_environment, site, tmp_path):
    environment = colab_environment.copy_to(tmp_path)
    notebook_name = "04_walkthrough.ipynb"
    shutil.copy(site / "_sources/chapters/zh" / notebook_name, environment.working_directory)
    environment.run_python("-c", "from nbclient.cli import main; main()", notebook_name)
    new_packages = environment.list_packages() - colab_environment.list_packages()
    assert any(package.startswith("pinn-utils==") for package in new_packages)


def test_setup_cell_raises_instead_of_upgrading_jax(colab_environment, site, tmp_path):
    environment = colab_environment.copy_to(tmp_path)
    environment.run_python("-m", "pip", "install", "--no-deps", "--no-compile", "jax==0.7.1")
    preinstalled = environment.list_packages()
    setup_cell = read_code_cells(site / "_sources/chapters/en/01_from_scratch.ipynb")[0]
    with pytest.raises(ChildProcessError, match=r"pip could not install .*jax==0\.7\.1"):
        environment.run_script(setup_cell)
    assert environment.list_packages() == preinstalled


def test_publishing_adds_colab_links_and_absolute_links_between_chapters(clone):
    workflow = yaml.safe_load((ROOT / ".github/workflows/book.yml").read_text())
    scripts = {step.get("id"): step.get("run") for step in workflow["jobs"]["publish"]["steps"]}
    variables = dict(
        GITHUB_SERVER_URL="https://github.com",
        GITHUB_REPOSITORY="some/book",
        SITE_URL="https://book.example.org/pinns/",
    )
    run_command("bash", "-ec", scripts["configure"], cwd=clone, **variables)
    assert "executed" not in run_command(sys.executable, "-m", "tools.sync", cwd=clone)
    setup_cell = read_code_cells(clone / "chapters/zh/01_from_scratch.ipynb")[0]
    assert "git+https://github.com/some/book@published-notebooks" in setup_cell

    jupyter_book = "from jupyter_book.cli.main import main; main()"
    run_command(sys.executable, "-c", jupyter_book, "build", ".", "-W", cwd=clone)
    run_command("bash", "-ec", scripts["copy-downloads"], cwd=clone)
    branch_url = "https://colab.research.google.com/github/some/book/blob/published-notebooks"
    for language, link_text in [
        ("en", "Open this chapter in Colab"),
        ("zh", "在 Colab 中打开本章"),
    ]:
        chapter = f"chapters/{language}/12_unknown_equation"
        page = (clone / f"_build/html/{chapter}.html").read_text("utf8")
        assert f'href="{branch_url}/{chapter}.ipynb">{link_text}</a>' in page
        notebook = (clone / f"{chapter}.ipynb").read_text("utf8")
        assert f"({variables['SITE_URL']}chapters/{language}/11_euler_rnn.html)" in notebook
