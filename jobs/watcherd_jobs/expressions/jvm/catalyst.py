"""Reads Spark's expression trees into Python once, so that a walk costs no more JVM calls."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyspark.sql import Column, SparkSession

Java = Any  # an object in the JVM

_PACKAGE = "org.apache.spark.sql.catalyst.expressions"
INTEGERS = ("tinyint", "smallint", "int", "bigint")


@dataclass(frozen=True, eq=False)
class Node:
    kind: str  # its class, such as Cast
    java: Java
    children: Sequence["Node"] = ()

    @cached_property
    def type(self) -> str:
        return str(self.java.dataType().catalogString())


class Catalyst:
    def __init__(self, spark: SparkSession) -> None:
        self._jvm: Java = spark._jvm
        self._classes: dict[str, Java] = {}
        self._literals: dict[str, Node] = {}
        self.parser: Java = spark._jsparkSession.sessionState().sqlParser()
        # Trees follow the settings of their thread's session, and another thread may have made it.
        sessions = self.load("org.apache.spark.sql.classic.SparkSession")
        sessions.setActiveSession(spark._jsparkSession)

    def load(self, name: str) -> Java:
        if name not in self._classes:
            self._classes[name] = getattr(self._jvm, name if "." in name else f"{_PACKAGE}.{name}")
        return self._classes[name]

    def read(self, java: Java) -> Node:
        children = java.children()
        nodes = [self.read(children.apply(index)) for index in range(children.size())]
        return Node(java.getClass().getSimpleName(), java, nodes)

    def new(self, kind: str, *children: Node) -> Node:
        return Node(kind, self.load(kind)(*(child.java for child in children)), children)

    def with_children(self, node: Node, children: Sequence[Node]) -> Node:
        if list(children) == list(node.children):
            return node
        return Node(node.kind, node.java.withNewChildren(self._sequence(children)), children)

    def literal(self, value: bool | int | str | None) -> Node:
        if (sql := "NULL" if value is None else repr(value)) not in self._literals:
            self._literals[sql] = Node("Literal", self.parser.parseExpression(sql))
        return self._literals[sql]

    def cast(self, child: Node, to: str, mode: str = "LEGACY") -> Node:
        evaluation = getattr(self.load("EvalMode"), mode)()
        java = self.load("Cast")(child.java, self.parser.parseDataType(to), self.utc, evaluation)
        return Node("Cast", java, [child])

    def array_of(self, item: Node) -> Node:
        return Node("CreateArray", self.load("CreateArray")(self._sequence([item])), [item])

    def error_in_place_of(self, node: Node) -> Node:
        """Builds a node of the same type that raises an error when it is evaluated."""
        error = self.load("RaiseError")(self.literal("a cast failed").java)
        typed = error.copy(error.errorClass(), error.errorParms(), node.java.dataType())
        return Node("RaiseError", typed)

    def column(self, node: Node) -> Column:
        return Column(self.load("org.apache.spark.sql.classic.ExpressionUtils").column(node.java))

    def is_written_cast(self, node: Node) -> bool:
        return bool(node.java.getTagValue(self.load("Cast").USER_SPECIFIED_CAST()).isDefined())

    @cached_property
    def utc(self) -> Java:
        return self.load("scala.Option").apply("UTC")

    def _sequence(self, nodes: Sequence[Node]) -> Java:
        utilities = self.load("org.apache.spark.api.python.PythonUtils")
        return utilities.toSeq([node.java for node in nodes])


def is_number(type_name: str) -> bool:
    return type_name in (*INTEGERS, "float", "double") or type_name.startswith("decimal")


def type_to_compare_text_with(numbers: Sequence[str]) -> str:
    """Returns the type in which to compare text with numbers of those types.

    It holds fractions and 20-digit ids exactly, as neither Spark's int nor its double would.
    """
    for number in numbers:
        if number in ("float", "double"):
            return number
        digits = re.fullmatch(r"decimal\((\d+),(\d+)\)", number)
        if digits and int(digits[1]) - int(digits[2]) > 20:
            return f"decimal(38,{digits[2]})"
    return "decimal(38,18)"
