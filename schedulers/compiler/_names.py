"""Unique names for generated code."""

import re


class Names:
    """Unique C++ names. A final underscore keeps them apart from keywords and our headers."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._tries: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        stem = re.sub(r"\W", "_", wanted.encode("ascii", "backslashreplace").decode())
        stem = re.sub("_+", "_", stem).strip("_")
        stem = stem if stem[:1].isalpha() else f"v{stem}"
        while True:
            tries = self._tries[stem] = self._tries.get(stem, 0) + 1
            name = f"{stem}{tries if tries > 1 else ''}_"
            if name not in self._taken:
                self._taken.add(name)
                return name
