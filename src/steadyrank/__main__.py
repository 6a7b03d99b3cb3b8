from steadyrank.cli import main

raise SystemExit(main())
