"""Evaluates Python's expressions. Whatever is not understood is UNKNOWN."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING

from . import operations as ops
from .attributes import Super, contents_of, get_attribute, get_item, is_none, set_attribute, set_item
from .calls import Call
from .containers import CHANGING_METHODS, advance, change_container
from .frames import Closure, Frame
from .sources import Definition
from .tensors import combine_tensors, is_tensor
from .terms import UNKNOWN, Term, Value, choose, dict_of, is_op, list_of, same
from .world import Cell

if TYPE_CHECKING:
    from .interpreter import Interpreter

Grow = Callable[["Expressions", Value], Value]
_ARITHMETIC = {ast.Sub: "-", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"}


def arithmetic(op: ast.operator, left: Value, right: Value) -> Value:
    if is_tensor(left) or is_tensor(right):
        return combine_tensors(left, right)
    if isinstance(op, ast.Add):
        return ops.add(left, right)
    if isinstance(op, ast.Mult):
        return ops.multiply(left, right)
    if isinstance(op, ast.LShift):
        return ops.multiply(left, ops.apply("**", 2, right))
    if isinstance(op, ast.BitOr) and is_op(right, "dict"):
        return ops.merge(left, right)
    if isinstance(op, ast.BitOr) and isinstance(right, type):
        return ops.add(left if is_op(left, "list") else list_of([left]), list_of([right]))
    if type(op) in _ARITHMETIC:
        return ops.apply(_ARITHMETIC[type(op)], left, right)
    return UNKNOWN


class Expressions:
    def __init__(self, run: Interpreter, frame: Frame) -> None:
        self.run = run
        self.world = run.world
        self.frame = frame

    def value(self, node: ast.expr | None) -> Value:
        if node is None:
            return None
        visit = getattr(self, f"on_{type(node).__name__}", None)
        return visit(node) if visit else UNKNOWN

    def condition(self, node: ast.expr) -> Value:
        return contents_of(self.world, self.value(node))

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.frame.set(target.id, value)
        elif isinstance(target, ast.Attribute):
            set_attribute(self.run, self.value(target.value), target.attr, value)
        elif isinstance(target, (ast.Tuple, ast.List)):
            self.unpack(target.elts, value)
        elif isinstance(target, ast.Subscript):
            container = self.value(target.value)
            changed = set_item(self.run, container, self.value(target.slice), value)
            if not same(changed, container):
                self.write_back(target.value, changed)

    def write_back(self, source: ast.expr, changed: Value) -> None:
        """Lists and dicts never change here, so the changed one is assigned to where the old one came from."""
        if isinstance(source, ast.Name):
            self.frame.owner_of(source.id).set(source.id, changed)
        else:
            self.assign(source, changed)

    def unpack(self, targets: list[ast.expr], values: Value) -> None:
        offset = 0
        for position, target in enumerate(targets):
            if isinstance(target, ast.Starred):
                after = len(targets) - position - 1
                self.assign(target.value, ops.cut(values, position, -after or None, None))
                offset = -len(targets)
            else:
                self.assign(target, ops.item(values, position + offset))

    def closure(self, definition: Definition) -> Closure:
        signature = definition.args
        last_names = [argument.arg for argument in reversed(signature.args)]
        defaults = dict(zip(last_names, map(self.value, reversed(signature.defaults))))
        for argument, default in zip(signature.kwonlyargs, signature.kw_defaults):
            defaults[argument.arg] = self.value(default)
        return Closure(definition, self.frame, defaults)

    def items_of(self, node: ast.expr) -> Value:
        return ops.sequence(contents_of(self.world, self.value(node)))

    def on_Constant(self, node: ast.Constant) -> Value:
        return node.value

    def on_Name(self, node: ast.Name) -> Value:
        return self.frame.get(node.id)

    def on_NamedExpr(self, node: ast.NamedExpr) -> Value:
        value = self.value(node.value)
        self.assign(node.target, value)
        return value

    def on_Attribute(self, node: ast.Attribute) -> Value:
        return get_attribute(self.run, self.value(node.value), node.attr)

    def on_Subscript(self, node: ast.Subscript) -> Value:
        container = self.value(node.value)
        if isinstance(node.slice, ast.Slice):
            bounds = map(self.value, (node.slice.lower, node.slice.upper, node.slice.step))
            return ops.cut(contents_of(self.world, container), *bounds)
        return get_item(self.run, container, self.value(node.slice))

    def on_Lambda(self, node: ast.Lambda) -> Value:
        return self.closure(node)

    def spread(self, nodes: list[ast.expr]) -> Value:
        items: Value = list_of([])
        for node in nodes:
            if isinstance(node, ast.Starred):
                items = ops.add(items, self.items_of(node.value))
            else:
                items = ops.add(items, list_of([self.value(node)]))
        return items

    def on_List(self, node: ast.List | ast.Tuple | ast.Set) -> Value:
        return self.spread(node.elts)

    on_Tuple = on_Set = on_List

    def on_Dict(self, node: ast.Dict) -> Value:
        table: Value = dict_of([])
        for key, value in zip(node.keys, node.values):
            if key is None:
                table = ops.merge(table, self.value(value))
            else:
                table = ops.put(table, self.value(key), self.value(value))
        return table

    def on_JoinedStr(self, node: ast.JoinedStr) -> Value:
        text: Value = ""
        for part in node.values:
            text = ops.add(text, self.value(part))
        return text

    def on_FormattedValue(self, node: ast.FormattedValue) -> Value:
        return UNKNOWN if node.format_spec else ops.apply("str", self.value(node.value))

    def on_IfExp(self, node: ast.IfExp) -> Value:
        condition = self.condition(node.test)
        return self.world.branch(condition, lambda: self.value(node.body), lambda: self.value(node.orelse))

    def on_BoolOp(self, node: ast.BoolOp) -> Value:
        def from_position(position: int) -> Value:
            first = self.value(node.values[position])
            if position == len(node.values) - 1:
                return first
            condition = contents_of(self.world, first)
            if isinstance(node.op, ast.And):
                return self.world.branch(condition, lambda: from_position(position + 1), lambda: first)
            return self.world.branch(condition, lambda: first, lambda: from_position(position + 1))

        return from_position(0)

    def on_UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return ops.negate(self.condition(node.operand))
        if isinstance(node.op, ast.USub):
            return arithmetic(ast.Sub(), 0, self.value(node.operand))
        return UNKNOWN

    def on_BinOp(self, node: ast.BinOp) -> Value:
        return arithmetic(node.op, self.value(node.left), self.value(node.right))

    def on_Compare(self, node: ast.Compare) -> Value:
        values = [self.value(operand) for operand in (node.left, *node.comparators)]
        result: Value = True
        for op, left, right in zip(node.ops, values, values[1:]):
            result = choose(ops.truth(result), self.compare(op, left, right), False)
        return result

    def compare(self, op: ast.cmpop, left: Value, right: Value) -> Value:
        opposites = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}
        if type(op) in opposites:
            return ops.negate(self.compare(opposites[type(op)](), left, right))
        if isinstance(op, (ast.Is, ast.Eq)) and right is None:
            return is_none(self.world, left)
        if is_tensor(left) or is_tensor(right):
            return combine_tensors(left, right)
        if isinstance(op, ast.Is) and isinstance(right, bool):
            return choose(ops.equal(ops.kind_of(left), "bool"), ops.equal(left, right), False)
        if isinstance(op, (ast.Is, ast.Eq)):
            return ops.equal(left, right)
        if isinstance(op, ast.In):
            return ops.contains(contents_of(self.world, right), left)
        if isinstance(op, (ast.Gt, ast.GtE)):
            left, right = right, left
        return ops.apply("<" if isinstance(op, (ast.Lt, ast.Gt)) else "<=", left, right)

    def comprehend(self, clauses: list[ast.comprehension], start: Value, grow: Grow) -> Value:
        inner = Expressions(self.run, Frame(self.world, self.frame.function, self.frame))
        result = Cell(start, self.world.now())

        def run_clause(position: int) -> None:
            if position == len(clauses):
                self.world.write(result, grow(inner, self.world.read(result)))
                return
            clause = clauses[position]
            items = inner.items_of(clause.iter)

            def turn(number: Value) -> None:
                inner.assign(clause.target, ops.item(items, number))
                is_wanted = inner.condition(ast.BoolOp(ast.And(), [ast.Constant(True), *clause.ifs]))
                self.world.branch(is_wanted, lambda: run_clause(position + 1))

            self.world.repeat(ops.length(items), turn)

        run_clause(0)
        return result.value

    def on_ListComp(self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp) -> Value:
        def append(inner: Expressions, items: Value) -> Value:
            return ops.add(items, list_of([inner.value(node.elt)]))

        return self.comprehend(node.generators, list_of([]), append)

    on_GeneratorExp = on_ListComp

    def on_SetComp(self, node: ast.SetComp) -> Value:
        return ops.apply("unique", self.on_ListComp(node))

    def on_DictComp(self, node: ast.DictComp) -> Value:
        def insert(inner: Expressions, table: Value) -> Value:
            return ops.put(table, inner.value(node.key), inner.value(node.value))

        return self.comprehend(node.generators, dict_of([]), insert)

    def arguments_of(self, node: ast.Call) -> Call:
        arguments = self.spread(node.args)
        keywords: Value = dict_of([])
        for keyword in node.keywords:
            value = self.value(keyword.value)
            keywords = ops.merge(keywords, dict_of([(keyword.arg, value)]) if keyword.arg else value)
        return Call(self.run, arguments, keywords)

    def on_Call(self, node: ast.Call) -> Value:
        if isinstance(node.func, ast.Name) and node.func.id == "super":
            after = self.value(node.args[0]) if node.args else self.frame.get("__class__")
            return Super(after, self.frame.receiver)
        if isinstance(node.func, ast.Name) and node.func.id == "next" and isinstance(node.args[0], ast.Name):
            iterator, result = advance(self.value(node.args[0]))
            self.assign(node.args[0], iterator)
            return result
        if not isinstance(node.func, ast.Attribute):
            return self.run.invoke(self.value(node.func), self.arguments_of(node))

        receiver = self.value(node.func.value)
        name = node.func.attr
        if name in CHANGING_METHODS and self.run.is_container(receiver):
            changed, result = change_container(receiver, name, self.arguments_of(node))
            self.write_back(node.func.value, changed)
            return result
        if isinstance(receiver, (Term, str)):
            return self.run.invoke_method(receiver, name, self.arguments_of(node))
        return self.run.invoke(get_attribute(self.run, receiver, name), self.arguments_of(node))
