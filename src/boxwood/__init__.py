"""Proves things about a fitted model's own predictions, or finds an input that breaks them."""

import lazy_loader

__version__ = "0.3.0"

# The names in __init__.pyi are imported on first use, so that `boxwood --help` waits for no library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("plot")  # `import *` must work without matplotlib
