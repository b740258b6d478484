"""Sending rows down fitted trees."""

from torch import Tensor

from torchml.ops.cuda.driver import Launcher, busy_blocks, floats
from torchml.ops.cuda.source import source
from torchml.ops.layout import Forest

_READ = ("feature", "threshold", "set_number", "sets", "missing_left", "left", "value", "starts")


def add_leaves(features: Tensor, forest: Forest, trees: range, totals: Tensor) -> None:
    if not trees or not totals.numel():
        return
    device, block, written = features.device, source()["BLOCK"], totals.contiguous()
    spare = busy_blocks(device, block) * block // totals.numel()
    lanes = 1 << max(1, min(block, spare, len(trees))).bit_length() - 1
    launcher = Launcher(
        "Prediction",
        device,
        **floats(features),
        **{name: getattr(forest, name) for name in _READ},
        totals=written,
        rows=len(features),
        width=features.shape[1],
        outputs=totals.shape[1],
        leaf_width=forest.value.shape[1],
        first_tree=trees.start,
        stop_tree=trees.stop,
        lanes=lanes,
    )
    launcher.launch("add_leaves", threads=totals.numel() * lanes)
    if written is not totals:
        totals.copy_(written)
