"""The public ops: they check arguments, derive patterns and bind primitives."""
