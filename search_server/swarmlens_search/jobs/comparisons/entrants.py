"""A method as it enters a comparison: `NAME`, or `NAME,KEY=VALUE,…` with settings of its own."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Self

from swarmlens.api.names import method_file, method_label
from swarmlens.errors import InvalidInputError
from swarmlens_search.jobs.searches import specs

CONTROL = "random"


class Entrant(NamedTuple):
    method: str
    settings: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> Self:
        file, rest = method_file(text) or ("", text)  # a path may have commas too
        name, *pairs = (part.strip() for part in rest.split(","))
        settings = {}
        for pair in pairs:
            key, _, value = (part.strip() for part in pair.partition("="))
            if not (key and value) or key in settings:
                raise InvalidInputError(
                    f"{text!r} is not one method: give --method once for each, "
                    "and its own settings once each, as in pso,agents=20,c1=1"
                )
            settings[key] = value
        return cls(f"{file}:{name}" if file else specs.spelled(name), settings)

    def __str__(self) -> str:
        return self.method + "".join(f",{key}={v}" for key, v in sorted(self.settings.items()))


def with_control(texts: Iterable[str]) -> list[Entrant]:
    entrants = [Entrant.parse(text) for text in texts]
    if (control := Entrant(CONTROL, {})) not in entrants:
        entrants.append(control)
    if len(entrants) < 2:
        raise InvalidInputError("name at least one --method to compare with random search")
    ((label, count),) = Counter(method_label(str(one)) for one in entrants).most_common(1)
    if count > 1:
        raise InvalidInputError(
            f"two methods are called {label}: rename one's class, or give one other settings, "
            "as in --method pso,agents=20"
        )
    return entrants
