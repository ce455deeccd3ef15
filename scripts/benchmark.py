"""The same as `mlchain benchmark`. Run it with --help for the options."""

from mlchain.cli.main import run

if __name__ == "__main__":
    run("benchmark")
