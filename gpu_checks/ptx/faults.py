"""The error of a kernel that breaks a rule."""


class Fault(Exception):
    """A kernel did something undefined, or something that the executor does not know."""
