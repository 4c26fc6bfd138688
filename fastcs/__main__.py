"""`python -m fastcs` is the `fastcs` command."""

from fastcs.cli import main

raise SystemExit(main())
