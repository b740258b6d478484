"""Finding the bin of each value."""

import torch
from torch import Tensor

from torchml.ops.cuda.driver import Launcher, floats


def bin_values(features: Tensor, edges: Tensor) -> Tensor:
    device, size, width = features.device, features.numel(), features.shape[1]
    bins = torch.empty(features.shape, dtype=torch.uint8, device=device)
    launcher = Launcher(
        "Binning", device, **floats(features), edges=edges, bins=bins, size=size, width=width
    )
    launcher.launch("bin_values", threads=size)
    return bins
