import ast
from pathlib import Path

import pytest

import watcherd
from watcherd.contract.audit import AuditStatus
from watcherd.contract.result import DeliveryStatus, StepStatus
from watcherd.feeds.completeness import DayStatus
from watcherd.state.statuses import LoadStatus, RunStatus

SOURCE = Path(watcherd.__file__).parent
FIELDS = {"status", "stored", "lost", "reported", "accepted", "keeps_late_hits", "outcome"}


def changes_a_load(node: ast.AST) -> bool:
    """Recognises an assignment to a `load`'s field or of a `LoadStatus`, and a bulk write."""
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
        return node.attr in FIELDS and "load" in ast.unparse(node.value)
    if isinstance(node, ast.Assign):
        is_status = any(getattr(part, "attr", "") == "status" for part in ast.walk(node.targets[0]))
        return is_status and "LoadStatus" in ast.unparse(node.value)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        if node.func.id == "LoadRow":
            return any(keyword.arg in FIELDS for keyword in node.keywords)
        if node.func.id in ("update", "insert", "setattr") and node.args:
            return ast.unparse(node.args[0]) in ("LoadRow", "load")
    return False


def test_only_one_module_changes_a_load():
    changing = {
        path.relative_to(SOURCE).as_posix()
        for path in SOURCE.rglob("*.py")
        if "load" in (text := path.read_text()).lower()
        and any(map(changes_a_load, ast.walk(ast.parse(text))))
    }
    assert changing == {"state/loads.py"}


@pytest.mark.parametrize(
    "statuses", [AuditStatus, DayStatus, DeliveryStatus, LoadStatus, RunStatus, StepStatus]
)
def test_a_status_prints_as_its_text(statuses):
    for status in statuses:
        text = status.name.lower()
        assert (status, f"{status}", repr(status)) == (text, text, repr(text))
