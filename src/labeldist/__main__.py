"""``python -m labeldist``."""

import sys

from labeldist.cli import main

if __name__ == "__main__":
    sys.exit(main())
