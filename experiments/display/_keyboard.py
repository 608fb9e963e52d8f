"""Key presses with the times of their events, and typed text."""

from collections.abc import Collection
from typing import Any

from psychopy.hardware import keyboard
from pyglet.window import key as symbols

from experiments.common.errors import InputError
from experiments.sessions.lab.screens import Pause, Press

_CONFIRMING = {symbols.RETURN: "enter", symbols.NUM_ENTER: "enter", symbols.TAB: "tab"}
_EDITING = {
    symbols.MOTION_BACKSPACE: "backspace",
    symbols.MOTION_LEFT: "left",
    symbols.MOTION_RIGHT: "right",
    symbols.MOTION_UP: "up",
    symbols.MOTION_DOWN: "down",
}


class Keyboard:
    """Psychtoolbox times physical keys; the window's own events give text, accents included."""

    def __init__(self, window: Any, needed: Collection[str]) -> None:
        try:
            self._device = keyboard.Keyboard(backend="ptb")
        except Exception as error:
            raise InputError(f"The keyboard cannot be opened: {error}") from None
        self.backend = self._device.getBackend()
        # PsychoPy falls back, without a word, on a backend that times the poll and not the press.
        # It may even go on calling itself ptb, and then report no key at all.
        if self.backend != "ptb" or not keyboard.havePTB:
            raise InputError(
                "Key presses cannot be timed, because Psychtoolbox does not load. "
                "On Linux, install libasound2 and libjack-jackd2-0."
            )
        if unknown := set(needed) - set(keyboard.keyNames.values()):
            raise InputError(
                f"The protocol names a key, {min(unknown)!r}, that PsychoPy lacks. "
                "Its names are like f, 1, space, return, left and lshift."
            )
        self.presses: list[Press] = []
        self.typed: list[str] = []
        self._last_down: dict[int, float] = {}
        self._latest: Any = None
        self._held: Any = None
        self._closing = False
        # These replace PsychoPy's own handlers.
        window.on_text = lambda text: self.typed.extend(
            c for c in text if c.isprintable() or (c.isspace() and c not in "\r\n\t")
        )
        window.on_text_motion = lambda motion: self.typed.extend(
            filter(None, [_EDITING.get(motion)])
        )
        window.on_key_press = self._confirm
        window.on_close = lambda: setattr(self, "_closing", True)

    def poll(self) -> None:
        """Collect new presses, and raise `Pause` if Escape is among them."""
        # The first call misses quick taps, and the second reports a press again on its release.
        keys = self._device.getKeys(waitRelease=False) + self._device.getKeys(waitRelease=True)
        for key in sorted(keys, key=lambda key: key.tDown):
            if key.tDown > self._last_down.get(key.code, -1):
                self._last_down[key.code] = key.tDown
                self.presses.append(Press(key.name, key.tDown))
                self._latest, self._held = key, None
        if self._held is not None:
            self.typed.clear()
            if self._held.duration is not None:
                self._held = None
        if self._closing or any(press.key == "escape" for press in self.presses):
            self.presses, self._closing = [], False
            raise Pause

    def forget_typing(self) -> None:
        """Drop what was typed so far, and the repeats of a key that is still down."""
        self.typed.clear()
        is_down = self._latest is not None and self._latest.duration is None
        self._held = self._latest if is_down else None

    def _confirm(self, symbol: int, modifiers: int) -> None:
        # Alt+Tab is meant for the desktop.
        if symbol in _CONFIRMING and not modifiers & (symbols.MOD_ALT | symbols.MOD_COMMAND):
            self.typed.append(_CONFIRMING[symbol])
