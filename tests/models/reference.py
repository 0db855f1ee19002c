"""Algorithm 1 and eq. 3-10 for one image, transcribed loop by loop in float64."""

import torch


def adjacency(features):
    n = len(features)
    similarity = [[0.0] * n for _ in range(n)]
    for i, f_i in enumerate(features.tolist()):
        for j, f_j in enumerate(features.tolist()):
            size_i, size_j = sum(x * x for x in f_i) ** 0.5, sum(x * x for x in f_j) ** 0.5
            if size_i > 0 and size_j > 0:
                similarity[i][j] = sum(x * y for x, y in zip(f_i, f_j)) / (size_i * size_j)  # eq. 4
    m = sum(map(sum, similarity)) / n**2
    return [[i == 0 or j == 0 or i == j or similarity[i][j] > m for j in range(n)] for i in range(n)]  # eq. 5


def branch_output(branch, h, edges):
    rows = []
    for i in range(len(h)):
        heads = []
        for w, a in zip(branch.project.weight.chunk(branch.heads), branch.score):
            e = [w @ h_j for h_j in h]  # eq. 6
            neighbours = [j for j in range(len(h)) if edges[i][j]]
            scores = [a.flatten() @ torch.cat([e[i], e[j]]) for j in neighbours]
            powers = [torch.exp(score if score > 0 else 0.2 * score) for score in scores]
            alpha = [power / sum(powers) for power in powers]  # eq. 7
            heads.append(sum(weight * e[j] for weight, j in zip(alpha, neighbours)))
        rows.append(branch.output.weight @ torch.cat(heads).clamp(min=0) + branch.output.bias + h[i])  # eq. 8
    return torch.stack(rows)


def nodes(model, tokens, literal):
    """The ViT's tokens [N, D] to F-hat [N, D]."""
    features = tokens
    for layer in model.graph.layers:
        edges = adjacency(features)
        features = sum(branch_output(branch, features, edges) for branch in layer.branches)  # eq. 9
        if not literal:
            features = features / 3
    first, second = model.channel.squeeze, model.channel.excite
    powers = (second.weight @ (first.weight @ tokens[0] + first.bias).clamp(min=0) + second.bias).exp()
    return powers / powers.sum() * features * (1 if literal else len(powers))  # eq. 10
