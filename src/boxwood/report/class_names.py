"""The user's words for a model's classes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwood.data.names import listing
from boxwood.errors import InputError
from boxwood.model.model import Model
from boxwood.model.pair import Pair
from boxwood.report.plan import AGREEMENT, DIFFERENCE, Check
from boxwood.tasks.properties.agreement import MatchedPair, NewClass
from boxwood.texts import exact, number

_QUOTED = re.compile(r"""(['"])(.*?)\1""")


@dataclass(frozen=True)
class ClassNames:
    words: dict[Any, str]
    """Each of the model's classes has a word, which is its own spelling if none was given."""

    @classmethod
    def read(cls, given: Any, model: Model) -> "ClassNames":
        classes = [] if model.classes is None else model.classes.tolist()
        words = {label: exact(label) for label in classes}
        if given is None:
            return cls(words)
        if not classes:
            raise InputError("this model predicts a number, so leave out `class_names`")
        if not (
            isinstance(given, Mapping) and all(isinstance(word, str) and word for word in given.values())
        ):
            raise InputError('class_names maps classes to words, as in { 0 = "approved", 1 = "declined" }')
        # TOML's keys are text, whatever the classes are.
        spelled = {text: label for label in classes for text in (exact(label), str(label))}
        spelled |= {str(label).lower(): label for label in classes if isinstance(label, bool)}
        for key, word in given.items():
            if exact(key) not in spelled:
                raise InputError(f"class_names names {key!r}, but the classes are {listing(classes)}")
            if spelled.get(word, spelled[exact(key)]) != spelled[exact(key)]:
                raise InputError(f"class_names calls {key!r} {word!r}, which is another class")
            words[spelled[exact(key)]] = word
        if len(set(words.values())) < len(words):
            raise InputError("class_names gives two classes the same word")
        return cls(words)

    def word(self, outcome: Any) -> str:
        """Return a class's word, or a regressor's prediction as a short number."""
        if outcome in self.words:
            return self.words[outcome]
        return number(float(outcome), 6) if isinstance(outcome, float | np.floating) else str(outcome)

    def of_the_old(self, pair: Pair) -> "ClassNames":
        """The old model may only number the classes that the new one names."""
        old, same_class = pair.sides[0].model, MatchedPair.of(pair, None).same_class
        if same_class is None or old.classes is None:
            return self
        return ClassNames(dict(zip(old.classes[same_class].tolist(), self.words.values(), strict=True)))

    def check_against_the_old(self, pair: Pair, target: Any) -> None:
        """Classes that are matched by their order must not be called one thing and be another."""
        old, same_class = pair.sides[0].model, MatchedPair.of(pair, None).same_class
        if same_class is None or old.classes is None:
            return
        theirs = old.classes[same_class].tolist()
        for (label, word), matched in zip(self.words.items(), theirs, strict=True):
            has_a_word = word != exact(label)
            if (
                has_a_word
                and isinstance(matched, str)
                and matched != label
                and matched.lower() != word.lower()
            ):
                raise InputError(
                    f"class_names calls {label!r} {word!r}, but in sorted order it is the old model's "
                    f"{matched!r}; use that word if it is right, or else fit both models on the same labels"
                )
            if not has_a_word and not np.ndim(target) and target == label != matched and label in theirs:
                raise InputError(
                    f"the two models mean different classes by {label!r}; name it in `class_names`, "
                    "and give that word as `target`"
                )

    def class_of(self, given: Any) -> Any:
        """Return the class that has this word. Anything else stands for itself."""
        found = (label for label, word in self.words.items() if word == given and word != exact(label))
        return next(found, given)

    def target_of(self, check: Check, model: Model) -> Any:
        """Of two models, the page names the new one's classes, so it means those."""
        target = self.class_of(check.stated.get("target"))
        is_about_scores = check.kind == DIFFERENCE or (check.kind == AGREEMENT and "within" in check.stated)
        if not is_about_scores or model.has_grades or np.ndim(target):
            return target
        if target is None:
            return NewClass(list(self.words)[1]) if len(self.words) == 2 else None
        has_a_word = target in self.words and self.words[target] != exact(target)
        return NewClass(target) if has_a_word else target

    def with_classes(self, then: str) -> str:
        """Return a rule's demand with each quoted word replaced by its class."""

        def replaced(quoted: re.Match[str]) -> str:
            label = self.class_of(quoted[2])
            return quoted[0] if label == quoted[2] else repr(label)

        for quoted in _QUOTED.finditer(then):
            before, after = then[: quoted.start()].rstrip("( "), then[quoted.end() :].lstrip(") ")
            is_ordered = before.endswith(("<", ">", "<=", ">=")) or after.startswith(("<", ">"))
            if is_ordered and replaced(quoted) != quoted[0]:
                raise InputError("`then`: the words of class_names have no order; list them with `in`")
        return _QUOTED.sub(replaced, then)
