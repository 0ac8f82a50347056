"""Sphinx's settings. From the top of a clone: python -m sphinx -W docs build/docs"""

import re

import otshift

project = "otshift"
release = otshift.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 3
highlight_language = "text"
smartquotes_action = "D"  # Dashes only: straight quotes mark the strings that options take.

default_role = "literal"  # Docstrings quote code as Markdown does.
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # The docstrings give the types.
napoleon_google_docstring = False
napoleon_use_param = False  # Keeps parameters that share a description together.
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"otshift {release}"
html_show_copyright = False
html_copy_source = False
html_static_path = ["tables.css"]
html_css_files = ["tables.css"]


def add_sidebar(app, page, source):
    """Make a group of the sidebar from each table of pages in the index.

    So the index lists the pages once, and needs no markup that a git host would show as code.
    """
    if page != "index":
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.splitlines()[0]
        if links := re.findall(r"^\| \[(.+?)\]\(([\w-]+)\.md\)", section, re.MULTILINE):
            entries = "".join(f"{title} <{name}>\n" for title, name in links)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def setup(app):
    app.connect("source-read", add_sidebar)
