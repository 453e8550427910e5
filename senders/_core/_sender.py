"""Senders, adaptors, and the steps of which both are made."""

from __future__ import annotations

import dataclasses
import operator
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Generator, Iterable
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    NoReturn,
    Protocol,
    Self,
    TypeAlias,
    TypeVar,
    Unpack,
    overload,
)

from typing_extensions import TypeVarTuple

from .._arrays import StandIn
from ._annotations import name_of
from ._boundary import guarded
from ._completion import VALUE, Channel, Completion, CompletionReceiver, Values
from ._env import Env, get_env
from ._forms import UNKNOWN, Form, form_of
from ._frozen import frozen_step
from ._hints import CONSUMERS, method_hint
from ._inference import UNDECIDED, Inferred, KernelTypeChecker, TypeChecker, anything
from ._operation import Await, Operation, Outcome
from ._protocol import OperationState, Receiver, Scheduler, require_receiver
from ._shipping import dump_with_source, load_with_source
from ._signatures import CompletionSignatures
from ._tracebacks import SourceLine

if TYPE_CHECKING:
    from .._adaptors import Bulk, ContinuesOn, LetValue, Then

T = TypeVar("T")
Us = TypeVarTuple("Us")
Ts = TypeVarTuple("Ts", default=Unpack[tuple[Any, ...]])


class _Unchecked(Protocol):
    """For type checkers: any adaptor whose function they need not match to the values."""

    @property
    def _checks_values(self) -> Literal[False]: ...


class Sender(ABC, Generic[*Ts]):
    """The base class of all senders. A sender is a description of work.

    Building one runs nothing. It is immutable, so it can be run many times, from any thread. Add
    steps with `sender | adaptor`, and run it with `sync_wait(sender)` or `await sender`.

    To write your own, subclass this and define `connect`.
    """

    # Consumers and pictures are built on senders, so their packages supply these two methods.
    _awaited: ClassVar[Callable[[Any], Awaitable[Any]]]
    _drawn: ClassVar[Callable[[Any], dict[str, str]]]

    @abstractmethod
    def connect(self, receiver: Receiver) -> OperationState:
        """Return an operation state, whose `start()` runs the work.

        Args:
            receiver: The receiver that gets the result.
        """

    def completion_signatures(self, env: Env) -> CompletionSignatures:
        """Return the `CompletionSignatures` that say how this sender may complete.

        Overriding this is optional. The default allows any values, any error and a stop.

        Args:
            env: The environment in which the sender would run.
        """
        return anything(None).signatures()

    def completion_scheduler(self, env: Env) -> Scheduler | None:
        """Return the scheduler on which this sender completes, or `None` if that is unknown.

        Override this so that the following steps can be compiled for that scheduler. It moves
        nothing, so the sender must really complete there. With the default, `None`, the following
        steps may run as plain Python even after a compiled scheduler.

        Args:
            env: The environment in which the sender would run.
        """
        return None

    def __await__(self) -> Generator[Any, None, tuple[*Ts]]:
        """Run the sender from a coroutine, and return its values as a tuple.

        It returns or raises what `sync_wait` would, without blocking the event loop while it waits.
        Steps that have not moved to a scheduler run on the event loop.

        Cancelling the task asks the work to stop, waits for whatever is still running, and then
        raises `CancelledError`.

        >>> import asyncio
        >>> from senders import just
        >>> async def main():
        ...     return await just(1, 2)
        >>> asyncio.run(main())
        (1, 2)
        """
        return self._awaited().__await__()

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        return self._drawn()

    # Each adaptor is generic in its function's type. These overloads match that to the values.
    @overload
    def __or__(self, adaptor: Then[Callable[[*Ts], NoReturn]]) -> AnySender: ...
    @overload
    def __or__(self, adaptor: Then[Callable[[*Ts], None]]) -> Sender[*tuple[()]]: ...  # type: ignore[overload-overlap]
    @overload
    def __or__(self, adaptor: Then[Callable[[*Ts], Values[*Us]]]) -> Sender[*Us]: ...
    @overload
    def __or__(self, adaptor: Then[Callable[[*Ts], T]]) -> Sender[T]: ...
    @overload
    def __or__(self, adaptor: LetValue[Callable[[*Ts], Sender[*Us]]]) -> Sender[*Us]: ...
    @overload
    def __or__(self, adaptor: Bulk | ContinuesOn) -> Sender[*Ts]: ...
    @overload
    def __or__(self, adaptor: _Unchecked) -> AnySender: ...
    @overload  # Only a sender of unknown values matches `Sender[_Unchecked]`.
    def __or__(self: Sender[_Unchecked], adaptor: Adaptor) -> AnySender: ...
    def __or__(self, adaptor: Any) -> AnySender:
        if isinstance(adaptor, Step):
            return Pipeline(adaptor, self)
        if not isinstance(adaptor, Adaptor):
            raise _not_an_adaptor(adaptor)
        return adaptor(self)


