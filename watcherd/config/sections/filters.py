"""Models a process's filters, which are SQL text or nested comparisons, and turns them to SQL."""

import math
import re
from datetime import date
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from watcherd.config.values import Section
from watcherd.contract.enrich import COMPARISONS, MAX_EXPRESSION_LENGTH, NEGATIONS
from watcherd.text.wording import did_you_mean

MAX_NESTING = 10

_NUMBER = re.compile(r"[-+]?([0-9]+(_[0-9]{3})*(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_IN_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(_[0-9]{3})+(\.[0-9]+)?")
ORDERINGS = ("<", "<=", ">", ">=")
_SPELLINGS = {"==": "=", "<>": "!=", "regexp": "rlike", "is null": "is empty"}
_SPELLINGS |= {"is not null": "is not empty", "does not contain": "not contains"}
# Platform's words, for the connector's profile rules.
_SPELLINGS |= {"equals": "=", "does not equal": "!=", "not equals": "!="}
_SPELLINGS |= {"exists": "is not empty", "does not exist": "is empty", "not exists": "is empty"}
_SPELLINGS |= {"does not start with": "not starts with", "does not end with": "not ends with"}
_SPELLINGS |= {"does not match": "not matches"}  # for segments
POSITIVE = NEGATIONS | {"not in": "in", "not between": "between", "is not empty": "is empty"}
POSITIVE |= {"not starts with": "starts with", "not ends with": "ends with"}
_FOR_ANY_OF = ("=", "contains", "starts with", "ends with", "matches")
_OPERATORS = tuple(dict.fromkeys([*COMPARISONS, "in", "between", "is empty", *POSITIVE]))

Value = bool | int | float | str


def known_operator(text: str, known: tuple[str, ...]) -> str:
    spelled = " ".join(text.lower().replace("_", " ").split())
    operator = _SPELLINGS.get(spelled, spelled)
    if operator not in known:
        raise ValueError(
            f"'{text}' is not an operator.{did_you_mean(spelled, known)} Use: {', '.join(known)}."
        )
    return operator


def value_counts() -> dict[str, str]:
    """Says how many values each of a filter's operators takes: none, one, two, or any number."""
    counts = {"is empty": "none", "between": "two", **dict.fromkeys(("in", *_FOR_ANY_OF), "any")}
    return {name: counts.get(POSITIVE.get(name, name), "one") for name in _OPERATORS}


def check_count(operator: str, positive: str, count: int) -> None:
    """Refuses a number of values that an operator, which is or negates `positive`, cannot take."""
    fits, wanted = {
        "is empty": (count == 0, "no `right`"),
        "in": (count >= 1, "a list of values as `right`"),
        **dict.fromkeys(_FOR_ANY_OF, (count >= 1, "one value as `right`, or a list")),
        "between": (count == 2, "a list of two values as `right`"),
    }.get(positive, (count == 1, "one value as `right`"))
    if not fits:
        raise ValueError(f"the operator '{operator}' takes {wanted}.")


def values_of(right: Value | tuple[Value, ...] | None) -> tuple[Value, ...]:
    if right is None:
        return ()
    return right if isinstance(right, tuple) else (right,)


def as_number(value: Value) -> str | None:
    """Gives a value as the text of a number, with no `_` between thousands, if it is one."""
    return str(value).replace("_", "") if _NUMBER.fullmatch(str(value)) else None


def _sql_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and len(value) > MAX_EXPRESSION_LENGTH:
        raise ValueError(f"it is longer than {MAX_EXPRESSION_LENGTH:,} characters.")
    if isinstance(value, str) and not value.strip():
        raise ValueError("it is empty. Write a Spark SQL expression, or remove the key.")
    return value.strip() if isinstance(value, str) else value


def _plain_values(value: object) -> object:
    """Checks a filter's values, and turns YAML's dates into text, which Spark compares best."""
    values = [_plain_value(item) for item in (value if isinstance(value, list) else [value])]
    return values if isinstance(value, list) else values[0]


def _plain_value(value: object) -> object:
    if isinstance(value, list | dict) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("expected text, a number, true or false.")
    return str(value) if isinstance(value, date) else value


Sql = Annotated[str, BeforeValidator(_sql_text)]
Right = Annotated[Value | tuple[Value, ...] | None, BeforeValidator(_plain_values)]


class FunctionConfig(Section):
    function: Sql = Field(description="Spark SQL that calculates a filter's right side.")


def _plain_or_function(value: object) -> object:
    return FunctionConfig.model_validate(value) if isinstance(value, dict) else _plain_values(value)


