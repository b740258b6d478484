import io

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from torchml.cli.commands import app
from torchml.table.examples import generate_houses

pytestmark = pytest.mark.slow

HOUSES = generate_houses(80).dropna(subset="price").assign(new=lambda t: t["built"] > 1980)
TARGETS = {
    "regression": HOUSES["price"] / 8,
    "classification": (HOUSES["price"] > HOUSES["price"].median()).map({True: "é", False: "b"}),
}


def german(table, path):
    text = table.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    path.write_bytes(("Verkäufe\n\n" + text).encode("cp1252"))


VARIANTS = {
    "clean.csv": (lambda t, path: t.to_csv(path, index=False), []),
    "german.csv": (german, ["--encoding", "cp1252"]),
    "bare.csv": (lambda t, path: t.to_csv(path, index=False, header=False), ["--no-header"]),
    "t.xlsx": (lambda t, path: t.to_excel(path, sheet_name="S", index=False), ["--sheet", "S"]),
    "t.parquet": (lambda t, path: t.to_parquet(path, index=False), []),
    "t.jsonl": (lambda t, p: t.to_json(p, orient="records", lines=True, date_format="iso"), []),
}


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("task", TARGETS)
def test_variants_give_the_clean_file_s_predictions(task, tmp_path):
    table, found = HOUSES.drop(columns="price"), []
    table.insert(2, "y", TARGETS[task])
    for name, (write, options) in VARIANTS.items():
        path, new, out = (tmp_path / f"{prefix}{name}" for prefix in ("", "new-", "out-"))
        write(table, path)
        write(table.drop(columns="y"), new)
        target = "3" if "--no-header" in options else "y"
        quick = ["--models", "ridge", "--folds", 2, "--out", out]
        run("fit", path, "--target", target, *quick, *options)
        for model, rows in ((out, new), (tmp_path / "out-clean.csv", path)):
            output = run("predict", model, rows, *options)
            found.append(pd.read_csv(io.StringIO(output)).iloc[:, -1])
            assert_allclose(found[-1], found[0], rtol=1e-6, err_msg=name)
