"""A scratch home that is served by an installed release, not by this checkout."""

from pathlib import Path

from tests.support.home import Home


class ReleaseHome(Home):
    def __init__(self, program, provider_url=None):
        """`program` is the release's `penny` or `pennyd`. Each is beside the other."""
        self.programs = Path(program).absolute().parent
        super().__init__(provider_url)

    def spawn(self):
        super().spawn(executable=self.programs / "pennyd")

    def popen(self, *words, **options):
        return super().popen(*words, executable=self.programs / "penny", **options)
