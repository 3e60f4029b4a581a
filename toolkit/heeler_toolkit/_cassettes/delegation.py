"""Recognising a tool that does nothing but run another agent.

    def ask_billing(question: str) -> str:
        return billing.invoke({"messages": [("user", question)]})["messages"][-1].content

To stand in for that would leave the sub-agent's prompt untested. To let every tool run that has an
agent inside would also run the refund on its next line. So a tool runs only if its source shows
that it is harmless: it changes nothing but what it has made, and each call in it is to a model or
a tool that is stood in for, or only builds or reads data. The user's functions that it calls are
read in the same way, and so are a graph's nodes. Anything that is not understood makes it an
ordinary tool.
"""

import ast
import builtins
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, MethodType
from typing import Any

from heeler._capture import hooks
from heeler._capture.manual import marked_functions
from heeler._capture.standing_in import ToolUse
from heeler_toolkit._cassettes import known_values as known
from heeler_toolkit._cassettes.coverage import is_users
from heeler_toolkit._cassettes.known_values import Kind, OneOf

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_NEVER_HARMLESS = (ast.Global, ast.Nonlocal, ast.Delete, ast.ClassDef, ast.Match)
_DEEPEST = 6


class _MayHaveAnEffectError(Exception):
    pass


def only_runs_an_agent(use: ToolUse) -> bool:
    """With ``runs_if_harmless``, a function that does not even run an agent counts too."""
    if use.function is None:
        return False
    reader = _Reader()
    try:
        if known.parts_of(use.function):
            reader.run(use.function)
        else:
            data = {name: Kind.DATA for name, v in use.arguments.items() if known.is_data(v)}
            reader.read_function(use.function, data)
    except Exception:  # such as from an import that fails
        return False
    return reader.runs_an_agent or use.runs_if_harmless


