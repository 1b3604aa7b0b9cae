"""Where does the error come from, and would more data, a larger model or more training remove it?

>>> sweep = risksweep.run("double-descent")
>>> sweep.curves, sweep.plot(x="m")
"""

from risksweep.api import load, run
from risksweep.diagnosis import diagnose
from risksweep.sweep import Sweep
from risksweep_orchestrator.errors import InputError

__all__ = ["InputError", "Sweep", "diagnose", "load", "run"]
