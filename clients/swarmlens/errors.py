"""Everything that swarmlens raises on purpose. Each message names the cause and the cure."""


class SwarmlensError(Exception):
    """The root of all swarmlens errors."""


class InvalidInputError(SwarmlensError):
    """An argument, file or image cannot be used as it is."""


class NotFoundError(SwarmlensError):
    """There is no such search, dataset or model."""


class AlreadyExistsError(SwarmlensError):
    """The name is taken."""


class NotReadyError(SwarmlensError):
    """The request is sound, but something else must happen first."""


class OverloadedError(SwarmlensError):
    """The server has no room for this now."""


class UnavailableError(SwarmlensError):
    """The server or camera does not answer."""


class UnauthenticatedError(SwarmlensError):
    """The token is missing or wrong."""


class ForbiddenError(SwarmlensError):
    """The token does not allow this call."""


# Worth another try, later or at another replica. A new one may lack its model or detector yet.
NOT_EQUIPPED = (NotFoundError, NotReadyError)
RETRYABLE = (UnavailableError, OverloadedError, *NOT_EQUIPPED)
