"""The kinds of target. Each file here registers its own, so adding one needs no list changed."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
