"""A device as its controllers see it: states, transitions, and who has control."""

from collections.abc import Callable

from . import _fmq
from ._constants import State, Transition
from ._errors import NotFoundError


class Controllable:
    """The part of `Device` that any thread may use."""

    _core: _fmq.Device

    @property
    def state(self) -> State:
        """The current state."""
        return State(self._core.state())

    @property
    def controller(self) -> str | None:
        """The name that has control. The built-in controller's is "control"."""
        try:
            return self._core.controller()
        except NotFoundError:
            return None

    def take_control(self, controller: str, *, steal: bool = False) -> None:
        """Gives control to that name. Before `main`, this leaves the built-in controller only the signals."""
        self._core.take_control(controller, steal)

    def release_control(self, controller: str) -> None:
        """Gives up control, if that name has it."""
        self._core.release_control(controller)

    def change_state(self, transition: Transition, controller: str | None = None) -> None:
        """Asks for a transition, and does not wait for it. With a `controller`, it first takes control for that."""
        self._core.change_state(transition, controller)

    def move_to(self, state: State) -> None:
        """Asks for each transition on the way to `state`, and returns once that is entered. Not for callbacks."""
        self._core.move_to(state)

    def next_state(self, timeout: float | None = None) -> State:
        """Takes the oldest state from the queue of those that were entered, so that a controller misses none."""
        return State(self._core.next_state(timeout))

    def wait_state(self, state: State, timeout: float | None = None) -> None:
        """Takes states from that queue up to `state`. It raises `StateError` if the device ends first."""
        self._core.wait_state(state, timeout)

    def subscribe_states(self, name: str, callback: Callable[[State], object]) -> None:
        """Calls `callback` on the device's thread, before each state's work. It replaces a subscriber of that name."""
        self._core.subscribe_states(name, lambda state: callback(State(state)))

    def unsubscribe_states(self, name: str) -> None:
        """Ends a subscription to states, if there is one."""
        self._core.subscribe_states(name, None)

    def subscribe_transitions(self, name: str, callback: Callable[[Transition], object]) -> None:
        """Calls `callback` for each transition that is accepted, on the thread that asked for it."""
        self._core.subscribe_transitions(name, lambda transition: callback(Transition(transition)))

    def unsubscribe_transitions(self, name: str) -> None:
        """Ends a subscription to transitions, if there is one."""
        self._core.subscribe_transitions(name, None)

    def set_addresses_published(self, published: bool) -> None:
        """Says that the controller passes bound addresses on to the peers. A busy port may then move."""
        self._core.set_addresses_published(published)
