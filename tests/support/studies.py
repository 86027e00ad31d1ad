"""Events for a study of answers to prompts."""

from tests.support.events import event


def responses(answered, board="b"):
    """`answered` gives each task's entities. A response's text names its author and task."""
    events = [event("task", board, task=task, text=f"prompt {task}") for task in answered]
    return events + [
        event("response", board, task=task, entity=name, text=f"{name} on {task}")
        for task, names in answered.items()
        for name in names
    ]
