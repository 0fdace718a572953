"""The API page: examples that run when copied, and the same anchors in both languages."""

import ast
import doctest

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

IMPORTS_BY_ALIAS = {
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "np": "import numpy as np",
    "optax": "import optax",
    "pd": "import pandas as pd",
    "pu": "import pinn_utils as pu",
}
PROMPT_WIDTH = len(">>> ")


def complete_examples(app: Sphinx, doctree: nodes.document) -> None:
    """Rewrite each doctest block with `complete_example`."""
    for block in doctree.findall(nodes.doctest_block):
        import pinn_utils  # deferred: importing JAX takes seconds, and only the API page needs it

        block.rawsource = complete_example(block.astext(), set(pinn_utils.__all__))
        block[:] = [nodes.Text(block.rawsource)]


def complete_example(text: str, public_names: set[str]) -> str:
    """Return the doctest `text` with `pu.` before undefined `public_names`, and its imports."""
    lines = [line.encode() for line in text.splitlines()]  # `col_offset` counts UTF-8 bytes
    defined_names: set[str] = set()
    uses: list[tuple[int, int, str]] = []
    for example in doctest.DocTestParser().get_examples(text):
        for node in ast.walk(ast.parse(example.source)):
            match node:
                case ast.Name(id=name, ctx=ast.Load()):
                    column = example.indent + PROMPT_WIDTH + node.col_offset
                    uses.append((example.lineno + node.lineno - 1, column, name))
                case ast.alias():
                    defined_names.add(node.asname or node.name.partition(".")[0])
                case ast.Name(id=name) | ast.arg(arg=name) | ast.FunctionDef(name=name):
                    defined_names.add(name)
    required_aliases = set()
    for row, column, name in sorted(uses, reverse=True):
        if name in public_names - defined_names:
            lines[row] = lines[row][:column] + b"pu." + lines[row][column:]
            name = "pu"
        required_aliases.add(name)
    imports = [
        f">>> {statement}"
        for alias, statement in IMPORTS_BY_ALIAS.items()
        if alias in required_aliases - defined_names
    ]
    return "\n".join([*imports, *(line.decode() for line in lines)])


def add_signature_anchors(app: Sphinx, doctree: nodes.document) -> None:
    """Give an id to each signature that lacks one because of `:no-index:`."""
    for signature in doctree.findall(addnodes.desc_signature):
        if not signature["ids"] and signature.get("module"):
            signature["ids"].append(f"{signature['module']}.{signature['fullname']}")
