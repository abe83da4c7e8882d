"""The errors and warnings that are jsparse's own."""


class CapacityError(ValueError):
    """An array has more entries than room for them. `needed` is a capacity that would do."""

    def __init__(self, message: str, needed: int) -> None:
        super().__init__(message, needed)
        self.needed = needed

    def __str__(self) -> str:
        return str(self.args[0])


class BackendError(RuntimeError):
    """A backend that was forced cannot serve an op."""


class NativeKernelsWarning(UserWarning):
    """The native CPU kernels are missing, so ops run on the slower XLA lowerings."""


class TuningCacheWarning(UserWarning):
    """A tuning file, or a result in one, could not be used."""


class UnsupportedError(Exception):
    """A kernel cannot serve a call. The message says why."""
