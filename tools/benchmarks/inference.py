"""Exact search beside faiss, and the int8 export beside PyTorch."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchreid_msga import metrics
from torchreid_msga.checkpoint import build_model, describe, save_file
from torchreid_msga.data.preprocessing import Preprocessing
from torchreid_msga.inference import Gallery, export_onnx
from torchreid_msga.inference.store import BLOCK_ROWS, About, Block, open_store

from . import Options, Row, Skip, Work

DIM, TOP = 768, 10


def vectors(options: Options, size: int, queries: int) -> tuple[np.ndarray, np.ndarray]:
    """Seeded unit vectors of ViT-B's length: the queries and the gallery."""
    count = queries + (size // 100 if options.quick else size)
    features = np.random.default_rng(0).random((count, DIM), np.float32)
    for tile in torch.from_numpy(features).split(4096):
        torch.nn.functional.normalize(tile.sub_(0.5), out=tile)
    return features[:queries], features[queries:]


def flat_index(gallery: np.ndarray) -> Any:
    try:
        import faiss
    except ImportError:
        raise Skip("the baseline is missing: pip install faiss-cpu") from None
    index = faiss.IndexFlatIP(DIM)
    index.add(gallery)
    return index


def our_search(options: Options, size: int, queries: int) -> Work:
    query, gallery = (torch.from_numpy(part).to(options.device) for part in vectors(options, size, queries))
    return lambda: 1 - metrics.nearest(query, gallery, TOP, "dot")[0]


def peer_search(options: Options, size: int, queries: int) -> Work:
    query, gallery = vectors(options, size, queries)
    index = flat_index(gallery)
    return lambda: index.search(query, TOP)[0]


def our_open(options: Options, size: int) -> Work:
    """Ours also loads every image's name."""
    (query, gallery), folder = vectors(options, size, 1), tempfile.TemporaryDirectory()
    with open_store(Path(folder.name, "index"), create=True) as store:
        store.describe(About("", DIM, None, Path(), Path()))
        for start in range(0, len(gallery), BLOCK_ROWS):
            features = gallery[start : start + BLOCK_ROWS]
            names = [f"camera/{start + row:09}.jpg" for row in range(len(features))]
            store.append(Block(names, np.zeros((len(names), 4), np.int64), features))
    return lambda: [
        hit.similarity for hit in Gallery(Path(folder.name, "index")).search_features(query, TOP)[0]
    ]


def peer_open(options: Options, size: int) -> Work:
    (query, gallery), folder = vectors(options, size, 1), tempfile.TemporaryDirectory()
    index = flat_index(gallery)
    import faiss

    faiss.write_index(index, f"{folder.name}/index")
    return lambda: faiss.read_index(f"{folder.name}/index").search(query, TOP)[0][0]


def paper_model(options: Options) -> tuple[Any, Preprocessing, torch.Tensor]:
    """The paper's model with random weights, which take the same time, and a batch of 8."""
    torch.manual_seed(0)
    small: dict[str, Any] = (
        {"backbone": "test_vit", "image_size": (64, 32), "layers": 1} if options.quick else {}
    )
    model: Any = build_model("msga_vit_base", 1, **small).network.eval()
    size = model.options["image_size"]
    return model, Preprocessing(*size), torch.randn(8, 3, *size)


def our_int8(options: Options) -> Work:
    import onnxruntime

    model, preprocessing, images = paper_model(options)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        checkpoint, exported = Path(folder, "model.pth"), Path(folder, "model.onnx")
        save_file(describe(model, preprocessing), checkpoint)
        export_onnx(checkpoint, exported, int8=True)
        session = onnxruntime.InferenceSession(exported, settings, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"images": images.numpy()})[0]


def peer_int8(options: Options) -> Work:
    model, _, images = paper_model(options)
    return torch.inference_mode()(lambda: torch.nn.functional.normalize(model(images)))


SIZES = {"100k": 100_000, "1m": 1_000_000}
ROWS = [
    *(
        Row(
            f"search_{name}_q{queries}",
            "faiss's flat index, on the CPU",
            "none set",
            partial(our_search, size=size, queries=queries),
            partial(peer_search, size=size, queries=queries),
        )
        for name, size in SIZES.items()
        for queries in (1, 10, 1000)
    ),
    *(
        Row(
            f"open_index_{name}",
            "reading faiss's flat index from its file, and one search",
            "none set",
            partial(our_open, size=size),
            partial(peer_open, size=size),
        )
        for name, size in SIZES.items()
    ),
    Row(
        "int8",
        "the paper's model in eager fp32, both on the CPU",
        "1.7x",
        our_int8,
        peer_int8,
        tolerance=0.01,
        difference=lambda ours, peer: 1 - (ours * peer).sum(1).mean(),  # 1 - the mean cosine
    ),
]
