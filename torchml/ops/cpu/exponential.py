"""The exponential, with the operations of its reference in their order."""

from torch import Tensor

from torchml.ops.cpu.compiler import as_bits, as_float
from torchml.ops.cpu.linking import optional
from torchml.ops.cpu.records import Floats
from torchml.ops.cpu.team import in_stretches
from torchml.ops.plain.exponential import LARGEST, LN2_HIGH, LN2_LOW, LOG2_E, ROUNDER, TERMS


def exponentiate(values: Tensor) -> Tensor:
    result = values.contiguous()
    flat = result.view(-1)
    in_stretches(lambda a, b: exponentiate_each(flat[a:b], b - a), len(flat), cost=2)
    return result


@optional
def exponentiate_each(values: Floats, count: int) -> None:
    for at in range(count):
        value = values[at]
        value = -LARGEST if value < -LARGEST else LARGEST if value > LARGEST else value
        shifted = value * LOG2_E + ROUNDER
        power = shifted - ROUNDER
        rest = value - power * LN2_HIGH - power * LN2_LOW
        total = TERMS[0]
        for term in range(1, len(TERMS)):
            total = total * rest + TERMS[term]
        values[at] = total * as_float((as_bits(shifted) + 1023) << 52)
