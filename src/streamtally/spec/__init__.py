"""Every setting of a monitor, declared once and checked. Importing this does not load NumPy."""

from streamtally.spec.settings import SETTINGS, Setting, Spec

__all__ = ["SETTINGS", "Setting", "Spec"]
