"""`python -m expweights` is the `expweights` command."""

from .cli import main

if __name__ == "__main__":
    main()
