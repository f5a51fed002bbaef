"""A Sphinx extension that writes the reference from the code's own docstrings and declarations."""

import dataclasses
import inspect
import re
import textwrap

import typer
from docutils import nodes
from sphinx import addnodes
from sphinx.pycode import ModuleAnalyzer
from sphinx.util.docutils import SphinxDirective

import boxwood as bw
from boxwood import cli
from boxwood.cli.groups import Output, Source
from boxwood.region.options import DECLARED, Moves
from boxwood.report import plan
from boxwood.tasks.options import Options

PLACES = {"rows": "rows", "bounds": "bounds", "domain": "a domain"}
# The results' methods through which a run fills and stores them, which no user calls.
PLUMBING = (
    "are_examples, encoded_witness, fill, finished_in, full_frame, has_distances, journal_line, "
    "positions, record, records_of, run, solve, store, take, to_records"
)
FOREIGN_BASES = "BaseEstimator, BaseException, ClassifierMixin, _MetadataRequester, object, tuple"
MEMBERS = f"   :members:\n   :inherited-members: {FOREIGN_BASES}"


def heading(text, underline="-"):
    return f"{text}\n{underline * len(text)}"


def entry(term, *paragraphs):
    """Return one item of a definition list."""
    return f"{term}\n" + textwrap.indent("\n\n".join(filter(None, paragraphs)), "    ")


def plain(text):
    """Escape the text of a command's help, which is not markup."""
    return re.sub(r"([*|_])", r"\\\1", text or "")


def attribute_docs(owner):
    """Return the docstrings that follow a class's attributes, by name."""
    found = ModuleAnalyzer.for_module(owner.__module__).find_attr_docs()
    return {name: "\n".join(lines).strip() for (cls, name), lines in found.items() if cls == owner.__name__}


def commands():
    return typer.main.get_command(cli.app).commands


def python_page():
    public = {name: getattr(bw, name) for name in sorted(bw.__all__)}
    yield ".. currentmodule:: boxwood"
    yield "A call's `**moves` are :doc:`the options <options>` that say what may change."
    yield heading("Calls")
    yield from (f".. autofunction:: {name}" for name, each in public.items() if inspect.isfunction(each))
    yield heading("Classes")
    for name, each in public.items():
        if each is bw.Model:  # its members are not public
            yield f".. autoclass:: {name}()"
        elif each is bw.Where:  # it inherits the whole of a DataFrame
            yield f".. autoclass:: {name}()\n   :members:\n   :exclude-members: {PLUMBING}"
        elif inspect.isclass(each) and each.__module__.startswith(("boxwood.tasks", "boxwood.report")):
            yield f".. autoclass:: {name}()\n{MEMBERS}\n   :undoc-members:\n   :exclude-members: {PLUMBING}"
        elif inspect.isclass(each):
            yield f".. autoclass:: {name}\n{MEMBERS}\n   :exclude-members: set_fit_request, set_score_request"


def options_page():
    yield heading("What may change")
    yield "`bw.verify` describes `epsilon` and `norm`, and `bw.verify_invariance` describes `domain`."
    yield inspect.getdoc(Moves).partition("\n\n")[2]
    docs = attribute_docs(Moves)
    for name, declared in DECLARED.items():
        flags = ", ".join(
            f"`--{(flag.name or name).replace('_', '-')} {flag.metavar}`" for flag in declared.flags
        )
        yield heading(name, "~")
        places = " or ".join(PLACES[place] for place in declared.places)
        yield f"For calls that take {places}. Flags: {flags}."
        yield docs.get(name) or plain(declared.flags[0].help)
    yield heading("How a call runs")
    yield inspect.getdoc(Options).partition("\n\n")[2]
    docs = attribute_docs(Options)
    for field in dataclasses.fields(Options):
        if field.name in inspect.signature(bw.verify).parameters:
            yield entry(f"`{field.name}={field.default!r}`", docs[field.name])


def commands_page():
    for name, command in commands().items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        yield heading(f"boxwood {name}")
        yield f"`{' '.join(['boxwood', name, *(each.metavar or each.name.upper() for each in arguments)])}`"
        yield plain(inspect.cleandoc(command.help))
        for each in command.params:
            if each in arguments:
                term = each.metavar or each.name.upper()
            else:
                term = " / ".join([*each.opts, *each.secondary_opts])
                term += "" if each.is_flag else f" {each.metavar or 'VALUE'}"
            has_default = not isinstance(each.default, bool | None)
            yield entry(f"`{term}`", plain(each.help), f"Default: `{each.default}`." if has_default else "")
    yield heading("Data files")
    yield inspect.getdoc(Source)
    yield heading("Outputs")
    yield inspect.getdoc(Output)


def audit_page():
    def keys(place):
        for name in plan.keys_of(place):
            key = plan.KEYS[name]
            facts = [key.form.words] if key.form else []
            facts += ["required"] if key.is_required else []
            yield entry(f"`{name}`" + (f" ({'; '.join(facts)})" if facts else ""), key.description)

    yield heading("At the top")
    yield from keys(plan.TOP)
    for kind, description in plan.KINDS.items():
        yield heading(f'kind = "{kind}"')
        yield description
        yield from keys(kind)


class Reference(SphinxDirective):
    required_arguments = 1

    def run(self):
        pages = {
            "python": python_page,
            "options": options_page,
            "commands": commands_page,
            "audit-file": audit_page,
        }
        return self.parse_text_to_nodes("\n\n".join(pages[self.arguments[0]]()), allow_section_headings=True)


def link_public_names(app, page):
    """Make each `bw.name` in a page a link to its entry, so that the page's source needs no markup."""
    for literal in list(page.findall(nodes.literal)):
        name = re.match(r"bw\.([\w.]+)", literal.astext())
        if name and not isinstance(literal.parent, nodes.reference | addnodes.pending_xref):
            link = addnodes.pending_xref(refdomain="py", reftype="obj", reftarget=f"boxwood.{name[1]}")
            link += literal.deepcopy()
            literal.replace_self(link)


def setup(app):
    app.add_directive("boxwood-reference", Reference)
    app.connect("doctree-read", link_public_names)
    return {"parallel_read_safe": True}
