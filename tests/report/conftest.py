from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

from torchreid_msga import metrics
from torchreid_msga.data.manager import MSGADataManager
from torchreid_msga.data.samples import Sample
from torchreid_msga.engine.evaluation import Evaluation, evaluate, labels
from torchreid_msga.report import write_report
from torchreid_msga.runtime import Runtime


@pytest.fixture(scope="session")
def scored(people):
    """Scores a model on `people`. The result's `report(folder)` writes its report."""

    def score(model, size=(64, 32), **options):
        data = MSGADataManager(
            str(people), "folder", "folder", *size, use_gpu=False, workers=0, batch_size_train=8
        )
        runtime = Runtime(model, torch.device("cpu"))
        evaluation = evaluate(runtime, "folder", data.test_loader["folder"], verbose=False, **options)
        evaluation = replace(evaluation, identities=data.splits["folder"].identities)

        def report(folder, evaluations=(evaluation,), **changes):
            settings = {"views": data.views, "history": [], "title": "A run"} | changes
            return write_report(
                folder, list(evaluations), runtime=runtime, preprocessing=data.preprocessing, **settings
            )

        return SimpleNamespace(
            evaluation=evaluation, runtime=runtime, preprocessing=data.preprocessing, report=report
        )

    return score


@pytest.fixture
def on_a_line(tmp_path):
    """An evaluation from rows (file name, pid, camid, feature), whose features are single numbers."""

    def build(query, gallery):
        samples, features = [], []
        for rows in (query, gallery):
            samples.append([Sample(str(tmp_path / name), pid, camid) for name, pid, camid, _ in rows])
            features.append(torch.tensor([[float(row[3])] for row in rows]))
            for name, *_, value in rows:
                (tmp_path / name).parent.mkdir(exist_ok=True)
                Image.new("RGB", (8, 16), (20 * value, 0, 0)).save(tmp_path / name)
        scores = metrics.score_features(*features, *labels(*samples))
        return Evaluation("line", *samples, *features, "euclidean", scores)

    return build
