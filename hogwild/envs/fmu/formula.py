"""A formula over an FMU's variables, such as its reward. It is arithmetic, and can run no other code."""

import ast
import functools
import math
import re
from collections.abc import Callable
from typing import Any

from hogwild.envs.fmu.archive import Archive
from hogwild.envs.user_code import NAMED, Code
from hogwild.errors import UsageError, one_line, refusing, require

Formula = Callable[[dict[str, Any]], Any]
FUNCTIONS: dict[str, Any] = {"abs": abs, "min": min, "max": max, "round": round} | {
    name: getattr(math, name) for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "atan2", "floor", "ceil")
}
SYNTAX = (
    "Expression Constant Name Load Call BinOp Add Sub Mult Div Mod Pow UnaryOp UAdd USub Not "
    "BoolOp And Or Compare Eq NotEq Lt LtE Gt GtE IfExp"
)
# Modelica's names may look like tank.level, x[2] or der(x).
NAME = re.compile(r"(?<![\w.])(der\([^()]*\)|[^\W\d]\w*(?:\.\w+|\[[\d, ]+\])*)")
KEYWORDS = {"and", "or", "not", "if", "else", "True", "False"}
MOST_CHARACTERS = 2000


def is_code(given: Any) -> bool:
    return isinstance(given, str) and bool(NAMED.fullmatch(given.strip()))


@functools.cache
def read_formula(text: str, role: str, archive: Archive) -> Formula:
    """Or `file.py:function`, which is given the same dictionary of variables."""
    if is_code(text):
        code = Code.of(text, role)
        code.load()
        return code
    require("evalidate", "fmu", "A formula")
    import evalidate

    if len(text) > MOST_CHARACTERS:
        raise UsageError(f"{role} has {len(text):,} characters, and the most is {MOST_CHARACTERS:,}.")
    aliases: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        name = match[0]
        called = match.string[match.end() :].lstrip().startswith("(")
        if name in KEYWORDS or (called and name in FUNCTIONS):
            return name
        if called:
            raise UsageError(f"{role} cannot call {name!r}. Its functions are {', '.join(FUNCTIONS)}.")
        if name not in (*archive.variables, "time"):
            raise archive.refuse(name, "variable", [*archive.variables, "time"])
        return aliases.setdefault(name, f"x{len(aliases)}")

    with refusing(f"{role}={text} is not a formula that can be read"):
        tree = ast.parse(NAME.sub(alias, text.strip().replace("^", "**")), mode="eval")
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant):  # whole numbers have no largest, so a power could take for ever
                node.value = float(node.value)  # type: ignore[arg-type]
        model = evalidate.EvalModel(nodes=SYNTAX.split(), allowed_functions=list(FUNCTIONS))
        checked = evalidate.Expr(ast.unparse(tree), model=model).expr
        compiled = eval(f"lambda {', '.join(aliases.values())}: {checked}", dict(FUNCTIONS, __builtins__={}))

    def formula(variables: dict[str, Any]) -> float:
        try:
            return float(compiled(*map(float, map(variables.__getitem__, aliases))))
        except (ArithmeticError, ValueError):
            return math.nan
        except TypeError as error:
            raise UsageError(f"{role}={text} gives no real number: {one_line(error)}.") from None

    return formula
