"""One algorithm a file. Solvers yield states and never decide to stop."""
