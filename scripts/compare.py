"""The same as `mlchain compare`. Run it with --help for the options."""

from mlchain.cli.main import run

if __name__ == "__main__":
    run("compare")
