"""``torchml fit`` on a table that is shared among processes, or too large to hold."""

import os
import signal
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import pandas as pd
import torch
from rich.console import Console

from torchml.auto.distributed.folds import SharedFitError
from torchml.auto.distributed.sampling import draw_sample, sample_fraction
from torchml.auto.search.family import Family
from torchml.base.data.inputs import holds_classes
from torchml.cli.loading import LoadedTable, Roles, announce, without_row_numbers
from torchml.core import processes
from torchml.core.devices import DeviceLike, device_name
from torchml.core.errors import InputError, printable
from torchml.core.warnings import DataWarning, collecting
from torchml.table.column_names import locate
from torchml.table.schema import LAYOUT, Column
from torchml.table.shares import Share, TableHead, table_bytes
from torchml.table.sources import Source

# A larger table is read in chunks, since the usual workflow holds it several times over.
_MOST_WHOLE_BYTES = 512 * 2**20


@dataclass(frozen=True)
class LoadedShare(LoadedTable):
    """A process's share of a table. Its ``frame`` is a sample of all the shares."""

    chunks: Callable[[], Iterator[pd.DataFrame]]


def is_shared(source: Source | str, families: Collection[Family]) -> bool:
    """Whether to read ``source`` as shares: under ``torchrun``, or if it is too large to hold."""
    if isinstance(source, str) or source.is_standard_input or source.path.is_fifo():
        if processes.launched() > 1:
            raise InputError("Several processes need files to share, not --example or a pipe.")
        return False
    if not all(path.is_file() for path in source.files()):
        return False
    can_share = any(family.can_share_rows for family in families)
    return processes.launched() > 0 or (can_share and table_bytes(source) > _MOST_WHOLE_BYTES)


def load_share(
    seed: int, source: Source, roles: Roles, task: str | None, log: Console,
    kinds: dict[str, str] | None, keep_dropped: bool,
) -> LoadedShare:  # fmt: skip
    """Open this process's share of ``source`` and draw the sample, as ``load_table`` reads all."""
    head, found = TableHead.of(source), list[Warning]()
    columns, names = dict(head.columns), list(head.columns)
    roles = roles.among(names)
    if source.header and names[0] == "column 1" and names[0] not in roles.drop:
        with collecting(found):
            roles = without_row_numbers(head.frame, roles)
    target = str(roles.target)
    for index, kind in zip(locate(list(kinds or {}), names), (kinds or {}).values(), strict=True):
        columns[names[index]] = Column(names[index], kind)
    if task == "classification" and not _is_whole(head.frame[target]):
        columns[target] = Column(target, "category")
    unread = set() if keep_dropped else roles.unread
    with collecting(found):
        share = Share.of(source, [own for name, own in columns.items() if name not in unread])
    left_out: list[int] = []

    def chunks() -> Iterator[pd.DataFrame]:
        for frame in share.chunks():
            is_kept = frame[target].notna() & (frame[roles.weight] != 0 if roles.weight else True)
            left_out.append(len(frame) - int(is_kept.sum()))
            if is_kept.any():
                yield frame if is_kept.all() else frame[is_kept]

    sample = draw_sample(chunks(), target, sample_fraction(share.total, len(columns)), seed)
    if _is_whole(y := sample[target]) and (
        task == "classification" or (not task and holds_classes(y))
    ):
        sample[target] = y.astype("Int64")
    sample.attrs[LAYOUT] = tuple(names), target
    with processes.together():
        if unused := sum(processes.gathered(sum(left_out))):
            message = f"Left out rows with no target or a weight of zero: {unused:,}."
            found.append(DataWarning(message))
        origin = f"{source} in {processes.count()} shares" if processes.count() > 1 else source
    announce(log, share.total, roles.features(sample).shape[1], str(origin))
    return LoadedShare(sample, roles, task, str(source), found, chunks)


def _is_whole(y: pd.Series) -> bool:
    return y.dtype.kind in "iuf" and not (y.dropna() % 1).any()


def is_writer() -> bool:
    """Whether this is the one process that prints and writes."""
    with processes.together():
        return processes.rank() == 0


def meet() -> None:
    """Wait for every process, so that none goes on if another has failed."""
    with processes.together():
        processes.gathered(None)


@contextmanager
def taking_part(device: DeviceLike) -> Iterator[None]:
    """Join any other processes for the run. If one fails, each ends with a message."""
    if processes.launched() > 1:
        signal.signal(signal.SIGTERM, _stop)  # the launcher's way to end the rest
    try:
        with processes.joined(processes.launched() > 1 and _is_on_gpus(device)):
            yield
            meet()
    except processes.LostProcessError as error:
        said = f" torch.distributed says: {str(error).splitlines()[0]}" if str(error) else ""
        _end(
            f"Another process has failed or was killed, or is out of reach, so this one "
            f"stopped.{said}",
            1,
        )
    except SharedFitError as error:
        if isinstance(cause := error.__cause__, InputError):
            raise cause from None
        _end(f"A fit failed, so the run stopped. {type(cause).__name__}: {cause}", 1)
    finally:
        if processes.launched() > 1:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it is ending, with its own message


def _is_on_gpus(device: DeviceLike) -> bool:
    if not device_name(device).startswith("cuda"):
        return False
    if ":" in str(device):
        raise InputError("Under torchrun each process takes its own GPU. Use --device cuda.")
    if int(os.environ["LOCAL_RANK"]) >= torch.cuda.device_count():
        raise InputError(
            f"There are more processes here than the {torch.cuda.device_count()} GPUs. Lower "
            "--nproc-per-node, or use --device cpu."
        )
    return True


def _stop(*signalled: Any) -> NoReturn:
    raise processes.LostProcessError


def _end(message: str, status: int) -> NoReturn:
    sys.stderr.write(printable(f"Error: {message}\n"))
    raise SystemExit(status)
