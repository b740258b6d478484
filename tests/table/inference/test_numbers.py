import numpy as np

from torchml.table.inference.numbers import read_numbers


def test_a_cell_has_the_same_value_among_plain_numbers_as_alone():
    random, compared = np.random.default_rng(0), 0
    pool = ["1", "-2", "+3", "1.5", "1.234", "1,5", "1,234", "", "NA", "1e3", "inf", ".5", "0x10"]
    pool += ["nan(1)", "-", "1.", "+-1", "1_0", "$4"]
    alone = read_numbers(pool, coerce=True)
    for _ in range(100):
        chosen = [*random.integers(12, size=2), random.integers(len(pool))]
        cells = [pool[chosen[0]], pool[chosen[1]]] * 100 + [pool[chosen[2]]]
        for mark, values in read_numbers(cells).items():
            compared += 1
            np.testing.assert_equal(values[[0, 1, -1]], alone[mark or "."][chosen])
            assert cells[-1] not in ("0x10", "nan(1)", "+-1", "1_0")
    assert compared > 50


def test_a_whole_number_past_float_precision_is_exact():
    assert read_numbers(["1", "+9007199254740993"])[""].tolist() == [1, 9007199254740993]
