"""The one mapping between swarmlens errors and gRPC status codes."""

import grpc

from swarmlens import errors

_CODES: dict[type[errors.SwarmlensError], grpc.StatusCode] = {
    errors.InvalidInputError: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFoundError: grpc.StatusCode.NOT_FOUND,
    errors.AlreadyExistsError: grpc.StatusCode.ALREADY_EXISTS,
    errors.NotReadyError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.OverloadedError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.UnavailableError: grpc.StatusCode.UNAVAILABLE,
    errors.UnauthenticatedError: grpc.StatusCode.UNAUTHENTICATED,
    errors.ForbiddenError: grpc.StatusCode.PERMISSION_DENIED,
}
_ERRORS = {code.value[0]: kind for kind, code in _CODES.items()}


def code_of(error: errors.SwarmlensError) -> grpc.StatusCode:
    return _CODES.get(type(error), grpc.StatusCode.INTERNAL)


def error_of(code: int, message: str) -> errors.SwarmlensError:
    return _ERRORS.get(code, errors.SwarmlensError)(message)
