"""The array types, and what takes whole arrays but is no op."""

from jsparse._arrays.array import CooArray, CsrArray, SparseArray, assemble, require_unstacked

__all__ = ["CooArray", "CsrArray", "SparseArray", "assemble", "require_unstacked"]
