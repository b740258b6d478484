"""The options and the lines of the config file that a finding tells the user to type."""

import json
import re
import shlex
from keyword import iskeyword


def cli_option(flag: str, column: str) -> str:
    """A command-line option as it can be pasted into a shell. Windows needs double quotes."""
    has_only_spaces = " " in column and re.fullmatch(r"[\w ./()-]+", column)
    return f'--{flag} "{column}"' if has_only_spaces else f"--{flag} {shlex.quote(column)}"


def toml_text(text: str) -> str:
    """``text`` as a TOML string."""
    return json.dumps(text, ensure_ascii=False)


def toml_key(name: str) -> str:
    """``name`` as a TOML key, quoted only if it must be."""
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else toml_text(name)


def config_line(table: str, key: str, value: str) -> str:
    """A line of the configuration file, and where it goes."""
    return f"{toml_key(key)} = {value} under [{table}] in --config"


def operand(column: str) -> str:
    """A column's name as a formula takes it."""
    return column if column.isidentifier() and not iskeyword(column) else f"`{column}`"


def condition(column: str, test: str) -> str:
    """A condition as the configuration file holds it."""
    return toml_text(f"{operand(column)} {test}")


def indicator_line(column: str, meaning: str, test: str) -> str:
    """The line that adds a condition on ``column`` as a column of its own."""
    name = re.sub(r"\W+", "_", f"{column}_{meaning}")
    return config_line("indicators", name, condition(column, test))
