"""`python -m streamtally` is the `streamtally` command."""

from streamtally.cli import main

if __name__ == "__main__":
    main()
