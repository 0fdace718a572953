"""Terms and problems as the user states them, and their traced, immutable form."""
