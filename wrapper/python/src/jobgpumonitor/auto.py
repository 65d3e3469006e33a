"""Importing this module starts recording the process, as `watch()` does."""

from . import watch

watch()
