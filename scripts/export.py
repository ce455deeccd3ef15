"""The same as `mlchain export`. Run it with --help for the options."""

from mlchain.cli.main import run

if __name__ == "__main__":
    run("export")
