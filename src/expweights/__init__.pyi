from .core.errors import ConvergenceError as ConvergenceError
from .core.errors import InputError as InputError
