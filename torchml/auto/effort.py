"""How much the workflow searches. The command line's help reads this, so it imports nothing."""

from dataclasses import dataclass

# A search tries the candidates up to its level. SPARE ones fill what a time limit leaves over.
QUICK, STANDARD, BEST, SPARE = range(4)

# A table with fewer rows gets more folds, which cost it little and each train on more of it.
_SMALL_TABLE = 500


@dataclass(frozen=True)
class Effort:
    """What one value of the option ``effort`` means."""

    name: str
    level: int
    folds: int  # unless the user says how many
    folds_if_small: int
    most_members: int  # of the ensemble, each of which costs two more fits
    predictions_a_row: float  # how many the study of the columns may make for each training row

    def folds_for(self, rows: int) -> int:
        return self.folds_if_small if rows < _SMALL_TABLE else self.folds


EFFORTS = {
    effort.name: effort
    for effort in (
        Effort("quick", QUICK, folds=3, folds_if_small=5, most_members=2, predictions_a_row=1),
        Effort(
            "standard", STANDARD, folds=5, folds_if_small=10, most_members=4, predictions_a_row=4
        ),
        Effort("best", BEST, folds=5, folds_if_small=10, most_members=8, predictions_a_row=10),
    )
}
