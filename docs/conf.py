"""Sphinx settings. The API reference is read from the installed package."""

import cholup

project = "cholup"
version = release = cholup.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
exclude_patterns = ["examples"]
myst_heading_anchors = 3

default_role = "literal"
autodoc_member_order = "bysource"
autodoc_mock_imports = [  # they import the frameworks
    f"cholup._gradients.{part}in_{framework}" for part in ("", "scan_", "solves_") for framework in ("jax", "torch")
]
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # the docstrings give shapes, and every overload would be listed
numpydoc_show_class_members = False

html_theme = "furo"
html_title = f"cholup {release}"
html_show_copyright = False
