"""Where the strings of Python code go. It is read, not run, so this errs towards more uses."""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from noworse.core.messages import SYSTEM_ROLES

SYSTEM_NAME = re.compile(
    r"(?i)system_?(prompt|message|instructions?|template)?|instructions?|SystemMessage\w*"
)
_KEEPS_TEXT = frozenset(
    "format format_map strip lstrip rstrip join render substitute safe_substitute dedent cleandoc "  # noqa: SIM905
    "str Template open Path read read_text joinpath with_name resolve getenv".split()
)
_READS_TEXT = frozenset(
    "len hash encode startswith endswith split rsplit splitlines partition rpartition find index "  # noqa: SIM905
    "count lower upper casefold replace removeprefix match search fullmatch findall "
    "removesuffix shorten fill indent sub subn translate capitalize encoding_for_model".split()
)
_ONLY_SHOWS = frozenset(("print", "debug", "info", "warning", "error", "exception", "isinstance"))
_OF_PROMPTS = re.compile(r"(?i)prompt|instruction|system|template")
_ID_SUFFIX = re.compile(r"[-:@][\w.-]+")
_GLOBAL = "global "
"""Before the name of a module's variable, as other modules see it."""
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


Kind = Literal["system", "read", "followed", "passed"]
"""`read` is by the app's own logic, as in a comparison. `followed` is into one of its functions,
and `passed` to anything else."""


class Use(NamedTuple):
    kind: Kind
    place: str
    leads: bool = True
    """Whether the string is surely the start of the text that is used."""
    opens: bool = False
    """Whether it is the user's message with which a conversation begins."""


_Variable = tuple[ast.AST | None, str]
"""Its function or module, and its name. With None, an attribute or a key of any object."""


