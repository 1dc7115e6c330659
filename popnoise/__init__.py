"""Why identical cells differ: two-reporter noise and population identifiability."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use: PyMC alone takes seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
