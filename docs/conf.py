"""Builds the site: `sphinx-build -W docs build/site`.

The pages are plain Markdown, so all that only the site needs is here and in `_site/`.
"""

import sys
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx

import rcjax

sys.path.insert(0, str(Path(__file__).parent / "_site"))

# The build fails for a page that is not listed here.
NAVIGATION = {
    "Start": ["tutorial", "glossary", "reference"],
    "Graphs": ["models", "random-graphs", "graph-files"],
    "Mixing": ["coupling-times", "mixing-times", "escape-times"],
    "Equilibrium": ["sampling", "analysis", "finite-size", "density-of-states"],
    "Trees": ["trees", "finite-trees"],
    "The complete graph": ["mean-field", "mean-field-chains", "complete-graph-pairs"],
    "Going further": ["own-dynamics", "large-runs", "gpus"],
    "Measurements": ["results", "performance"],
    "Developing": ["developing", "architecture"],
}

project = "rcjax"
release = rcjax.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "mathematics",
    "reference",
]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
highlight_language = "none"
smartquotes_action = "D"  # dashes only: quotes often hold values to type

default_role = "literal"  # docstrings mark code as Markdown does
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "none"
autosummary_generate = False
napoleon_numpy_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"rcjax {release}"
html_static_path = ["_site/static"]
html_css_files = ["site.css"]
html_math_renderer = "mathml"
html_copy_source = html_show_copyright = html_show_sphinx = False


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """Append the table of contents to the home page, where plain Markdown could not hide it."""
    if page == "index":
        for caption, pages in NAVIGATION.items():
            lines = ["", "```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```", ""]
            source[0] += "\n".join(lines)


def let_figures_open(app: Sphinx, page: nodes.document) -> None:
    """Make each figure a link to itself at full size, which Sphinx does once it has a scale."""
    for image in page.findall(nodes.image):
        image["scale"] = 100


def setup(app: Sphinx) -> None:
    """Register the functions above."""
    app.connect("doctree-read", let_figures_open)
    app.connect("source-read", add_navigation)
