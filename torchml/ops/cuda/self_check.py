"""Checking each fused op against its reference implementation before its first use."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from torchml.core import processes
from torchml.core.devices import device_name, has_broken_down
from torchml.core.memory import is_out_of_memory
from torchml.core.progress import finish
from torchml.core.warnings import DeviceWarning, warn
from torchml.ops import cuda, plain
from torchml.ops.cuda import samples
from torchml.ops.layout import Bins, on_device
from torchml.ops.rounds import ActiveBoosters, GrownRounds, RoundDraws, RoundLoss

Reference = Callable[[ActiveBoosters, Bins, RoundDraws], GrownRounds]
# Whether each of some results is as it should be. They stay on the device, to be read all at once.
_Verdicts = Iterator[Tensor | bool]

_PATH_TOLERANCE = 1e-7
_faults: dict[tuple[torch.device, str, Hashable], str] = {}
_warned: set[torch.device] = set()
_lock = threading.RLock()


def fault(device: torch.device, op: str) -> str:
    """Why the fused ``op`` cannot be used on ``device``; empty if it can.

    For rounds, which are checked loss by loss, that is any fault that has been found so far.
    """
    if op != "FusedRounds":
        return _fault(device, op, None, _CHECKS[op])
    own = [reason for key, reason in list(_faults.items()) if key[:2] == (device, op)]
    return fault(device, "grow_trees") or next(filter(None, own), "")


def is_trusted(device: torch.device, op: str) -> bool:
    """Whether the fused ``op`` can be used. The first fault on a device gives a warning."""
    reason = fault(device, op)
    if reason and device not in _warned:
        _warned.add(device)
        warn(
            f"A fused kernel cannot be used on {device_name(device)}, so plain torch ops take its "
            f"place. They give the same results, more slowly. The reason: {reason}",
            DeviceWarning,
        )
    return not reason


def trusts_rounds(
    active: ActiveBoosters, draws: RoundDraws, loss: RoundLoss, reference: Reference
) -> bool:
    """Whether fused rounds give what ``reference`` does, for this kind of loss and of leaf."""
    device, (_, outputs, _) = active.raw.device, active.raw.shape
    trees, targets = draws.keys.shape[1], active.target.shape[1]
    if not fault(device, "FusedRounds"):
        kind = loss.kind, all(loss.parameters), trees > 1, outputs > trees
        check = partial(_check_rounds, loss, reference, trees, outputs, targets)
        _fault(device, "FusedRounds", kind, check)
    return is_trusted(device, "FusedRounds")


def _fault(
    device: torch.device, op: str, kind: Hashable, check: Callable[[torch.device], _Verdicts]
) -> str:
    with _lock, processes.together(False):
        if (device, op, kind) not in _faults:
            try:
                agrees = _all(check(device))
                reason = "" if agrees else f"{op} disagrees with its reference implementation"
            except (RuntimeError, OSError, AttributeError) as error:  # the last for an old library
                if is_out_of_memory(error) or has_broken_down(device):
                    raise  # plain ops would fare no better
                reason = str(error)
            _faults[device, op, kind] = reason
        return _faults[device, op, kind]


def _all(verdicts: Iterable[Tensor | bool]) -> bool:
    listed = list(verdicts)
    tensors = [own for own in listed if isinstance(own, Tensor)]
    is_plain = all(own for own in listed if isinstance(own, bool))
    return is_plain and bool(torch.stack(tensors).all())


def _same(found: Any, wanted: Any) -> _Verdicts:
    """Of two tensors, or of the fields of two records."""
    if not isinstance(found, Tensor):
        for name, own in vars(found).items():
            yield from _same(own, getattr(wanted, name))
    elif found.shape != wanted.shape:
        yield False
    else:
        device = wanted.device if found.is_cpu else found.device
        yield (on_device(found, device) == on_device(wanted, device)).all()


def _check_plain(
    op: str, inputs: Callable[[], Iterator[tuple[Any, ...]]], device: torch.device
) -> _Verdicts:
    for own in inputs():
        uploaded = [on_device(argument, device) for argument in own]
        found, wanted = getattr(cuda, op)(*uploaded), getattr(plain, op)(*own)
        yield from _same(uploaded[-1], own[-1]) if wanted is None else _same(found, wanted)


def _check_growing(device: torch.device) -> _Verdicts:
    for bins, jobs in samples.for_growing():
        wanted, uploaded = (
            plain.grow_trees(bins, jobs),
            (on_device(bins, device), on_device(jobs, device)),
        )
        for is_small in (False, True):
            yield from _same(cuda.grow_trees(*uploaded, is_small), wanted)


def _check_rounds(
    loss: RoundLoss, reference: Reference, trees: int, outputs: int, targets: int,
    device: torch.device,
) -> _Verdicts:  # fmt: skip
    """The second round shows that the first has left the memory as it should."""
    bins, start = samples.for_boosting(outputs, targets)
    bins, wanted = on_device(bins, device), on_device(start, device)
    draws = RoundDraws.create(0, range(2), trees, outputs, device)
    rounds = [reference(wanted, bins, draws[number : number + 1]) for number in range(2)]
    for is_small in (False, True):
        active = on_device(start, device)
        grown = cuda.FusedRounds(bins, active, draws, loss, is_small).grow(active, draws)
        yield from _same(active.raw, wanted.raw)
        yield from _same(grown.staged, torch.cat([own.staged for own in rounds]))
        # The first booster's first trees lead both results, and the last's last ones end them.
        sizes = grown.sizes.view(-1, trees).sum(1).tolist()
        for own, part in ((rounds[0], slice(sizes[0])), (rounds[1], slice(-sizes[-1], None))):
            for name in ("nodes", "sets", "value", "loss_reduction"):
                yield from _same(getattr(grown, name)[part], getattr(own, name)[part])


def _check_distances(device: torch.device) -> _Verdicts:
    rows = samples.for_distances()
    found = cuda.manhattan_distances(*(on_device(own, device) for own in rows))
    return _same(found, torch.cdist(*rows, p=1))


def _check_paths(device: torch.device) -> _Verdicts:
    """Its reference takes many steps, so the conditions for a minimum stand in for that."""
    fold, l1, l2 = (on_device(own, device) for own in samples.for_paths())
    paths = [range(first, l1.shape[1], 2) for first in range(2)]
    weights, _, solved = finish(cuda.follow_paths([fold], l1, l2, paths, False, 1e-12, 100))
    slopes = fold.target - weights[0] @ fold.columns - weights[0] * l2.T / fold.scale**2
    bounds = l1.T / fold.scale
    errors = (slopes - bounds * weights[0].sign()).abs() - bounds * (weights[0] == 0)
    yield solved.all() & (errors <= _PATH_TOLERANCE).all()


_CHECKS: dict[str, Callable[[torch.device], _Verdicts]] = {
    "add_leaves": partial(_check_plain, "add_leaves", samples.for_prediction),
    "bin_values": partial(_check_plain, "bin_values", samples.for_binning),
    "exponentiate": partial(_check_plain, "exponentiate", samples.for_exponential),
    "follow_paths": _check_paths,
    "grow_trees": _check_growing,
    "manhattan_distances": _check_distances,
}
