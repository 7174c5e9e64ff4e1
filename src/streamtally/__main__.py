"""`python -m streamtally` is the `streamtally` command."""

import gc
import sys

from streamtally._errors import importing_for


def main() -> None:
    """Runs the command or, in a slim install, names the package that it lacks."""
    try:
        with importing_for("The command"):
            from streamtally import cli

            cli.main()
    except ModuleNotFoundError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # Python would search every object for cycles on its way out.


if __name__ == "__main__":
    main()
