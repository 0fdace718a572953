"""The training slider. Chapter 5 exports the frames, and `slider.js` displays one at a time."""

import json

from docutils import nodes
from sphinx.application import Sphinx

from ..setup_cell import ROOT
from .languages import get_language

PLACEHOLDER = '<div class="film"></div>'  # renders as nothing in Jupyter and Colab
RUN_NAMES = ("M1", "M2")
LABELS = {"en": "Training step", "zh": "训练步数"}
ALT_TEXTS = {
    "en": "{}'s field, error, gradients and weights at the chosen step",
    "zh": "{} 在所选步数下的场、误差、梯度和损失权重",
}
SLIDER_TEMPLATE = """\
<div class="film" data-steps="{steps}">
<label>{label} <output>{step:,}</output>
<input type="range" min="0" max="{index}" value="{index}" aria-valuetext="{step}"></label>
<div>{images}</div>
</div>"""


def insert_sliders(app: Sphinx, doctree: nodes.document) -> None:
    """Replace each `PLACEHOLDER` with a slider at the last training step."""
    language = get_language(app.env.docname) or "en"
    for raw in doctree.findall(nodes.raw):
        if raw.astext().strip() == PLACEHOLDER:
            steps = json.loads((ROOT / "chapters/figures/film/steps.json").read_text())
            images = "".join(
                f'<img src="../../_static/{name}.webp" alt="{ALT_TEXTS[language].format(name)}">'
                for name in RUN_NAMES
            )
            html = SLIDER_TEMPLATE.format(
                steps=steps,
                label=LABELS[language],
                step=steps[-1],
                index=len(steps) - 1,
                images=images,
            )
            raw[0] = nodes.Text(html)