class _Reader:
    """Follows a function's source, and raises at the first thing that may have an effect."""

    def __init__(self) -> None:
        self.runs_an_agent = False
        self._names: dict[str, Any] = {}
        self._returned: list[Any] = []
        self._depth = 0

    def read_function(self, function: Any, arguments: dict[str, Any]) -> Any:
        """Return what is known of the function's result."""
        owner = getattr(function, "__self__", None)
        function = getattr(function, "__func__", function)
        # Any other decorator's own code is read, since it may have an effect too.
        while function.__globals__["__name__"].startswith("heeler."):
            function = function.__wrapped__
        code = function.__code__
        tree = _tree_of(code)
        if tree is None or self._depth == _DEEPEST:
            raise _MayHaveAnEffectError
        names = {**vars(builtins), **function.__globals__}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            names[name] = Kind.UNKNOWN
            with suppress(ValueError):  # the cell is empty
                names[name] = cell.cell_contents
        names |= dict.fromkeys((*code.co_varnames, *code.co_cellvars), Kind.NOT_SET)
        names |= dict.fromkeys(_parameters_of(tree), Kind.UNKNOWN) | arguments
        if owner is not None:
            names[code.co_varnames[0]] = owner
        return self._read_body(tree, names)

    def run(self, value: Any) -> None:
        """Check an agent, a graph or a chain that is run, and each part of it."""
        if known.is_agent(value):
            self.runs_an_agent = True
        elif (parts := known.parts_of(value)) is not None:
            for part in parts:
                self.run(part)
        elif _is_users_function(value):  # a node, which gets a copy of the state
            self._call_function(value, [Kind.NEW_DATA], {}, has_defaults=False)
        else:
            raise _MayHaveAnEffectError

    def _read_body(self, tree: _Function, names: dict[str, Any]) -> Any:
        outer = self._names, self._returned
        self._names = names
        self._returned = []
        self._depth += 1
        self._read_all([ast.Return(tree.body)] if isinstance(tree, ast.Lambda) else tree.body)
        returned = self._returned
        self._depth -= 1
        self._names, self._returned = outer
        return known.either(returned)

    def _read(self, node: ast.AST) -> Any:
        """Check a statement or an expression, and return what is known of its value."""
        if isinstance(node, _NEVER_HARMLESS):
            raise _MayHaveAnEffectError
        if reader := _READERS.get(type(node)):
            return reader(self, node)
        self._read_children(node)
        return Kind.UNKNOWN

    def _read_all(self, nodes: list[Any]) -> list[Any]:
        return [self._read(node) for node in nodes if node is not None]

    def _read_children(self, node: ast.AST) -> Any:
        self._read_all(list(ast.iter_child_nodes(node)))
        return Kind.NEW_DATA

    # Statements

    def _set(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            before = self._names.get(target.id, Kind.NOT_SET)
            is_first = before is Kind.NOT_SET
            self._names[target.id] = value if is_first else known.either([before, value])
        elif isinstance(target, ast.Tuple | ast.List):
            for each in target.elts:
                self._set(each, known.item_of(value))
        elif isinstance(target, ast.Subscript):
            self._read(target.slice)
            _check_change(self._read(target.value), [value])
        else:
            raise _MayHaveAnEffectError

    def _assignment(self, node: ast.Assign | ast.AnnAssign | ast.NamedExpr) -> Any:
        if node.value is None:
            return None
        value = self._read(node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            self._set(target, value)
        return value

    def _change_in_place(self, node: ast.AugAssign) -> None:
        _check_change(self._read(node.target), [self._read(node.value)])

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> None:
        """A loop is read twice, since its first lines may use what its last lines set."""
        for _ in range(2):
            if isinstance(node, ast.While):
                self._read(node.test)
            else:
                self._set(node.target, known.item_of(self._read(node.iter)))
            self._read_all([*node.body, *node.orelse])

    def _with_item(self, node: ast.withitem) -> None:
        """Only a client or a model's stream may be opened."""
        opened = self._read(node.context_expr)
        is_made_here = isinstance(node.context_expr, ast.Call)
        if not (is_made_here and (opened is Kind.DATA or known.as_client(opened))):
            raise _MayHaveAnEffectError
        if node.optional_vars:
            self._set(node.optional_vars, opened)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        """Look imports up. Importing runs code, so only a package that is in use is looked into."""
        for alias in node.names:
            source = alias.name if isinstance(node, ast.Import) else node.module or ""
            package = source.partition(".")[0]
            if source not in sys.modules and (package not in sys.modules or is_users(package)):
                raise _MayHaveAnEffectError
            if isinstance(node, ast.Import):
                top = __import__(alias.name)
                value = sys.modules[alias.name] if alias.asname else top
            else:
                module = __import__(node.module or "", self._names, None, [alias.name], node.level)
                value = getattr(module, alias.name)
            self._names[alias.asname or alias.name.partition(".")[0]] = value

    def _inner_function(self, node: _Function) -> Any:
        """An inner function is read as if it were called, with arguments that are unknown."""
        if getattr(node, "decorator_list", None):
            raise _MayHaveAnEffectError
        self._read(node.args)
        result = self._read_body(
            node, self._names | dict.fromkeys(_parameters_of(node), Kind.UNKNOWN)
        )
        harmless = str if known.is_data(result) else tuple  # a function with such a result
        if not isinstance(node, ast.Lambda):
            self._names[node.name] = harmless
        return harmless

    def _return(self, node: ast.Return) -> None:
        self._returned.append(node.value and self._read(node.value))

    # Expressions

    def _name(self, node: ast.Name) -> Any:
        return self._names.get(node.id, Kind.UNKNOWN)

    def _inner_value(self, node: ast.Await | ast.Starred) -> Any:
        return self._read(node.value)

    def _item(self, node: ast.Subscript) -> Any:
        self._read(node.slice)
        return known.item_of(self._read(node.value))

    def _attribute(self, node: ast.Attribute) -> Any:
        return known.attribute_of(self._read(node.value), node.attr)

    def _collection(self, node: ast.List | ast.Tuple | ast.Set | ast.Dict) -> Any:
        if isinstance(node, ast.Dict):
            self._read_all(node.keys)
        return known.made_of(
            self._read_all(node.values if isinstance(node, ast.Dict) else node.elts)
        )

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp | ast.DictComp) -> Any:
        outer = self._names
        self._names = dict(outer)
        for loop in node.generators:
            self._set(loop.target, known.item_of(self._read(loop.iter)))
            self._read_all(loop.ifs)
        parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        item = self._read_all(parts)[-1]
        self._names = outer
        return known.made_of([item])

    def _choice(self, node: ast.IfExp | ast.BoolOp) -> Any:
        if isinstance(node, ast.BoolOp):
            return known.either(self._read_all(node.values))
        return known.either(self._read_all([node.test, node.body, node.orelse])[1:])

    def _operation(self, node: ast.BinOp) -> Any:
        sides = self._read_all([node.left, node.right])
        if known.is_data(sides):
            return Kind.NEW_DATA
        if isinstance(node.op, ast.BitOr):  # a chain, whose data is a prompt or a parser
            steps = [step for side in sides for step in known.choices_of(side)]
            return OneOf([step for step in steps if not known.is_data(step)])
        return Kind.UNKNOWN

    # Calls

    def _call(self, node: ast.Call) -> Any:
        given = self._read_all(node.args)
        named = {keyword.arg or "**": self._read(keyword.value) for keyword in node.keywords}
        if any(isinstance(argument, ast.Starred) for argument in node.args):
            named["**"] = given
            given = []
        if not isinstance(node.func, ast.Attribute):
            functions = known.choices_of(self._read(node.func))
            return known.either([self._call_value(each, given, named) for each in functions])
        holders = known.choices_of(self._read(node.func.value))
        name = node.func.attr
        return known.either([self._call_method(each, name, given, named) for each in holders])

    def _call_method(self, holder: Any, name: str, given: list[Any], named: dict[str, Any]) -> Any:
        is_runnable = known.is_agent(holder) or known.parts_of(holder) is not None
        if is_runnable and name in (*known.RUNNING, *known.FORMATTING):
            self.run(holder)
            return Kind.DATA
        if name in known.CONFIGURING and known.is_agent(holder):
            return Kind.AGENT
        if known.is_harmless_library_method(holder, name):
            return Kind.DATA
        if name in known.CHANGING and isinstance(holder, Kind):
            _check_change(holder, [given, named])
            return Kind.DATA
        if name == "get" and type(holder) is dict:
            return known.either([known.item_of(holder), *given[1:]])
        if name == "keys" and type(holder) is dict:
            return known.made_of(holder)
        method = known.attribute_of(holder, name)
        if name in known.READING and known.is_data(holder) and not _is_users_function(method):
            return Kind.DATA if name != "copy" else Kind.NEW_DATA
        return self._call_value(method, given, named)

    def _call_value(self, function: Any, given: list[Any], named: dict[str, Any]) -> Any:
        arguments = [*given, *named.values()]
        if function is map and given:
            item = self._call_value(given[0], list(map(known.item_of, given[1:])), {})
            return known.made_of([item])
        if client := known.as_client(function):
            return self._call_client(function, client, arguments)
        if known.is_agent(function) and function is not Kind.AGENT:
            if any(named.keys() & getattr(hook, "step_keywords", ()) for hook in hooks.in_use()):
                raise _MayHaveAnEffectError
            return Kind.AGENT
        if _is_marked(function) or known.parts_of(function) == []:
            return Kind.DATA
        if (result := known.result_of_harmless(function, arguments)) is not None:
            return result
        if _is_users_function(function):
            return self._call_function(function, given, named, has_defaults="**" not in named)
        raise _MayHaveAnEffectError

    def _call_client(self, function: Any, client: known.ClientPart, arguments: list[Any]) -> Any:
        if isinstance(function, type):
            return client
        # Google's client runs the functions that it is given as tools.
        may_run_tools = client.path.startswith("google.") and not known.is_data(arguments)
        if client.path not in known.MODEL_CALLS or may_run_tools:
            raise _MayHaveAnEffectError
        self.runs_an_agent = True
        return Kind.DATA

    def _call_function(
        self, function: Any, given: list[Any], named: dict[str, Any], *, has_defaults: bool
    ) -> Any:
        """``has_defaults`` says that a parameter which is not seen to be given is left out."""
        parameters = inspect.signature(function).parameters
        defaults = {name: p.default for name, p in parameters.items() if p.default is not p.empty}
        in_order = [name for name, p in parameters.items() if p.kind < p.VAR_POSITIONAL]
        arguments = dict(zip(in_order, given, strict=False))
        arguments |= {name: value for name, value in named.items() if name in parameters}
        return self.read_function(function, (defaults if has_defaults else {}) | arguments)


_READERS: dict[type, Callable[[_Reader, Any], Any]] = {
    **dict.fromkeys((ast.Assign, ast.AnnAssign, ast.NamedExpr), _Reader._assignment),
    **dict.fromkeys((ast.For, ast.AsyncFor, ast.While), _Reader._loop),
    **dict.fromkeys((ast.Import, ast.ImportFrom), _Reader._import),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda), _Reader._inner_function),
    **dict.fromkeys((ast.Constant, ast.JoinedStr, ast.Compare), _Reader._read_children),
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set, ast.Dict), _Reader._collection),
    **dict.fromkeys((ast.ListComp, ast.SetComp), _Reader._comprehension),
    **dict.fromkeys((ast.DictComp, ast.GeneratorExp), _Reader._comprehension),
    **dict.fromkeys((ast.IfExp, ast.BoolOp), _Reader._choice),
    **dict.fromkeys((ast.Await, ast.Starred), _Reader._inner_value),
    ast.AugAssign: _Reader._change_in_place,
    ast.withitem: _Reader._with_item,
    ast.Return: _Reader._return,
    ast.Name: _Reader._name,
    ast.Subscript: _Reader._item,
    ast.Attribute: _Reader._attribute,
    ast.BinOp: _Reader._operation,
    ast.Call: _Reader._call,
}


def _check_change(holder: Any, added: list[Any]) -> None:
    """A function may add data to a collection that it has made itself."""
    if holder is not Kind.NEW_DATA or not known.is_data(added):
        raise _MayHaveAnEffectError


def _is_marked(function: Any) -> bool:
    """Recognise a marked tool. A decorator around the mark copies its attribute, but would run."""
    function = function.__func__ if isinstance(function, MethodType) else function
    return isinstance(function, FunctionType) and function in marked_functions


def _is_users_function(value: Any) -> bool:
    return isinstance(value, FunctionType | MethodType) and is_users(value.__module__)


@lru_cache(maxsize=1024)
def _tree_of(code: CodeType) -> _Function | None:
    """Find a function in its file. Two lambdas on one line cannot be told apart."""
    lines, _ = inspect.findsource(code)
    found = [
        node
        for node in _functions_in("".join(lines))
        if getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
    ]
    return found[0] if len(found) == 1 else None


@lru_cache(maxsize=32)
def _functions_in(source: str) -> list[_Function]:
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, _Function)]


def _parameters_of(function: _Function) -> list[str]:
    return [each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)]
