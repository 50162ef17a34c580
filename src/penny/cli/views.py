"""The ways to put an answer on standard output for a program."""

import sys

from penny.v1 import assistant_pb2 as pb


class View:
    """The answer alone, byte for byte, and a final newline if it lacks one."""

    is_for_person = False
    _ends_line = True

    def show(self, event: pb.Event) -> None:
        if text := event.output.text:
            self.write(text)

    def close(self) -> None:
        if not self._ends_line:
            self.write("\n")

    def write(self, text: str) -> None:
        sys.stdout.write(text)
        sys.stdout.flush()
        self._ends_line = text.endswith("\n")


class JsonView(View):
    def show(self, event: pb.Event) -> None:
        from penny.cli.protojson import print_json

        print_json(event)
