"""Run pytest with these arguments under the bundled Windows Python, on the checkout as it is."""

import sys

from toolbox.commands import run_main
from windows.suite import run_pytest
from windows.wine import fresh_wine


def main() -> int:
    with fresh_wine() as wine:
        return run_pytest(wine, sys.argv[1:], limit_s=1800)


if __name__ == "__main__":
    run_main(main)
