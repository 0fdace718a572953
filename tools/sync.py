"""Write an English and a Chinese notebook, with outputs, for each source in chapters/src.

A chapter is executed only if its code has changed, or if it is named: `python -m tools.sync 05`.
"""

import argparse
import ast
import base64
import io
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode
from PIL import Image

from .render import LANGUAGES, SourceError, render_notebook
from .setup_cell import ROOT


def get_code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def get_image_outputs(cell: NotebookNode) -> list[NotebookNode]:
    """Return the MIME bundles of the `cell`'s outputs that hold a PNG image."""
    return [output.data for output in cell.outputs if "image/png" in output.get("data", ())]


def dump_syntax_trees(notebook: NotebookNode) -> list[str]:
    """Return the syntax tree of each code cell after the setup cell, so comments are ignored."""
    return [ast.dump(ast.parse(cell.source)) for cell in get_code_cells(notebook)[1:]]


def compress_png(encoded_image: str) -> str:
    """Quantise a base64-encoded PNG image to 256 colours, to keep the repository small."""
    image = Image.open(io.BytesIO(base64.b64decode(encoded_image))).convert("RGB")
    quantised_image = image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
    quantised_image.save(buffer := io.BytesIO(), "png", optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()


def execute_notebook(notebook: NotebookNode, working_directory: Path) -> NotebookNode:
    """Execute `notebook` in place, keeping only stdout and display data as its outputs.

    Files under `exports` in an output's metadata, such as the slider's frames, are moved to
    chapters/figures.
    """
    NotebookClient(notebook, timeout=600, coalesce_streams=True).execute(cwd=str(working_directory))
    for cell in get_code_cells(notebook):
        cell.outputs = [
            output
            for output in cell.outputs
            if output.get("data") or output.get("name") == "stdout"
        ]
        for output in cell.outputs:
            for name, data in output.get("metadata", {}).pop("exports", {}).items():
                (working_directory.parent / "figures" / name).write_bytes(base64.b64decode(data))
        for bundle in get_image_outputs(cell):
            bundle["image/png"] = compress_png(bundle["image/png"])
    return notebook


def generate_files(source_path: Path, executed_notebook: NotebookNode) -> dict[Path, bytes]:
    """Return the contents of a chapter's two notebooks and exported figures, by path."""
    chapters_directory, files = source_path.parents[1], {}
    for language in LANGUAGES:
        notebook = render_notebook(source_path, language)
        cell_pairs = zip(get_code_cells(notebook), get_code_cells(executed_notebook), strict=True)
        for execution_count, (cell, executed_cell) in enumerate(cell_pairs, 1):
            cell.execution_count, cell.outputs = execution_count, executed_cell.outputs
            images = get_image_outputs(cell)
            if images and "image" not in cell.metadata.mystnb:
                raise SourceError(
                    f"{source_path.name}: a figure has no alt_{language}:\n{cell.source}"
                )
            if export_name := cell.metadata.get("export"):
                figure_path = chapters_directory / "figures" / export_name
                files[figure_path] = base64.b64decode(images[0]["image/png"])
        notebook_path = chapters_directory / language / f"{source_path.stem}.ipynb"
        files[notebook_path] = f"{nbformat.writes(notebook)}\n".encode()
    return files


def sync_chapter(source_path: Path, check: bool = False, force: bool = False) -> list[Path]:
    """Update a chapter's generated files, and return the paths of those that were stale.

    With `check`, nothing is executed or written. With `force`, unchanged code is executed too.
    """
    english_path = source_path.parents[1] / "en" / f"{source_path.stem}.ipynb"
    rendered = render_notebook(source_path, "en")
    executed = nbformat.read(english_path, as_version=4) if english_path.exists() else None
    if force or executed is None or dump_syntax_trees(executed) != dump_syntax_trees(rendered):
        if check:
            return [english_path]
        start_time = time.perf_counter()
        executed = execute_notebook(rendered, english_path.parent)
        duration = time.perf_counter() - start_time
        print(f"executed {source_path.name} in {duration:.0f} s", flush=True)
    files = generate_files(source_path, executed)
    stale_paths = [
        path for path, data in files.items() if not path.exists() or path.read_bytes() != data
    ]
    if not check:
        for path in stale_paths:
            path.write_bytes(files[path])
    return stale_paths


def find_unpaired_pages(chapters_directory: Path) -> list[Path]:
    """Return the notebooks that have no source, and the pages that have no translation."""
    language_directories = [chapters_directory / language for language in LANGUAGES]
    pages = [page for directory in language_directories for page in sorted(directory.glob("*.*"))]
    return [
        page
        for page in pages
        if not all((directory / page.name).exists() for directory in language_directories)
        or (page.suffix == ".ipynb" and not (chapters_directory / f"src/{page.stem}.md").exists())
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chapters", nargs="*", help="numbers of chapters to execute again")
    parser.add_argument("--check", action="store_true", help="only fail if a file is out of date")
    options = parser.parse_args()
    stale_paths = []
    for path in sorted(ROOT.glob("chapters/src/*.md")):
        if not options.chapters or path.name.startswith(tuple(options.chapters)):
            stale_paths += sync_chapter(path, options.check, force=bool(options.chapters))
    prefix = "out of date (run `make notebooks`):" if options.check else "wrote"
    for path in stale_paths:
        print(prefix, path.relative_to(ROOT))
    unpaired_pages = find_unpaired_pages(ROOT / "chapters")
    for path in unpaired_pages:
        print("has no source or no translation:", path.relative_to(ROOT))
    return int(bool(unpaired_pages or (stale_paths and options.check)))


if __name__ == "__main__":
    sys.exit(main())
