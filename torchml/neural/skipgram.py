"""word2vec's skip-gram with negative sampling, as products of small dense blocks.

A block is a stretch of the text. Every word in it is scored against every other, and against a
few random words that the block shares; a mask keeps the pairs within the window.
"""

import torch
from torch import Tensor

from torchml import ops
from torchml.core.random import centred_uniform, draw, shuffled
from torchml.core.tensors import running_sum

_BLOCK, _NEGATIVES = 32, 16  # words in a block, twice the widest window; its random words
_MIN_STEPS, _MAX_BLOCKS = 50, 128  # in an epoch, and in a step
_COMMON = 1e-3  # words with a greater share of the text are thinned out
_LEARNING_RATE = 0.1
_NOISE_POWER = 0.75  # word2vec draws random words by their count to this power
_SHIFT = 13  # each epoch moves the blocks' edges by this, which is coprime to _BLOCK


def train_vectors(
    word: Tensor, text: Tensor, width: int, window: int, negative: int, epochs: int, key: int
) -> Tensor:
    """A vector for each number in ``word`` (T,), where ``text`` (T,) says which text it is in."""
    device, counts = word.device, word.bincount()
    words = len(counts)
    common = max(_COMMON, 3 / words) * len(word)
    kept_share = ((common / counts).sqrt() + common / counts)[word]
    noise_cdf = running_sum(counts.double().pow(_NOISE_POWER))
    # A word's vector as centre, then as context, then a spare row that pads the last block.
    table = centred_uniform(key, (2 * words + 1, width), device) * (0.3 / width)
    table[words:] = 0
    squares, sums = table.new_full((len(table), 1), 1e-6), torch.zeros_like(table)
    distance = (
        torch.arange(_BLOCK, device=device) - torch.arange(_BLOCK, device=device)[:, None]
    ).abs()
    window_weights = ((window + 1 - distance) / window).clamp(min=0) * (distance > 0)

    def uniform(epoch: int, purpose: int, count: int) -> Tensor:
        bits = draw(draw(key, 3 * epoch + purpose), torch.arange(count, device=device))
        return bits.float() / 2**32

    for epoch in range(epochs):
        kept = (uniform(epoch, 0, len(word)) < kept_share).nonzero()[:, 0]
        ends = epoch * _SHIFT % _BLOCK, -(len(kept) + epoch * _SHIFT) % _BLOCK
        centres, texts = (
            torch.nn.functional.pad(values[kept], ends, value=-1).view(-1, _BLOCK)
            for values in (word, text)
        )
        draws = uniform(epoch, 1, len(centres) * _NEGATIVES).double() * noise_cdf[-1]
        random = torch.searchsorted(noise_cdf, draws).clamp(max=words - 1).view(-1, _NEGATIVES)
        rows = torch.cat(
            [centres, (centres + words).where(centres >= 0, -1), random + words], 1
        ) % len(table)
        order = shuffled(draw(key, 3 * epoch + 2), len(centres), device)
        for blocks in order.split(min(_MAX_BLOCKS, max(1, len(centres) // _MIN_STEPS))):
            at, text_of = rows[blocks].flatten(), texts[blocks][..., None]
            pairs = window_weights * ((text_of == text_of.mT) & (text_of >= 0))
            vectors = table.index_select(0, at).view(len(blocks), -1, width)
            centre, context = vectors[:, :_BLOCK], vectors[:, _BLOCK:]
            residual = (centre @ context.mT).sigmoid_()
            residual[..., :_BLOCK].sub_(1).mul_(pairs)
            residual[..., _BLOCK:].mul_(pairs.sum(2, keepdim=True) * (negative / _NEGATIVES))
            ops.add_rows(
                sums, at, torch.cat([residual @ context, residual.mT @ centre], 1).flatten(0, 1)
            )
            # Adagrad, with one rate for each word. A word's repeats all write the same values.
            gradient = sums.index_select(0, at)
            square = squares[at] + gradient.square().mean(1, keepdim=True)
            table[at] = vectors.flatten(0, 1).addcmul_(
                gradient, square.rsqrt(), value=-_LEARNING_RATE
            )
            squares[at] = square
            sums.index_fill_(0, at, 0)
    vectors = table[:words] + table[words:-1]
    return vectors - vectors.mean(0)
