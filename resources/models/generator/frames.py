"""The variables of one call of a function."""

from __future__ import annotations

import builtins
import types
from dataclasses import dataclass

from .sources import Definition
from .terms import UNKNOWN, UNSET, Value, lift
from .world import Cell, World


class Frame:
    def __init__(self, world: World, function: types.FunctionType, outer: Frame | None = None) -> None:
        self.world = world
        self.function = function
        self.outer = outer
        self.born = world.now()
        self.variables: dict[str, Cell] = {}
        self.receiver: Value = outer.receiver if outer else None
        self.result = Cell(UNSET, self.born)
        self.has_returned = Cell(False, self.born)
        # For each loop that is running, innermost last: whether it met `break`, and whether this turn met `continue`.
        self.loops: list[tuple[Cell, Cell]] = []

    def set(self, name: str, value: Value) -> None:
        if name not in self.variables:
            self.variables[name] = Cell(UNSET, self.born)
        self.world.write(self.variables[name], value)

    def owner_of(self, name: str) -> Frame:
        """The innermost frame that has this variable. If none has it, the outermost."""
        if name in self.variables or not self.outer:
            return self
        return self.outer.owner_of(name)

    def get(self, name: str) -> Value:
        if name in self.variables and self.variables[name].value is not UNSET:
            return self.world.read(self.variables[name])
        if self.outer:
            return self.outer.get(name)
        captured = self.function.__code__.co_freevars
        if name in captured and self.function.__closure__:
            return lift(self.function.__closure__[captured.index(name)].cell_contents)
        if name in self.function.__globals__:
            return lift(self.function.__globals__[name])
        return getattr(builtins, name, UNKNOWN)


@dataclass(eq=False)
class Closure:
    """A function or a lambda that the model's code defines as it runs."""

    definition: Definition
    frame: Frame
    defaults: dict[str, Value]
