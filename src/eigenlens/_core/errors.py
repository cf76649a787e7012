"""The errors that a user's input can cause. Each message is one sentence that names the cause."""


class InputError(ValueError):
    """A setting, an array or a file cannot be used as given."""


class ModelFileError(InputError):
    """A model file is damaged, foreign, inconsistent or from a newer release."""


class UnreadableImageError(InputError):
    """An image file cannot be used. ``path`` names it and ``reason`` says why."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"Cannot read {self.path}: {self.reason}"
