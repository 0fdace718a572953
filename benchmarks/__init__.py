"""Every timing that the book quotes: `python -m benchmarks.NAME` writes results/NAME.csv."""
