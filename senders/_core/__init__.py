"""The protocol: senders, completions, environments, stop tokens and the operation loop."""

from ._adaptor import adaptor, body_of, pipeable
from ._annotations import first_annotation, is_named_tuple, name_of, require_accepts, result_of
from ._boundary import connect_ours, guarded, place_before_users_adaptor
from ._claims import Claims
from ._clock import clock
from ._closing import Closing, closed_error
from ._completion import (
    ERROR,
    EVERY_CHANNEL,
    STOPPED,
    VALUE,
    Completion,
    CompletionReceiver,
    Values,
    deliver,
    failure,
    first_of,
    values_of,
)
from ._context import SavedContext
from ._env import (
    Env,
    Query,
    get_env,
    get_event_loop,
    get_scheduler,
    get_starting_joins,
    get_starting_streams,
    get_stop_token,
    get_stream,
    never_stopped,
    scheduled_on,
)
from ._errors import CompileError, CudaError, Stopped, report_undeliverable
from ._events import Event, Recorder, record_event, recorders
from ._forking import after_fork
from ._forms import UNKNOWN, Form, HasOwnForm, form_of, function_form
from ._frozen import frozen_step
from ._hints import missing_from_module, too_few_values_hint
from ._immediate import Enter, ImmediateScheduler
from ._inference import (
    ANY_VALUES,
    NO_VALUES,
    UNDECIDED,
    Inferred,
    KernelTypeChecker,
    TypeChecker,
    anything,
    sending,
)
from ._interrupts import Interrupts, interruptible
from ._managers import context_manager
from ._operation import Await, Detour, Operation, Outcome
from ._protocol import OperationState, Receiver, Scheduler, require_callable, require_scheduler
from ._queued import Job, QueueScheduler, Ticket
from ._route import Route
from ._run import Run
from ._sender import (
    Adaptor,
    AnySender,
    Foreign,
    Pipeline,
    Sender,
    Step,
    as_pipeline,
    checked,
    checked_steps,
    completion_signatures,
    connect,
    flattened,
    form_of_sender,
    form_of_steps,
    get_completion_scheduler,
    require_sender,
    spell,
    steps_of,
)
from ._shipping import dump_with_source, load_with_source, texts_of
from ._signatures import CompletionSignatures
from ._startable import Startable
from ._stop import StopSource, StopToken
from ._tracebacks import SourceLine, add_note, blame, entry_at
from ._trampoline import bounce, run_blocking
from ._waiters import Audience, Blocked, Waiter, blocked_on, get_audience, get_waiter, serving

__all__ = [
    "ANY_VALUES",
    "ERROR",
    "EVERY_CHANNEL",
    "NO_VALUES",
    "STOPPED",
    "UNDECIDED",
    "UNKNOWN",
    "VALUE",
    "Adaptor",
    "AnySender",
    "Audience",
    "Await",
    "Blocked",
    "Claims",
    "Closing",
    "CompileError",
    "Completion",
    "CompletionReceiver",
    "CompletionSignatures",
    "CudaError",
    "Detour",
    "Enter",
    "Env",
    "Event",
    "Foreign",
    "Form",
    "HasOwnForm",
    "ImmediateScheduler",
    "Inferred",
    "Interrupts",
    "Job",
    "KernelTypeChecker",
    "Operation",
    "OperationState",
    "Outcome",
    "Pipeline",
    "Query",
    "QueueScheduler",
    "Receiver",
    "Recorder",
    "Route",
    "Run",
    "SavedContext",
    "Scheduler",
    "Sender",
    "SourceLine",
    "Startable",
    "Step",
    "StopSource",
    "StopToken",
    "Stopped",
    "Ticket",
    "TypeChecker",
    "Values",
    "Waiter",
    "adaptor",
    "add_note",
    "after_fork",
    "anything",
    "as_pipeline",
    "blame",
    "blocked_on",
    "body_of",
    "bounce",
    "checked",
    "checked_steps",
    "clock",
    "closed_error",
    "completion_signatures",
    "connect",
    "connect_ours",
    "context_manager",
    "deliver",
    "dump_with_source",
    "entry_at",
    "failure",
    "first_annotation",
    "first_of",
    "flattened",
    "form_of",
    "form_of_sender",
    "form_of_steps",
    "frozen_step",
    "function_form",
    "get_audience",
    "get_completion_scheduler",
    "get_env",
    "get_event_loop",
    "get_scheduler",
    "get_starting_joins",
    "get_starting_streams",
    "get_stop_token",
    "get_stream",
    "get_waiter",
    "guarded",
    "interruptible",
    "is_named_tuple",
    "load_with_source",
    "missing_from_module",
    "name_of",
    "never_stopped",
    "pipeable",
    "place_before_users_adaptor",
    "record_event",
    "recorders",
    "report_undeliverable",
    "require_accepts",
    "require_callable",
    "require_scheduler",
    "require_sender",
    "result_of",
    "run_blocking",
    "scheduled_on",
    "sending",
    "serving",
    "spell",
    "steps_of",
    "texts_of",
    "too_few_values_hint",
    "values_of",
]
