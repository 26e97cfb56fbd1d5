"""The errors that a user can cause. Each message names the cause and the remedy."""


class BanditError(ValueError):
    """Base class of every error that a user's input can cause."""


class ModelError(BanditError):
    """The model, or the way that the problem describes it, cannot be used."""


class ActionError(BanditError):
    """An action, an action set or a label is unknown or infeasible."""


class DataError(BanditError):
    """An outcome, a context or a log is malformed or impossible."""


class InferenceError(BanditError):
    """A sampled posterior failed its own diagnostics."""


class StorageError(BanditError):
    """A saved file or folder is unreadable, or belongs to something else."""
