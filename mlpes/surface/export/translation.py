"""Translating the routines from Python into C99 or Fortran 90.

The routines use assignments, `for ... in range(n)`, `if`, calls of each other, arithmetic and flat arrays
counted from 0. The parts of a tuple assignment happen in turn. Numbers are integers or doubles, as in
Python, but integers are never divided.
"""

import ast
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_COMPARISONS = {ast.Eq: "==", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


class Routine(NamedTuple):
    """The types of the `parameters` and `scalars` and the sizes of the `arrays`, by name."""

    name: str
    parameters: dict[str, str]
    scalars: dict[str, str]
    arrays: dict[str, str]
    body: list[str]


class Language(ABC):
    """Subclasses give the spelling of each construct; `words` are format strings."""

    words: ClassVar[dict[str, str]]

    def __init__(self) -> None:
        self.constants: dict[str, str] = {}  # those used so far, each with its name in Python
        self._types: dict[str, str] = {}
        self._arrays: dict[str, str] = {}

    @abstractmethod
    def real(self, value: float) -> str: ...

    @abstractmethod
    def table(self, name: str, values: np.ndarray) -> list[str]:
        """The definition of a table of numbers."""

    @abstractmethod
    def frame(self, routine: Routine) -> list[str]:
        """The routine's body, between its heading with the declarations and its end."""

    def spell(self, word: str, *parts: object) -> str:
        return self.words[word].format(*parts)

    def comment(self, text: str) -> list[str]:
        return [self.spell("comment", line).rstrip() for line in textwrap.wrap(text, 100) or [""]]

    def routine(self, function: ast.FunctionDef) -> list[str]:
        parameters = {
            argument.arg: ast.unparse(argument.annotation or argument) for argument in function.args.args
        }
        self._types, self._arrays = dict(parameters), {}
        body = list(self._block(function.body[1:]))
        scalars = {name: kind for name, kind in self._types.items() if name not in parameters | self._arrays}
        comment = self.comment(ast.get_docstring(function) or "")
        return [*comment, *self.frame(Routine(function.name, parameters, scalars, self._arrays, body)), ""]

    def _block(self, statements: Sequence[ast.stmt]) -> Iterator[str]:
        for statement in statements:
            yield from ("  " + line for line in self._statement(statement))

    def _statement(self, node: ast.stmt) -> Iterator[str]:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for target, value in zip(targets, values):
                    yield from self._statement(ast.Assign([target], value))
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("zeros"), [size])):
                self._types[name], self._arrays[name] = "Filled", self._expression(size)
            case ast.Assign([target], value):
                if isinstance(target, ast.Name):
                    self._types.setdefault(target.id, "int" if self._is_integer(value) else "float")
                yield self.spell("assign", self._expression(target), self._expression(value))
            case ast.AugAssign(target, operator, value):
                yield from self._statement(ast.Assign([target], ast.BinOp(target, operator, value)))
            case ast.For(ast.Name(name), ast.Call(_, [count]), body):
                name = "repeats" if name == "_" else name
                self._types[name] = "int"
                yield self.spell("for", name, self._expression(count))
                yield from [*self._block(body), self.spell("end for")]
            case ast.If():
                yield from [*self._branches(node, "if"), self.spell("end if")]
            case ast.Expr(ast.Call(ast.Name(name), arguments)):
                yield self.spell("call", name, ", ".join(map(self._expression, arguments)))
            case _:
                raise NotImplementedError(ast.dump(node))

    def _branches(self, node: ast.If, word: str) -> Iterator[str]:
        yield from [self.spell(word, self._expression(node.test)), *self._block(node.body)]
        match node.orelse:
            case [ast.If() as other]:
                yield from self._branches(other, "else if")
            case [_, *_]:
                yield from [self.spell("else"), *self._block(node.orelse)]

    def _is_integer(self, node: ast.expr) -> bool:
        match node:
            case ast.Constant(value):
                return isinstance(value, int)
            case ast.Name(name):
                return self._types.get(name, "int") == "int"
            case ast.Subscript(ast.Name(name)) | ast.Call(ast.Name(name)):
                return name in ("INTEGERS", "int")
            case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
                return self._is_integer(left) and self._is_integer(right)
        return isinstance(node, ast.UnaryOp) and self._is_integer(node.operand)

    def _expression(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(int(value) | float(value)):
                return str(value) if isinstance(value, int) else self.real(value)
            case ast.Name(name) if name in self._types:
                return name
            case ast.Name() | ast.Attribute():
                name = ast.unparse(node).replace(".", "_").upper()
                self.constants[name] = ast.unparse(node)
                return name
            case ast.Subscript(ast.Name(name), index):
                return self.spell("index", name, self._expression(index))
            case ast.BinOp(left, ast.Pow(), right):
                return self.spell("power", self._operand(left), self._operand(right))
            case ast.BinOp(left, operator, right):
                rank = _rank(node)
                sign = _ARITHMETIC[type(operator)]
                return f"{self._operand(left, rank)} {sign} {self._operand(right, rank + 1)}"
            case ast.UnaryOp(ast.USub(), operand):
                return f"-{self._operand(operand)}"
            case ast.Compare(left, [operator], [right]):
                sign = _COMPARISONS.get(type(operator)) or self.spell("differs")
                return f"{self._operand(left, 1)} {sign} {self._operand(right, 1)}"
            case ast.BoolOp(operator, values):
                return self.spell("and" if isinstance(operator, ast.And) else "or").join(
                    map(self._operand, values)
                )
            case ast.IfExp(test, body, other):
                return self.spell("choose", *map(self._expression, (test, body, other)))
            case ast.Call(ast.Name(name), arguments):
                word = "count" if isinstance(arguments[0], ast.Compare) else name
                return self.words.get(word, f"{name}({{}})").format(*map(self._expression, arguments))
        raise NotImplementedError(ast.dump(node))

    def _operand(self, node: ast.expr, least_rank: int = 3) -> str:
        return self._expression(node) if _rank(node) >= least_rank else f"({self._expression(node)})"


def _rank(node: ast.expr) -> int:
    """How tightly an expression binds."""
    if isinstance(node, ast.BinOp):
        return 1 if isinstance(node.op, ast.Add | ast.Sub) else 2
    return 0 if isinstance(node, ast.UnaryOp | ast.BoolOp | ast.Compare) else 3


def _rows(cells: Sequence[str], length: int) -> list[str]:
    return [", ".join(cells[start : start + length]) for start in range(0, len(cells), length)]


class C(Language):
    words: ClassVar = {
        "comment": "// {}", "constant": "enum {{ {} = {} }};", "assign": "{} = {};", "call": "{}({});",
        "for": "for ({0} = 0; {0} < {1}; {0}++) {{", "end for": "}}",
        "if": "if ({}) {{", "else if": "}} else if ({}) {{", "else": "}} else {{", "end if": "}}",
        "index": "{}[{}]", "power": "pow({}, {})", "differs": "!=", "and": " && ", "or": " || ",
        "choose": "({} ? {} : {})", "min": "({0} < {1} ? {0} : {1})", "max": "({0} > {1} ? {0} : {1})",
        "abs": "fabs({})", "int": "(int)({})", "count": "({})",
        "parameter int": "int {}", "parameter float": "double {}",
        "parameter Given": "const double *__restrict {}", "parameter Filled": "double *__restrict {}",
    }  # fmt: skip

    def real(self, value: float) -> str:
        return repr(value)

    def table(self, name: str, values: np.ndarray) -> list[str]:
        kind, length = ("int", 16) if values.dtype.kind == "i" else ("double", 5)
        rows = _rows(list(map(repr, values.tolist())), length)
        return [f"static const {kind} {name}[] = {{", *(f"  {row}," for row in rows), "};"]

    def frame(self, routine: Routine) -> list[str]:
        name, parameters, scalars, arrays, body = routine
        listed = ", ".join(
            self.spell(f"parameter {kind}", parameter) for parameter, kind in parameters.items()
        )
        variables = [f"  {self.spell(f'parameter {kind}', variable)};" for variable, kind in scalars.items()]
        variables += [f"  double {array}[{size}] = {{0.0}};" for array, size in arrays.items()]
        return [f"static void {name}({listed})", "{", *variables, *body, "}"]


class Fortran(Language):
    words: ClassVar = {
        "comment": "! {}", "constant": "integer, parameter :: {} = {}", "assign": "{} = {}",
        "call": "call {}({})", "for": "do {} = 0, {} - 1", "end for": "end do",
        "if": "if ({}) then", "else if": "else if ({}) then", "else": "else", "end if": "end if",
        "index": "{}({})", "power": "{}**{}", "differs": "/=", "and": " .and. ", "or": " .or. ",
        "choose": "merge({1}, {2}, {0})", "min": "min({}, {})", "max": "max({}, {})",
        "count": "merge(1, 0, {})", "parameter int": "integer, intent(in) :: {}",
        "parameter float": "double precision, intent(in) :: {}",
        "parameter Given": "double precision, intent(in) :: {}(0:*)",
        "parameter Filled": "double precision, intent(inout) :: {}(0:*)",
        "scalar int": "integer :: {}", "scalar float": "double precision :: {}",
    }  # fmt: skip

    def real(self, value: float) -> str:
        text = repr(value)
        return text.replace("e", "d") if "e" in text else text + "d0"

    def table(self, name: str, values: np.ndarray) -> list[str]:
        """In pieces, since a statement may have 39 continuation lines of 132 characters."""
        kind, length = ("int", 10) if values.dtype.kind == "i" else ("float", 4)
        cells = list(map(str if kind == "int" else self.real, values.tolist()))
        lines = [self.spell(f"scalar {kind}", f"{name}(0:{len(cells) - 1})").replace(" ::", ", save ::")]
        for start in range(0, len(cells), 38 * length):
            piece = cells[start : start + 38 * length]
            *rows, last = _rows(piece, length)
            lines += [
                f"data {name}({start}:{start + len(piece) - 1}) / &",
                *(f"  {row}, &" for row in rows),
                f"  {last} /",
            ]
        return lines

    def frame(self, routine: Routine) -> list[str]:
        name, parameters, scalars, arrays, body = routine
        variables = [self.spell(f"parameter {kind}", parameter) for parameter, kind in parameters.items()]
        variables += [self.spell(f"scalar {kind}", variable) for variable, kind in scalars.items()]
        variables += [self.spell("scalar float", f"{array}(0:{size} - 1)") for array, size in arrays.items()]
        variables += [f"{array} = 0d0" for array in arrays]
        # Recursive routines keep their arrays on the stack, so that threads can call them at once.
        lines = [
            f"recursive subroutine {name}({', '.join(parameters)})",
            *(f"  {line}" for line in variables),
            *body,
        ]
        wrapped = (
            textwrap.wrap(line, 120, subsequent_indent=" " * 12, break_on_hyphens=False) for line in lines
        )
        return [*(" &\n".join(parts) for parts in wrapped), f"end subroutine {name}"]
