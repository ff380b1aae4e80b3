"""Run `gatekeeper eval needle`, passing the command-line options through."""

import sys

from gatekeeper.cli import main

if __name__ == "__main__":
    sys.argv[1:1] = ["eval", "needle"]
    sys.exit(main())
