"""The exponential that has the same bits on every device."""

from torch import Tensor

from torchml.ops.cuda.driver import Launcher


def exponentiate(values: Tensor) -> Tensor:
    values, size = values.contiguous(), values.numel()
    launcher = Launcher("Exponential", values.device, values=values, size=size)
    launcher.launch("exponentiate", threads=size)
    return values
