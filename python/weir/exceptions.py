"""The exceptions that Weir raises. Those that deltalake has too mean the same here."""

import re


class DeltaError(Exception):
    """The base of Weir's exceptions."""

    @property
    def error_class(self) -> str | None:
        """The class in the message, such as `CAST_INVALID_INPUT`. It is Spark's, if Spark has one."""
        found = re.search(r"\[([A-Z][A-Z_.]+)\] ", str(self))
        return found[1] if found else None


class TableNotFoundError(DeltaError):
    """There is no Delta table at the location."""


class CommitFailedError(DeltaError):
    """Another writer's commit conflicts with the command. Nothing was changed."""


class CommitOutcomeUnknownError(DeltaError):
    """The store's answer to the commit was lost. The message says how to learn if it counts.

    It is no `CommitFailedError`, because running the command again could apply it twice.
    """


class SchemaMismatchError(DeltaError):
    """The data's columns or types do not fit the table's."""


class DeltaProtocolError(DeltaError):
    """The table has a feature that Weir cannot read or write."""


class UnsupportedError(DeltaError, NotImplementedError):
    """Weir lacks the function, option, type or expression that the message names."""
