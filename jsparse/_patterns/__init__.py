"""Patterns, and the work on indices that makes one from another. Nothing here sees values."""
