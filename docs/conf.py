"""Sphinx's settings. The source folder is the repository's root, so that the pages' links work as written."""

import sys
from pathlib import Path

import boxwood

sys.path.insert(0, str(Path(__file__).parent / "reference"))

project = "Boxwood"
release = boxwood.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "generate"]

root_doc = "docs/index"
include_patterns = ["README.md", "docs/**", "encodings/*.md"]
exclude_patterns = [".*", "build", "src", "tests"]

default_role = "literal"  # Docstrings put code in single backticks, as Markdown does.
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
toc_object_entries_show_parents = "hide"
html_theme_options = {"page_width": "1100px", "sidebar_width": "260px"}
