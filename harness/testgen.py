"""`python -m harness.testgen`: the same as `noworse testgen`."""

import sys

from noworse.harness.cli import main

if __name__ == "__main__":
    main(["testgen", *sys.argv[1:]])
