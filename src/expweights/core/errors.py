"""The errors that users can meet."""


class InputError(ValueError):
    """Input that is refused. The message names the cause and the remedy; nothing has changed."""


class ConvergenceError(ArithmeticError):
    """An iterative solver missed its tolerance, so there is no answer to give."""
