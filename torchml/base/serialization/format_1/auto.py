"""``AutoModel``, from format 1 to format 2."""

from torchml.base.serialization.format_1.states import Converters

CONVERTERS: Converters = {}
