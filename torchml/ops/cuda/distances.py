"""Sums of absolute differences between the rows of two matrices."""

from torch import Tensor

from torchml.ops.cuda.driver import Launcher


def manhattan_distances(queries: Tensor, points: Tensor) -> Tensor:
    distances = queries.new_empty(len(queries), len(points))
    launcher = Launcher(
        "Distances",
        queries.device,
        queries=queries,
        columns=points.T,
        distances=distances,
        query_count=len(queries),
        point_count=len(points),
        width=points.shape[1],
    )
    launcher.launch("manhattan_distances", threads=distances.numel())
    return distances
