"""Waiting for a participant: pages, keys, forms and the pause screen."""

from collections.abc import Callable, Collection
from typing import TypeVar

from experiments.sessions.lab._forms import Form
from experiments.sessions.lab.plan import Plan
from experiments.sessions.lab.screens import Display, KeyboardLost, Pause, Press, Screen

T = TypeVar("T")


class Stop(Exception):
    """Stopping was chosen on the pause screen."""


class Stage:
    """Keeps each screen up for its time, and turns Escape or a lost keyboard into a pause."""

    def __init__(self, plan: Plan, display: Display) -> None:
        self.plan, self.display = plan, display
        self.keys = plan.design.protocol.keys
        self.n_pauses = 0
        self._due = 0.0
        self._on_end: Callable[[float], None] | None = None

    def show(
        self, screen: Screen, duration: float = 0, on_end: Callable[[float], None] | None = None
    ) -> float:
        """Return the onset. `on_end` gets the time of the flip that replaces this screen."""
        return self._begin(self.display.show(screen, self._due), duration, on_end)

    def await_keyboard(self) -> None:
        notice = Screen("keyboard_lost", self.plan.say("keyboard_lost"))
        self._begin(self.display.await_keyboard(notice))

    def press(self, keys: Collection[str], onset: float, deadline: float = 0) -> Press | None:
        """The first press since `onset`, of any key if `keys` is empty; None at the deadline."""
        end = onset + (deadline or float("inf"))
        while True:
            presses, now = self.display.presses()
            for press in presses:
                # Earlier ones are strays, or a key that is still held from the last screen.
                if onset <= press.time <= end and (press.key in keys or not keys):
                    return press
            if now >= end:
                return None

    def attempt(self, step: Callable[[], T]) -> T:
        """Do a step, from its beginning again after each pause."""
        while True:
            try:
                return step()
            except Pause as pause:
                self._pause(pause)

    def page(self, screen: Screen) -> float:
        """Show a page until the key to go on is pressed. Return its onset."""

        def step() -> float:
            self.press([self.keys.go_on], onset := self.show(screen))
            return onset

        return self.attempt(step)

    def fill_in(self, screen: Screen, form: Form) -> None:
        def step() -> None:
            shown = None
            while True:
                if form.on(screen) != shown:
                    self.show(shown := form.on(screen))
                if any(form.take(key) for key in self.display.typed()):
                    return

        self.attempt(step)

    def _begin(
        self, onset: float, duration: float = 0, on_end: Callable[[float], None] | None = None
    ) -> float:
        ended, self._on_end, self._due = self._on_end, on_end, onset + duration
        if ended:
            ended(onset)
        return onset

    def _pause(self, cause: Pause) -> None:
        self.n_pauses += 1
        while True:
            if isinstance(cause, KeyboardLost):
                self.await_keyboard()
            self._due = 0
            try:
                onset = self.show(Screen("paused", self.plan.say("paused")))
                press = self.press([self.keys.go_on, self.keys.stop], onset)
            except Pause as again:
                cause = again
                continue
            if press and press.key == self.keys.stop:
                raise Stop
            return
