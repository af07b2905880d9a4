"""A Sphinx extension that writes the reference of every public name, and links the pages to it.

The names come from each module's `__all__`, so a new one needs no entry here. A name without a
docstring, and a page that mentions a name that does not exist, are warnings, which fail the build.
"""

import inspect
import re
import sys
from collections.abc import Iterator
from types import ModuleType

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.pycode import ModuleAnalyzer
from sphinx.util import logging

import rcjax

logger = logging.getLogger(__name__)

# The other members of a dynamics serve the driver.
MEMBERS_OF_DYNAMICS = ("init", "step", "step_and_observe", "cluster_sizes", "met")


def public_modules() -> list[ModuleType]:
    """Return rcjax and its modules. What two of them list is described in the earlier one."""
    members = [getattr(rcjax, name) for name in rcjax.__all__]
    modules = sorted(filter(inspect.ismodule, members), key=lambda module: module is not rcjax.plot)
    return [rcjax, *modules]


def comment_on(name: str, value: object) -> list[str]:
    """Return the `#:` comment of a constant, from whichever module of rcjax defines it."""
    for place, module in list(sys.modules.items()):
        if place.startswith("rcjax.") and vars(module).get(name) is value:
            comments = ModuleAnalyzer.for_module(place).find_attr_docs()
            if ("", name) in comments:
                return comments["", name]
    return []


def entry(module: ModuleType, name: str) -> Iterator[str]:
    """Yield the lines that have autodoc describe one name."""
    value = getattr(module, name)
    if not callable(value):
        if not (comment := comment_on(name, value)):
            logger.warning("%s.%s has no `#:` comment", module.__name__, name)
        yield from (f".. py:data:: {name}", f"   :value: {value!r}", "")
        yield from ("   " + line for line in comment)
        return
    if not value.__doc__:
        logger.warning("%s.%s has no docstring", module.__name__, name)
    if not inspect.isclass(value):
        yield f".. autofunction:: {name}"
        return
    yield f".. autoclass:: {name}"
    if hasattr(value, "step"):
        members = [member for member in MEMBERS_OF_DYNAMICS if hasattr(value, member)]
        yield "   :members: " + ", ".join(members)
    else:
        yield "   :members:"
        yield "   :inherited-members: tuple, BaseException"


def section_of(value: object) -> str:
    """Return the heading under which a value is described."""
    return "Classes" if inspect.isclass(value) else "Functions" if callable(value) else "Constants"


def page_of(module: ModuleType, described: dict[int, str]) -> Iterator[str]:
    """Yield the lines of a module's page, and note in `described` where each value now is."""
    title = module.__name__
    yield from (title, "=" * len(title), "", f".. automodule:: {title}")
    values = {name: getattr(module, name) for name in sorted(module.__all__, key=str.casefold)}
    values = {name: value for name, value in values.items() if not inspect.ismodule(value)}
    for section in "Functions", "Classes", "Constants":
        names = [name for name, value in values.items() if section_of(value) == section]
        if not names:
            continue
        yield from ("", section, "-" * len(section))
        if section != "Constants":
            yield from ("", ".. autosummary::", "   :nosignatures:", "")
            yield from ("   " + name for name in names)
        for name in names:
            yield ""
            if first := described.get(id(values[name])):
                yield from (f".. py:data:: {name}", "", f"   Another name of :py:obj:`{first}`.")
            else:
                described[id(values[name])] = f"{title}.{name}"
                yield from entry(module, name)


def write_pages(app: Sphinx) -> None:
    """Write a page for each public module into `api/`."""
    folder = app.srcdir / "api"
    folder.mkdir(exist_ok=True)
    described: dict[int, str] = {}
    for module in public_modules():
        text = "\n".join(page_of(module, described)) + "\n"
        (folder / f"{module.__name__}.rst").write_text(text, encoding="utf-8")


def list_pages(app: Sphinx, page: str, source: list[str]) -> None:
    """Put those pages below `reference.md` in the navigation."""
    if page == "reference":
        source[0] += "\n```{toctree}\n:hidden:\n:glob:\n\napi/*\n```\n"


def keep_formulas(
    app: Sphinx, kind: str, name: str, value: object, options: object, lines: list[str]
) -> None:
    """Keep reStructuredText from reading the `|A|` and `y*` of a docstring as markup."""
    for number, line in enumerate(lines):
        parts = re.split(r"(`[^`]*`)", line)
        parts[::2] = [re.sub(r"\||(?<=\w)\*|_\b", r"\\\g<0>", text) for text in parts[::2]]
        lines[number] = "".join(parts)
    if kind == "property" and lines:  # napoleon takes what precedes the first colon for a type
        lines[0] = ": " + lines[0]


def skip_fields(
    app: Sphinx, kind: str, name: str, value: object, skip: bool, options: object
) -> bool:
    """Leave out the fields of a named tuple, which the docstring of its class describes."""
    return skip or str(getattr(value, "__doc__", "")).startswith("Alias for field")


def link_names(app: Sphinx, page: nodes.document) -> None:
    """Turn code that begins with a name, such as `rc.tree.p_s(q, degree)`, into a link."""
    for code in list(page.findall(nodes.literal)):
        found = re.match(r"rc((?:\.\w+)+)(\(|$)", code.astext())
        if found and not isinstance(
            code.parent, nodes.reference | nodes.title | addnodes.pending_xref
        ):
            link = addnodes.pending_xref(
                refdomain="py", reftype="obj", reftarget=f"rcjax{found[1]}", refwarn=True
            )
            code.replace_self(link)
            link.append(code)


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the functions above."""
    app.connect("builder-inited", write_pages)
    app.connect("source-read", list_pages)
    app.connect("autodoc-process-docstring", keep_formulas, priority=100)  # before napoleon
    app.connect("autodoc-skip-member", skip_fields)
    app.connect("doctree-read", link_names)
    return {"parallel_read_safe": True}
