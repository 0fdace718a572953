"""What the solvers return, and how it is evaluated and saved."""
