"""Pliant's exceptions. Each gives its module as `pliant`, which is where tracebacks and pickles should find it."""


class Error(Exception):
    """The base of every error that Pliant raises."""

    __module__ = "pliant"


class CompileError(Error):
    """A fault in the model or in the compile options."""

    __module__ = "pliant"


class InputError(Error):
    """The data given to `run` does not suit the model."""

    __module__ = "pliant"


class ArtifactError(Error):
    """An artifact is unreadable, damaged, too new or not for this CPU, or cannot be saved."""

    __module__ = "pliant"


class LimitError(Error):
    """A run met its timeout or memory limit, or memory ran out."""

    __module__ = "pliant"


class UsageError(Error, ValueError):
    """An argument makes no sense, such as a negative number of threads."""

    __module__ = "pliant"


class InternalError(Error):
    """A bug in Pliant."""

    __module__ = "pliant"
