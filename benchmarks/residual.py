"""A module as a user would write it, which both sides train."""

from torch import Tensor, nn


class Residual(nn.Module):
    def __init__(self, d: int, m: int) -> None:
        super().__init__()
        self.embed = nn.Linear(d, m)
        self.block = nn.Sequential(nn.LayerNorm(m), nn.Linear(m, m), nn.GELU(), nn.Linear(m, m))
        self.read = nn.Linear(m, 1)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.embed(x)
        scores: Tensor = self.read(hidden + self.block(hidden))
        return scores.squeeze(-1)
