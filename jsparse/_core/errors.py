"""The errors and warnings that are jsparse's own."""


class CapacityError(ValueError):
    """Raised when an array has more entries than its capacity.

    The attribute `needed` is a capacity that would be enough.
    """

    def __init__(self, message: str, needed: int) -> None:
        super().__init__(message, needed)
        self.needed = needed

    def __str__(self) -> str:
        return str(self.args[0])


class BackendError(RuntimeError):
    """Raised when a forced backend or a pinned kernel does not support a call."""


class NativeKernelsWarning(UserWarning):
    """Warns that the native CPU kernels are missing, so that ops use the slower XLA backend."""


class GpuFallbackWarning(UserWarning):
    """Warns, once for each op, that a call on a GPU runs on XLA because no kernel supports it."""


class TuningCacheWarning(UserWarning):
    """Warns that a tuning file, or a result in one, could not be used."""


class UnsupportedError(Exception):
    """Raised by a kernel that does not support a call. The message gives the reason."""
