"""The one error type for mistakes that a user can put right."""


class UserError(Exception):
    """Its message names the cause and the way out, and is printed without a traceback."""


class InUseError(UserError):
    """Another command has the sole use of a folder."""


class BadFileError(UserError):
    """One file cannot be used. The caller, which knows its name, logs it and goes on."""

    def __init__(self, problem: str, reason: str) -> None:
        super().__init__(reason)
        self.problem = problem

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.problem, str(self))
