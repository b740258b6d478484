"""Tables to try the package on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchml.core.errors import check_choice


@dataclass(frozen=True)
class Example:
    frame: pd.DataFrame
    target: str
    task: str
    origin: str


def load_example(name: str) -> Example:
    check_choice("example", name, ("houses", "diabetes", "breast-cancer", "digits"))
    if name == "houses":
        return Example(generate_houses(), "price", "regression", "generated data, not real sales")
    from sklearn import datasets

    bundle = getattr(datasets, f"load_{name.replace('-', '_')}")(as_frame=True)
    frame, origin = bundle.frame, "real data, bundled with scikit-learn"
    if name == "breast-cancer":
        frame["target"] = bundle.target_names[bundle.target]
    return Example(
        frame, "target", "regression" if name == "diabetes" else "classification", origin
    )


def generate_houses(rows: int = 600, seed: int = 0) -> pd.DataFrame:
    """Made-up house sales with missing values, rare levels, postcodes and dates."""
    random = np.random.RandomState(seed)  # the one generator whose stream NumPy keeps fixed

    def choose(effects: dict[str, float], shares: list[float]) -> tuple[np.ndarray, np.ndarray]:
        chosen = random.choice(len(effects), rows, p=np.divide(shares, sum(shares)))
        return np.array(list(effects))[chosen], np.array(list(effects.values()))[chosen]

    postcode, location = choose(
        {"01040": -0.2, "01060": 0.1, "02134": 0.35, "10453": 0.0, "12203": -0.1, "02554": 0.6},
        [25, 20, 15, 20, 19, 1],
    )
    roof, roofing = choose(
        {"shingle": 0, "tile": 0.06, "metal": 0.03, "thatch": 0}, [60, 25, 14, 1]
    )
    garage, parking = choose({"None": -0.08, "attached": 0.04, "detached": 0}, [2, 5, 3])
    area = np.exp(random.normal(4.9, 0.33, rows)).round()
    plot = (area * np.exp(random.normal(1.3, 0.5, rows))).round(-1)
    built = random.randint(1900, 2021, rows)
    day = random.randint(0, 4 * 365, rows)
    period_charm = 0.15 * (built < 1930)
    log_price = 7.9 + 0.8 * np.log(area) + 0.1 * np.log(plot) + 0.003 * (built - 1960) + day / 8000
    log_price += location + roofing + parking + period_charm + random.normal(0, 0.09, rows)
    houses = pd.DataFrame(
        {
            "sold": np.datetime64("2021-01-01") + day,
            "postcode": postcode,
            "area": area,
            "plot": plot,
            "bedrooms": np.clip(area / 45 + random.normal(0, 0.6, rows), 1, 7).round(),
            "built": built,
            "roof": roof,
            "garage": garage,
            "price": np.exp(log_price).round(-2),
        }
    )
    for name, share in {"plot": 0.12, "built": 0.04, "roof": 0.06, "price": 0.01}.items():
        houses[name] = houses[name].mask(random.random_sample(rows) < share)
    return houses
