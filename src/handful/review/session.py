"""One review from start to end: its decisions, the model that follows them, its new images and its state."""

from pathlib import Path

from handful.model.reading import ReadSource
from handful.review.actions import Action, perform
from handful.review.feed import ImageFeed
from handful.review.inbox import Inbox, NewFiles
from handful.review.ledger import Ledger
from handful.review.output import ModelOutput
from handful.review.refitting import Refitter


class Session:
    """Any thread may use it. Close it to stop the background work and finish the model file.

    Args:
        source: The examples, with the loose images.
        output: A model file to keep up to date.
        new: A folder of new images, and its files, to read in the background.
    """

    def __init__(self, source: ReadSource, output: Path | None = None, new: NewFiles | None = None) -> None:
        self.ledger = Ledger(source)
        self.refitter = Refitter(self.ledger, ModelOutput(output) if output else None)
        self.inbox = Inbox(self.refitter)
        self.feed = ImageFeed(self.refitter, self.inbox)
        self.first_screen = "label" if not self.ledger.began_with_labels else "new" if new else "examples"
        if new:
            self.inbox.read_folder(new)

    def act(self, action: Action) -> str:
        """Carry out an action, and say in words what was done."""
        with self.refitter.changing():
            before = self.ledger.snapshot
            said = perform(action, self.ledger, self.refitter)
            if action.kind == "undo":
                self.inbox.take_back(before)
        return said

    def why_no_model(self) -> str:
        return "" if self.ledger.snapshot.has_examples else "No image has a label, so no model was written."

    def close(self) -> None:
        self.inbox.close()
        self.refitter.close()
