"""Outside the tasks' own modules and the reading of old files, no code asks which task a model has."""

import ast
from pathlib import Path

import pytest

import handful
from handful.model.pipeline import TASKS

PACKAGE = Path(handful.__file__).parent
# The research suite has tasks of its own, in the papers' sense.
EXEMPT = ("tasks/", "model/upgrade.py", "research/")


def questions(source):
    """The lines that compare something with a task's name, or test for the type of a task or of one of its parts."""
    tasks = [TASKS.get(name) for name in TASKS.names()]
    parts = {part for task in tasks for part in (task, task.rule, task.prediction, task.featurizer)}
    types = {part.__name__ for part in parts} - {"Rule", "Prediction", "Featurizer"}

    def asks(node):
        if isinstance(node, ast.Compare):
            return any(isinstance(one, ast.Constant) and one.value in TASKS.names() for one in ast.walk(node))
        is_type_test = isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass")
        return is_type_test and any(isinstance(one, ast.Name) and one.id in types for one in ast.walk(node))

    return [node.lineno for node in ast.walk(ast.parse(source)) if asks(node)]


def test_no_code_asks_which_task_a_model_has():
    files = {file.relative_to(PACKAGE).as_posix(): file for file in PACKAGE.rglob("*.py")}
    found = {name: questions(file.read_bytes()) for name, file in files.items() if not name.startswith(EXEMPT)}
    assert {name: lines for name, lines in found.items() if lines} == {}


@pytest.mark.parametrize("source", ['model.task.name == "inspection"', "isinstance(answer, InspectedPart)"])
def test_such_a_question_would_be_found(source):
    assert questions(source) == [1]
