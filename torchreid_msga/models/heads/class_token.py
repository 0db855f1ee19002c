"""The paper's head: the class token, a BN neck and a linear classifier."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from ..interface import Outputs
from .base import Head, Pooled, Tokens, bn_neck


@dataclass(frozen=True)
class GlobalHead(Head):
    def build(self, dim: int, num_classes: int) -> dict[str, nn.Module]:
        classifier = nn.Linear(dim, num_classes, bias=False)
        nn.init.normal_(classifier.weight, std=0.001)
        return {"neck": bn_neck(dim), "classifier": classifier}

    def pool(self, layers: Any, tokens: Tokens) -> Pooled:
        return Pooled(tokens.class_token())

    def outputs(self, layers: Any, pooled: Pooled) -> Outputs:
        embedding = layers.neck(pooled.feature)
        logits = (layers.classifier(embedding),) if layers.training else ()
        return Outputs(embedding, logits, (pooled.feature,))
