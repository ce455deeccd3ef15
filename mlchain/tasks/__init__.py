"""The kinds of target."""

from mlchain.tasks.base import Task
from mlchain.tasks.classes import Classes
from mlchain.tasks.labels import Labels
from mlchain.tasks.reals import Reals

TASKS: dict[str, type[Task]] = {task.name: task for task in (Labels, Classes, Reals)}
