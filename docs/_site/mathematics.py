"""A Sphinx extension that draws mathematics with no script and no network."""

import re

from docutils import nodes
from latex2mathml.converter import convert
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

SUBSCRIPT = r"(?:(?<=\b\w)|(?<=[Α-ω]))_(?P<subscript>[^\W_]{1,2}|min)\b"  # p_s, θ_λz, nΘ_min
BRACKETED = r"\((?P<bracketed>(?:[^()]|\([^()]*\))*)\)"  # (1 + o(1))
BARE = r"(?P<bare>\|[^|]+\||−?\w+(?:\([^()]*\))?)"  # |A|, −d, clusters(A)
SUPERSCRIPT = rf"\^(?:{BRACKETED}|{BARE})"
SCRIPT = re.compile(f"{SUBSCRIPT}|{SUPERSCRIPT}")
VERBATIM = nodes.literal, nodes.literal_block, nodes.math, nodes.math_block, addnodes.desc_signature


def write_formula(writer: HTML5Translator, formula: nodes.math | nodes.math_block) -> None:
    """Write TeX as MathML, which browsers draw by themselves."""
    display = "block" if isinstance(formula, nodes.math_block) else "inline"
    writer.body.append(convert(formula.astext(), display=display))
    raise nodes.SkipNode


def set_scripts(app: Sphinx, page: nodes.document, name: str) -> None:
    """Lower the s of p_s and raise the d of Φ^d, which prose writes without dollar signs."""
    verbatim = {
        id(text)
        for element in page.findall(lambda node: isinstance(node, VERBATIM))
        for text in element.findall(nodes.Text)
    }
    for text in list(page.findall(nodes.Text)):
        if id(text) in verbatim:
            continue
        parts: list[nodes.Node] = []
        rest = text.astext()
        while found := SCRIPT.search(rest):
            script = nodes.subscript if found["subscript"] else nodes.superscript
            parts += [nodes.Text(rest[: found.start()]), script(text=found[found.lastindex])]
            rest = rest[found.end() :]
        text.parent.replace(text, [*parts, nodes.Text(rest)])


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the functions above."""
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
    app.connect("doctree-resolved", set_scripts)
    return {"parallel_read_safe": True}
