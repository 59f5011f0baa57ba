"""ResNet-18, fine-tuned for 10 epochs at 640 px on all of soy but one video: FOLDER, VIDEO."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from cropscout.model.baseline import BATCH, EPOCHS, Baseline
from cropscout.model.device import fastest_on
from cropscout.model.metrics import auroc

files = sorted(Path(sys.argv[1]).rglob("*.jpg"))
shapes = [json.loads(path.with_suffix(".json").read_text())["shapes"] for path in files]
weedy = np.array([any("weed" in shape["label"] for shape in own) for own in shapes])
pictures = np.stack([np.asarray(Image.open(path).convert("RGB")) for path in files])
held = np.array([sys.argv[2] in path.parent.name for path in files])

torch.manual_seed(0)
baseline = Baseline("resnet18.a1_in1k", 640, fastest_on("cpu"), pretrained=True)
list(baseline.fit(pictures[~held], weedy[~held], EPOCHS * int((~held).sum()) // BATCH, 0))
print(f"AUROC {auroc(weedy[held], baseline.score(pictures[held])):.3f}")
