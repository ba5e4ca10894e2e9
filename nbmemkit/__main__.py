"""`python -m nbmemkit`."""

import sys

from .cli import main

sys.exit(main())