class PythonUses:
    def __init__(self, files: Mapping[str, str]) -> None:
        self.literals: list[ast.Constant] = []
        self._parents: dict[ast.AST, ast.AST] = {}
        self._files: dict[ast.AST, str] = {}
        self._loads: defaultdict[_Variable, list[ast.expr]] = defaultdict(list)
        self._calls: defaultdict[str, list[ast.Call]] = defaultdict(list)
        self._functions: defaultdict[str, list[ast.arguments]] = defaultdict(list)
        self._bound: set[_Variable] = set()
        self._imported: dict[_Variable, str] = {}
        self._known: dict[_Variable, frozenset[Use]] = {}
        for name, text in files.items():
            if name.endswith(".py") and (tree := parsed(text)):
                self._files[tree] = name
                self._index(tree)

    def of_key(self, name: str) -> frozenset[Use]:
        """Of a setting, or of a variable of the environment."""
        return self._of_variable((None, name))

    def whole(self, literal: ast.Constant) -> ast.expr:
        """The f-string of which it is a piece, or else itself."""
        parent = self._parents[literal]
        return parent if isinstance(parent, ast.JoinedStr) else literal

    def of(self, node: ast.AST) -> frozenset[Use]:
        try:
            return frozenset(self._uses(node))
        except RecursionError:
            return frozenset([self._use("read", node)])

    def _index(self, tree: ast.Module) -> None:
        nodes = list(ast.walk(tree))
        self._parents |= {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        for node in nodes:
            match node:
                case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                    self._bound.add((self._scope(node), name))
                case ast.alias(name=name, asname=alias):
                    self._imported[self._scope(node), alias or name] = name
                case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                    holder = self._parents[node]
                    is_init = name == "__init__" and isinstance(holder, ast.ClassDef)
                    self._functions[getattr(holder, "name", "") if is_init else name] += [node.args]
        for node in nodes:
            match node:
                case ast.Name(id=name, ctx=ast.Load()):
                    self._loads[self._variable(node, name)].append(node)
                case (
                    ast.Attribute(attr=name, ctx=ast.Load())
                    | ast.Subscript(slice=ast.Constant(value=str(name)), ctx=ast.Load())
                ):
                    self._loads[None, name].append(node)
                    if self._variable(node, getattr(node.value, "id", ""))[0] is None:
                        self._loads[None, _GLOBAL + name].append(node)
                case ast.Call(args=[ast.Constant(value=str(name)), *_]) if _gets(node):
                    self._loads[None, name].append(node)
                case ast.Call():
                    self._calls[_name(node.func)].append(node)
                case ast.Constant(value=str()):
                    self.literals.append(node)

    def _scope(self, node: ast.AST) -> ast.AST:
        node = self._parents[node]
        return node if isinstance(node, (*_FUNCTIONS, ast.Module)) else self._scope(node)

    def _variable(self, node: ast.AST, name: str) -> _Variable:
        scope = self._scope(node)
        if (scope, name) in self._bound:
            return scope, name
        if (scope, name) in self._imported or isinstance(scope, ast.Module):
            return None, _GLOBAL + self._imported.get((scope, name), name)
        return self._variable(scope, name)

    def _use(self, kind: Kind, node: ast.AST) -> Use:
        top = node
        while top in self._parents:
            top = self._parents[top]
        return Use(kind, f"{self._files[top]}:{getattr(node, 'lineno', 0)}")

    def _of_variable(self, variable: _Variable) -> frozenset[Use]:
        if variable not in self._known:
            # A variable may be set from itself.
            self._known[variable] = frozenset()
            self._known[variable] = frozenset().union(*map(self.of, self._loads[variable]))
        return self._known[variable]

    def _stored(self, target: ast.AST | None, node: ast.AST) -> Iterator[Use]:
        match target:
            case ast.Name(id=name) | ast.arg(arg=name):
                yield from self._of_variable(variable := self._variable(target, name))
                if isinstance(self._parents[self._parents[target]], ast.ClassDef):
                    yield from self.of_key(name)
                elif isinstance(variable[0], ast.Module):
                    yield from self.of_key(_GLOBAL + name)
            case (
                ast.Attribute(attr=name)
                | ast.Constant(value=str(name))
                | ast.Subscript(slice=ast.Constant(value=str(name)))
            ):
                uses = self.of_key(name) or frozenset([self._use(_by_name(name), node)])
                # Any object may have a key of that name, so only a telling one marks a prompt.
                holder = getattr(self._parents[self._parents[target]], "targets", ())
                names = " ".join([name, *map(_name, holder)])
                yield from uses if _OF_PROMPTS.search(names) else _behind(uses)
            case _:
                yield self._use("passed", node)

    def _uses(self, node: ast.AST) -> Iterator[Use]:
        match parent := self._parents[node]:
            case ast.Assign(targets=targets):
                yield from (use for target in targets for use in self._stored(target, node))
            case ast.AnnAssign(target=target) | ast.withitem(optional_vars=target):
                yield from self._stored(target, node)
            case ast.NamedExpr(target=target):
                yield from (*self._stored(target, node), *self.of(parent))
            case ast.AugAssign(target=target):
                yield from _behind(self._stored(target, node))
            case (
                ast.JoinedStr(values=[*_, ast.Constant(value=end)])
                | ast.BinOp(right=ast.Constant(value=end))
            ) if _ID_SUFFIX.fullmatch(str(end)):
                # It makes another model's id of this one.
                yield self._use("read", node)
            case ast.JoinedStr(values=[first, *_]) | ast.BinOp(left=first):
                is_path = isinstance(getattr(parent, "op", None), ast.Div)
                yield from self.of(parent) if node is first or is_path else _behind(self.of(parent))
            case ast.IfExp(test=test) if node is test:
                pass
            case ast.FormattedValue() | ast.IfExp() | ast.BoolOp() | ast.Await():
                yield from self.of(parent)
            case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                pass
            case ast.Compare() | ast.Subscript() | ast.Match():
                yield self._use("read", node)
            case ast.Expr() | ast.If() | ast.UnaryOp() | ast.Assert():
                pass
            case _:
                yield from self._handed_on(node, parent)

    def _handed_on(self, node: ast.AST, parent: ast.AST) -> Iterator[Use]:
        match parent:
            case ast.Attribute(attr=name) if name in _KEEPS_TEXT:
                yield from self.of(self._parents[parent])
            case ast.Attribute(attr=name):
                yield from [self._use("read", node)] * (name in _READS_TEXT)
            case ast.Call() | ast.keyword():
                yield from self._given(node, parent)
            case ast.Dict(values=values) if node in values:
                yield from self._under_key(node, parent)
            case ast.Tuple(elts=[ast.Constant(value=role), _]) if role in SYSTEM_ROLES:
                yield self._use("system", node)
            case ast.arguments():
                yield from self._stored(_with_default(parent, node), node)
            case ast.Return():
                calls = self._calls[getattr(self._scope(parent), "name", "")]
                variable = self._scope(parent), "return"
                self._loads[variable] = list(calls)
                yield from self._of_variable(variable) if calls else [self._use("passed", node)]
            case _:
                yield self._use("passed", node)

    def _under_key(self, node: ast.AST, items: ast.Dict) -> Iterator[Use]:
        keys: dict[ast.AST, ast.expr | None] = dict(zip(items.values, items.keys, strict=True))
        named = {getattr(key, "value", None): value for value, key in keys.items()}
        if "role" in named:
            is_system = getattr(named["role"], "value", None) in SYSTEM_ROLES
            opens = getattr(named["role"], "value", None) == "user" and self._opens(items)
            yield self._use("system" if is_system else "passed", node)._replace(opens=opens)
        else:
            yield from self._stored(keys[node], node)

    def _opens(self, message: ast.Dict) -> bool:
        messages = self._parents[message]
        if not isinstance(messages, ast.List) or messages.elts[0] is not message:
            return False
        holder = self._parents[messages]
        is_added = isinstance(holder, ast.Call) and _name(holder.func) == "extend"
        return not (is_added or isinstance(holder, ast.AugAssign | ast.BinOp))

    def _given(self, node: ast.AST, parent: ast.Call | ast.keyword) -> Iterator[Use]:
        call = parent if isinstance(parent, ast.Call) else self._parents[parent]
        if not isinstance(call, ast.Call) or (called := _name(call.func)) in _ONLY_SHOWS:
            return
        keyword = (parent.arg or "") if isinstance(parent, ast.keyword) else ""
        place = next((n for n, argument in enumerate(call.args) if argument is node), None)
        own = [_parameter(each, keyword, place) for each in self._functions.get(called, ())]
        roles = [getattr(each.value, "value", None) for each in call.keywords if each.arg == "role"]
        if _gets(call):
            yield from [self._use("read", node)] if place == 0 else self.of(call)
        elif any(own):
            yield self._use("followed", node)
            yield from (use for each in own if each for use in self._stored(each, node))
        elif called in _KEEPS_TEXT:
            yield from _behind(self.of(call)) if "format" in called else self.of(call)
        elif called in _READS_TEXT:
            yield self._use("read", node)
        elif "system" in (_by_name(keyword), _by_name(called), *roles):
            yield self._use("system", node)
        else:
            yield self._use("passed", node)


def parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _name(function: ast.expr) -> str:
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


def _gets(call: ast.Call) -> bool:
    return _name(call.func) in ("get", "getenv")


def _by_name(name: str) -> Kind:
    return "system" if SYSTEM_NAME.fullmatch(name) else "passed"


def _behind(uses: Iterator[Use] | frozenset[Use]) -> Iterator[Use]:
    return (use._replace(leads=False) for use in uses)


def _parameter(declared: ast.arguments, keyword: str, place: int | None) -> ast.arg | None:
    ordered = [each for each in declared.posonlyargs + declared.args if each.arg != "self"]
    if place is not None:
        return ordered[place] if place < len(ordered) else None
    return next((each for each in ordered + declared.kwonlyargs if each.arg == keyword), None)


def _with_default(declared: ast.arguments, default: ast.AST) -> ast.arg | None:
    ordered = reversed(declared.posonlyargs + declared.args)
    pairs = (
        *zip(ordered, reversed(declared.defaults), strict=False),
        *zip(declared.kwonlyargs, declared.kw_defaults, strict=True),
    )
    return next((parameter for parameter, value in pairs if value is default), None)
