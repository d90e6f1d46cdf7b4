"""The command `pliant`, which is a program inside the package."""

import os
import sys

from pliant._compiler import compiler_and_environment
from pliant._errors import Error


def main() -> None:
    try:
        program, environment = compiler_and_environment()
        os.execve(program, ["pliant", *sys.argv[1:]], environment)
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
