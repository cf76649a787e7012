"""Sphinx settings: ``sphinx-build -W docs docs/_build``."""

import eigenlens

project = "eigenlens"
release = eigenlens.__version__
project_copyright = "2027, the eigenlens contributors"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
