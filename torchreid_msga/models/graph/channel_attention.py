"""Section 3.4: global channel attention."""

from torch import Tensor, nn

from .adjacency import at_least_fp32


class ChannelAttention(nn.Module):
    """Eq. 10's weights: the ViT's own class token [B, D] to softmax(MLP(token)) [B, D].

    A softmax over D channels shrinks the feature D-fold, so unless `literal` the weights are
    multiplied by D and all start at 1.
    """

    def __init__(self, dim: int, *, literal: bool = False) -> None:
        super().__init__()
        self.gain = 1 if literal else dim
        self.squeeze = nn.Linear(dim, dim // 4)
        self.excite = nn.Linear(dim // 4, dim)
        if not literal:
            nn.init.zeros_(self.excite.weight)
            nn.init.zeros_(self.excite.bias)

    def forward(self, class_token: Tensor) -> Tensor:
        return self.gain * at_least_fp32(self.excite(self.squeeze(class_token).relu())).softmax(dim=-1)
