"""The API's errors, and the checks of a request's body that raise them."""

# Every code that is not listed here is a 422.
STATUS = {
    "json_error": 400,
    "unauthorized": 401,
    "token_readonly": 401,
    "resource_limit_exceeded": 403,
    "not_found": 404,
    "conflict": 409,
    "uniqueness_error": 409,
    "deprecated_api_endpoint": 410,
    "resource_unavailable": 412,
    "placement_error": 412,
    "locked": 423,
    "protected": 423,
    "rate_limit_exceeded": 429,
    "server_error": 500,
    "bad_gateway": 502,
    "unavailable": 503,
    "timeout": 504,
}


class ApiError(Exception):
    def __init__(self, code, message, details=None):
        super().__init__(message)
        self.status = STATUS.get(code, 422)
        self.body = {"error": {"code": code, "message": message, "details": details}}


def invalid(name, reason):
    details = {"fields": [{"name": name, "messages": [reason]}]}
    return ApiError("invalid_input", f"invalid input in field '{name}'", details)


def optional(body, name, *types, default=None):
    value = body.get(name)
    if value is None:
        return default
    if type(value) not in types:
        raise invalid(name, f"must be of type {' or '.join(kind.__name__ for kind in types)}")
    return value


def required(body, name, *types):
    value = optional(body, name, *types)
    if value is None or value == "":
        raise invalid(name, "is required")
    return value


def only(body, *names):
    """Ignoring a field would let a test pass on behaviour that the double lacks."""
    for name in body:
        if name not in names:
            raise invalid(name, "is not implemented by the lab's double")
