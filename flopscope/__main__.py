"""`python -m flopscope`."""

import sys

from flopscope.commands import main

sys.exit(main())
