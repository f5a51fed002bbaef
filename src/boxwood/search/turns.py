"""Several questions under one time limit, so that none starves and no time is left over."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from boxwood.backends.base import TIME_LIMIT, Answer, Deadline, Status

Question = TypeVar("Question")


def in_turns(
    questions: Iterable[Question],
    ask: Callable[[Question, float], Answer],
    deadline: Deadline,
    most_sharing: int,
) -> Iterator[tuple[Question, Answer]]:
    """Yield each question with its answer. `ask` also gets the share of the time that is left for it.

    One that runs out of its share is asked again after the others, with the time that they did not need.
    """
    waiting = list(questions)
    while waiting:
        asked, waiting = waiting, []
        for done, question in enumerate(asked):
            if deadline.expired():
                yield question, Answer(Status.UNKNOWN, reason=TIME_LIMIT)
                continue
            sharing = min(len(asked) - done, most_sharing)
            answer = ask(question, 1 / sharing)
            if answer.reason == TIME_LIMIT and sharing > 1:
                waiting.append(question)
            else:
                yield question, answer
