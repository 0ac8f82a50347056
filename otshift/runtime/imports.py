"""Recognising another library's objects without importing it."""

import sys
from typing import Any


def loaded(name: str) -> Any:
    """Return the module, or None until its import has ended, which may be on another thread."""
    module = sys.modules.get(name)
    return None if getattr(getattr(module, "__spec__", None), "_initializing", False) else module
