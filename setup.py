"""Makes an editable install visible to type checkers. All else is in pyproject.toml."""

from pathlib import Path

from setuptools import setup
from setuptools.command.editable_wheel import editable_wheel


class EditableByPath(editable_wheel):
    """For three folders in one package, setuptools installs an import hook, which mypy and pyright
    cannot follow. For one folder that holds the whole package, it installs a plain path.
    """

    def finalize_options(self) -> None:
        if Path(".editable/senders/algorithms").is_dir():  # A checkout may have no links.
            self.distribution.package_dir = {"": ".editable"}
        super().finalize_options()


setup(cmdclass={"editable_wheel": EditableByPath})
