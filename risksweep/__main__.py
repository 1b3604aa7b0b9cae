"""`python -m risksweep`."""

from risksweep.cli import main

main()
