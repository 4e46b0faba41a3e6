"""`python -m loadscope`."""

from loadscope._cli.main import main

raise SystemExit(main())
