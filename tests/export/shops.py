"""A table with every kind of column, and new rows with missing cells and unseen levels."""

import numpy as np
import pandas as pd

from tests.export.serving import with_surprises


def shops(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "floor area": random.normal(5, 2, rows),
            "stamp": 1_700_000_000 + random.integers(0, 60, rows),  # one value to float32
            "town": random.choice(["Ayr", "Bath", "Cork", "Łódź", "None", None], rows),
            "street": random.choice([f"street {n}" for n in range(60)], rows),
            "zone": pd.Categorical(random.choice([10, 20, 35], rows)),
            "open": random.random(rows) < 0.4,
            "built": pd.to_datetime(random.uniform(-2e9, 2e9, rows).round(1), unit="s"),
        }
    )
    X.loc[random.random(rows) < 0.1, "floor area"] = np.nan
    effects = X["street"].str[7:].astype(int) % 3 + X["town"].isin(["Ayr", "Cork"]) + X["open"]
    effects += (X["stamp"] % 60 > 30) + (X["zone"] == 20) * 1 + X["built"].dt.month / 6
    return X, (effects + X["floor area"].fillna(9) / 3 + random.random(rows)).to_numpy()


X, VALUES = shops(300, 0)
NEW = with_surprises(shops(200, 1)[0], np.random.default_rng(2))
NEW["zone"] = NEW["zone"].astype(float).mask(NEW.index % 9 == 0, 77)