class FilterConfig(Section):
    """Keeps the rows for which it is true. Bare text stands for `sql`."""

    SHORT_FORM = "string"

    name: str | None = Field(None, description="The reason that removed rows are counted under.")
    sql: Sql | None = Field(None, description="A Spark SQL condition.")
    left: Sql | None = Field(None, description="A column or a Spark SQL expression.")
    operator: Annotated[str, AfterValidator(lambda text: known_operator(text, _OPERATORS))] = Field(
        "=", description=f"One of: {', '.join(_OPERATORS)}."
    )
    right: Annotated[
        Value | tuple[Value, ...] | FunctionConfig | None, BeforeValidator(_plain_or_function)
    ] = Field(
        None,
        description="A value; a list for `between`, or to match any of several;"
        " or `{function: SQL}`.",
    )
    all_of: tuple["FilterConfig", ...] | None = Field(
        None, alias="and", description="Filters that must all be true."
    )
    any_of: tuple["FilterConfig", ...] | None = Field(
        None, alias="or", description="Filters of which one must be true."
    )

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, data: Any) -> Any:
        if isinstance(data, str | bool):
            return {"sql": data}
        if isinstance(data, dict):
            data = {str(key).lower(): value for key, value in data.items()}
            _limit_nesting(data)
        return data

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        forms = [self.sql, self.left, self.all_of, self.any_of]
        if sum(form is not None for form in forms) != 1 or not any(forms):
            raise ValueError("a filter is one of: SQL text, `left` and `right`, `and`, `or`.")
        if self.left is not None:
            positive = POSITIVE.get(self.operator, self.operator)
            if not isinstance(self.right, FunctionConfig):
                check_count(self.operator, positive, len(values_of(self.right)))
            elif positive not in COMPARISONS:
                raise ValueError(f"the operator '{self.operator}' takes no function as `right`.")
        elif self.model_fields_set & {"operator", "right"}:
            raise ValueError("`operator` and `right` need `left`.")
        return self

    @property
    def reason(self) -> str:
        """Gives the name under which the rows that this filter removes are counted."""
        return self.name or " ".join(self.condition.split())

    @property
    def condition(self) -> str:
        if self.left is not None:
            right = self.right if isinstance(self.right, FunctionConfig) else values_of(self.right)
            return _comparison(_enclosed(self.left), self.operator, right)
        members, joiner = (self.all_of, " AND ") if self.all_of else (self.any_of, " OR ")
        return self.sql or joiner.join(_enclosed(member.condition) for member in members or ())


def _limit_nesting(group: dict[str, Any]) -> None:
    level = [group]
    for _ in range(MAX_NESTING + 1):
        lists = [one for g in level for key, one in g.items() if str(key).lower() in ("and", "or")]
        if not lists:
            return
        level = [m for one in lists if isinstance(one, list) for m in one if isinstance(m, dict)]
    raise ValueError(f"groups are nested more than {MAX_NESTING} deep. Flatten them.")


def _enclosed(sql: str) -> str:
    if re.fullmatch(r"[\w.]+", sql):
        return sql
    return f"({sql}\n)" if "--" in sql else f"({sql})"  # a comment ends at its line's end


def _comparison(left: str, operator: str, right: tuple[Value, ...] | FunctionConfig) -> str:
    if operator in POSITIVE:
        # A null passes a negated test such as `!= 'usa'`, which in plain SQL it would not.
        return f"({_comparison(left, POSITIVE[operator], right)}) IS NOT TRUE"
    if isinstance(right, FunctionConfig):
        return COMPARISONS[operator].format(left, _enclosed(right.function))
    values = right
    if operator == "is empty":
        return f"coalesce(cast({left} AS string), '') = ''"
    if operator == "between":
        return f"{_comparison(left, '>=', values[:1])} AND {_comparison(left, '<=', values[1:])}"
    if operator == "in":
        plain = [_literal(value) for value in values if not _is_in_thousands(value)]
        tests = [_comparison(left, "=", (value,)) for value in values if _is_in_thousands(value)]
        return " OR ".join([f"{left} IN ({', '.join(plain)})", *tests] if plain else tests)
    if len(values) > 1:
        return " OR ".join(_comparison(left, operator, (value,)) for value in values)
    (value,) = values
    number = as_number(value)
    if operator == "=" and _is_in_thousands(value):  # 100_200 may be a code as well as a number
        return f"cast({left} AS string) = {_literal(value)} OR {left} = {number}"
    is_number = operator in ORDERINGS and number
    return COMPARISONS[operator].format(left, number if is_number else _literal(value))


def _is_in_thousands(value: Value) -> bool:
    return bool(_IN_THOUSANDS.fullmatch(str(value)))


def _literal(value: Value) -> str:
    if not isinstance(value, str):
        return str(value).lower()
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
