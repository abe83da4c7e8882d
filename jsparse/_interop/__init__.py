"""Conversions to and from the sparse arrays of other libraries."""
