"""How far a run has come."""

import time
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Progress:
    jobs: int
    work: float  # estimated seconds on one core; only its share done matters
    done: int = 0
    work_done: float = 0
    diverged: int = 0
    failures: Counter[str] = field(default_factory=Counter)  # jobs, by message
    handed_out: bool = False  # true once no batch waits for a slot
    slots: str = ""  # those at work now, where that can change
    notices: list[str] = field(default_factory=list)  # faults that cost no job, oldest first
    started: float = field(default_factory=time.monotonic)

    @property
    def share(self) -> float:
        """The share of the work done. Large jobs go first, so a share of jobs would mislead."""
        return 1.0 if self.done == self.jobs else min(self.work_done / self.work, 1.0)

    @property
    def seconds_left(self) -> float | None:
        elapsed = time.monotonic() - self.started
        return elapsed * (1 - self.share) / self.share if self.share else None
