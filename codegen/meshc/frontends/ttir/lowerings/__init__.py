"""How each TTIR op becomes meshc's few general ones. Importing a family registers it."""

from importlib import import_module
from pkgutil import iter_modules

from meshc.frontends.ttir.op import LOWERINGS

__all__ = ["LOWERINGS"]

for _family in iter_modules(__path__):
    import_module(f"{__name__}.{_family.name}")