AnySender: TypeAlias = Sender[*tuple[Any, ...]]


class Adaptor:
    """Turns a sender into another. Adaptors compose without a sender: `then(f) | then(g)`."""

    _checks_values: Literal[False]
    _built_at: SourceLine | None = None
    # With these, `array | adaptor` is left to `__ror__`, which says what is wrong.
    __array_ufunc__ = None
    __pandas_priority__ = 1 << 30

    def __call__(self, sender: AnySender) -> AnySender:
        raise NotImplementedError

    def __or__(self, adaptor: Adaptor) -> Adaptor:
        if not isinstance(adaptor, Adaptor):
            raise _not_an_adaptor(adaptor)
        return Composition((self, adaptor))

    if not TYPE_CHECKING:  # Type checkers would use it to accept what `__or__` refuses.

        def __ror__(self, left: object) -> AnySender:
            raise not_a_sender(left, f"... | {self!r}")


class Composition(Adaptor):
    def __init__(self, parts: tuple[Adaptor, ...]) -> None:
        self._parts = parts

    def __or__(self, adaptor: Adaptor) -> Adaptor:
        # Keep short chains in one tuple. Nest long ones, or each `|` would copy every step.
        if isinstance(adaptor, Step) and len(self._parts) < 16:
            return Composition((*self._parts, adaptor))
        return super().__or__(adaptor)

    def _flattened(self) -> list[Adaptor]:
        found: list[Adaptor] = []
        pending: list[Adaptor] = [self]
        while pending:
            if type(part := pending.pop()) is Composition:
                pending += part._parts
            else:
                found.append(part)
        return found[::-1]

    def __call__(self, sender: AnySender) -> AnySender:
        parts: Any = self._parts
        for part in self._flattened() if Composition in map(type, parts) else parts:
            is_link = isinstance(part, Step) and type(sender) is Pipeline
            sender = Pipeline(part, sender) if is_link else part(sender)  # type: ignore[arg-type]
        return sender

    def __repr__(self) -> str:
        return " | ".join(map(repr, self._flattened()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Composition, (tuple(self._flattened()),)


class Step(Adaptor):
    """One step of a pipeline: its arguments, its type inference, and how it runs in Python."""

    name: ClassVar[str]
    # Completions on other channels go past the step.
    channels: ClassVar[tuple[Channel, ...]] = (VALUE,)
    is_shown: ClassVar[bool] = True

    form: Form

    def receive(self, completion: Completion, env: Env) -> Outcome:
        """React to the predecessor's completion. What this raises is sent as an error."""
        raise NotImplementedError

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        """Infer the completions that this step may send, from those that may reach it."""
        raise NotImplementedError

    def _form(self) -> Form:
        """The step's cache key. Any step that a compiled scheduler takes must override this."""
        return UNKNOWN

    def expansion(self, place: Any, env: Env) -> list[tuple[Step, Env]] | None:
        """The steps that this one is shorthand for, or `None` if it is not a shorthand."""
        return None

    def heading(self) -> str:
        """How a step that holds others is shown above them."""
        return self.name

    def __call__(self, sender: AnySender) -> AnySender:
        if type(sender) is not Pipeline:
            require_sender(sender, f"{self.name}(sender, ...)")
        return Pipeline(self, sender)

    def __repr__(self) -> str:
        arguments = []
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if hasattr(value, "_spell_arguments"):
                arguments += value._spell_arguments()
            elif field.repr and value is not field.default:
                is_option = field.default is not dataclasses.MISSING
                arguments.append(f"{field.name}=" * is_option + spell(value))
        return f"{self.name}({', '.join(arguments)})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: it for name, it in vars(self).items() if name != "form"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.form = self._form()  # A form means nothing in another process.


_form_of_step = operator.attrgetter("form")


class Pipeline(Sender[*Ts]):
    """A sender made of a step and the sender before it. Most built-in senders are these."""

    def __init__(self, last: Step, predecessor: AnySender | None = None) -> None:
        self._last = last
        self._predecessor = predecessor
        self._flat: tuple[tuple[Step, ...], Form] | None = None

    def flatten(self) -> tuple[tuple[Step, ...], Form]:
        """Its steps, and their form."""
        if self._flat is None:
            steps = []
            link: Any = self
            while type(link) is Pipeline:
                steps.append(link._last)
                link = link._predecessor
            if link is not None:
                steps.append(Foreign(link))
            steps.reverse()
            self._flat = tuple(steps), form_of(*map(_form_of_step, steps))
        return self._flat

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.flatten()[0]

    def connect(self, receiver: Receiver) -> OperationState:
        env = get_env(receiver)
        return Operation(checked(self, env)[0], env, guarded(receiver))

    def completion_signatures(self, env: Env) -> CompletionSignatures:
        return KernelTypeChecker().sender(self.steps, env).signatures()

    def completion_scheduler(self, env: Env) -> Scheduler | None:
        place: Scheduler | None = TypeChecker().sender(self.steps, env).place
        return None if place is UNDECIDED else place

    def __repr__(self) -> str:
        return " | ".join(map(repr, self.steps))

    def __reduce__(self) -> tuple[Any, ...]:
        return load_with_source, (dump_with_source(self),)

    def _reduce_plainly(self) -> tuple[Any, ...]:
        return linked, (self.steps,)

    def __copy__(self) -> Self:
        return self

    if not TYPE_CHECKING:  # With `__getattr__`, type checkers would accept any name.

        def __getattr__(self, name: str) -> NoReturn:
            hint = method_hint(name)
            raise AttributeError(f"a sender has no attribute {name!r}" + f"; {hint}" * bool(hint))


def linked(steps: Iterable[Step]) -> Pipeline:
    pipeline: Any = None
    for step in steps:
        pipeline = Pipeline(step, pipeline)
    return pipeline  # type: ignore[no-any-return]


@frozen_step
class Foreign(Step):
    """A sender with a `connect` of its own, at the head of a pipeline."""

    name = "sender"
    sender: AnySender

    def receive(self, completion: Completion, env: Env) -> Outcome:
        if isinstance(self.sender, CompletionReceiver):  # Its completion already has a place.
            return Await(self.sender)
        return Await(self.sender, self.sender.completion_scheduler(env))

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        declared = self.sender.completion_signatures(env)
        place = self.sender.completion_scheduler(env)
        counted = (Any,) not in declared.values
        return Inferred(declared.values, declared.errors, declared.stopped, place, counted)

    def __repr__(self) -> str:
        return repr(self.sender)


def steps_of(sender: AnySender) -> tuple[Step, ...]:
    return sender.steps if type(sender) is Pipeline else (Foreign(sender),)


def as_pipeline(sender: AnySender) -> Pipeline:
    return sender if type(sender) is Pipeline else Pipeline(Foreign(sender))


def flattened(kind: type[Step], senders: tuple[AnySender, ...]) -> tuple[AnySender, ...]:
    """Turn `f(f(a, b), c)` into `f(a, b, c)`, so that nesting in a loop adds no depth."""
    found: list[AnySender] = []
    for sender in senders:
        step: Any = (
            sender._last if isinstance(sender, Pipeline) and not sender._predecessor else None
        )
        found += vars(step)["senders"] if type(step) is kind else [sender]
    return tuple(found)


def checked(sender: AnySender, env: Env) -> tuple[tuple[Step, ...], Form]:
    """Check that each step can take the values before it. Returns the steps and their form."""
    pipeline = sender if type(sender) is Pipeline else Pipeline(Foreign(sender))
    steps, form = flat = pipeline.flatten()
    if not form.is_checked:
        TypeChecker().sender(steps, env)
        form.is_checked = form.is_complete
    return flat


def checked_steps(sender: AnySender, env: Env) -> tuple[Step, ...]:
    return checked(sender, env)[0]


def form_of_steps(steps: Iterable[Step]) -> Form:
    return form_of(*map(_form_of_step, steps))


def form_of_sender(sender: AnySender) -> Form:
    return sender.flatten()[1] if type(sender) is Pipeline else UNKNOWN


def connect(sender: AnySender, receiver: Receiver) -> OperationState:
    """Connect a sender to a receiver, and return an operation state.

    Nothing runs until you call `start()` on the result.

    Args:
        sender: The work to run.
        receiver: The receiver that gets the result.

    Raises:
        TypeError: If a step's function is known not to accept the previous step's values.
    """
    require_sender(sender, "connect(sender, receiver)")
    require_receiver(receiver)
    return sender.connect(receiver)


def completion_signatures(sender: AnySender, env: Env | None = None) -> CompletionSignatures:
    """Return the types of values and errors that a sender may send, and whether it may stop.

    The sender is not run. The result is a `CompletionSignatures`. Types come from annotations, or
    from the compiler on a compiled scheduler, and are `Any` otherwise.

    Args:
        sender: The sender to examine.
        env: The environment in which it would run. By default it is empty.

    >>> from senders import just
    >>> completion_signatures(just(1, "a"))
    set_value(int, str)
    """
    require_sender(sender, "completion_signatures(sender)")
    return sender.completion_signatures(env or {})


def get_completion_scheduler(sender: AnySender, env: Env | None = None) -> Scheduler | None:
    """Return the scheduler on which a sender will send its values.

    The sender is not run. The result is `None` if the scheduler cannot be known beforehand.

    Args:
        sender: The sender to examine.
        env: The environment in which it would run. By default it is empty.
    """
    require_sender(sender, "get_completion_scheduler(sender)")
    return sender.completion_scheduler(env or {})


def require_sender(candidate: object, call: str) -> None:
    if type(candidate) is not Pipeline and not isinstance(candidate, Sender):
        raise not_a_sender(candidate, call)


def not_a_sender(candidate: object, call: str) -> TypeError:
    if isinstance(candidate, Adaptor):
        hint = f"an adaptor needs a sender before it: just(...) | {candidate!r}"
    elif hasattr(candidate, "schedule"):
        hint = "to start on a scheduler, write schedule(scheduler)"
    elif callable(candidate):
        hint = f"to run a function, write just() | then({name_of(candidate)})"
    elif isinstance(candidate, list | tuple) and any(isinstance(it, Sender) for it in candidate):
        hint = "to pass several senders, spread them: *senders"
    else:
        hint = "to send a value, write just(value)"
    return TypeError(f"{call} needs a sender, not {spell(candidate)}; {hint}")


def _not_an_adaptor(candidate: object) -> TypeError:
    name = name_of(candidate)
    if isinstance(candidate, Sender):
        hint = "to run one sender after another, write sequence(first, second)"
    elif hasattr(candidate, "schedule"):
        hint = "to move to a scheduler, write sender | continues_on(scheduler)"
    elif getattr(candidate, "_makes_adaptors", False):
        hint = f"call it: sender | {name_of(candidate)}(...)"
    elif str(getattr(candidate, "__module__", "")).startswith("senders.") and name in CONSUMERS:
        hint = f"it takes the whole pipeline: write {CONSUMERS[name]}"
    else:
        hint = "to apply a function, write sender | then(function)"
    return TypeError(f"the right side of | must be an adaptor, not {spell(candidate)}; {hint}")


def spell(value: object) -> str:
    """A short text for an argument, as a user might have written it."""
    if isinstance(value, StandIn):
        value = value.value
    if isinstance(value, Sender | Adaptor) or hasattr(value, "schedule"):
        return repr(value)
    if callable(value):
        return name_of(value)
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple) and shape and hasattr(value, "dtype"):
        return f"<{value.dtype}[{', '.join(map(str, shape))}]>"
    return reprlib.repr(value)
