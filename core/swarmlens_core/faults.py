"""Turns any error into one that a client can be told."""

import errno
import logging

from swarmlens.errors import NotReadyError, SwarmlensError

_log = logging.getLogger(__name__)


def for_client(error: Exception) -> SwarmlensError:
    """An error that was not raised on purpose is logged too."""
    if isinstance(error, SwarmlensError):
        return error
    if _is_of_full_disk(error):
        return NotReadyError("the server's disk is full: free some space, then try again or resume")
    _log.error("unexpected error", exc_info=error)
    return SwarmlensError(f"the server failed: {str(error) or type(error).__name__}")


def _is_of_full_disk(error: BaseException | None) -> bool:
    while error is not None:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return True
        if getattr(error, "sqlite_errorname", None) == "SQLITE_FULL":
            return True
        if getattr(error, "sqlstate", None) == "53100":  # PostgreSQL's disk_full
            return True
        error = error.__cause__ or error.__context__
    return False
