"""Follow a pickle's opcodes, and build descriptions in place of objects.

Memory is bounded by keeping only the start of what is long: of an array, of a list or a dict, and of the many
objects of one class, such as a forest's trees.
"""

import io
import pickletools
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from modelpact.formats.base import MalformedFileError
from modelpact.formats.compression import BLOCK
from modelpact.formats.pickles.arrays import JOBLIB_WRAPPER, as_array, is_dtype
from modelpact.formats.pickles.objects import UNKNOWN, Entries, Global, Instance, Items
from modelpact.formats.pickles.streams import open_stream

# Reading stops at any of these.
MAX_OPCODES = 20_000_000
MAX_BYTES = 8 * 2**30
MAX_MEMORY = 24 * 2**20
MAX_NESTED_PICKLES = 8

# What is kept of a list or a dict, of the objects of one class, and of an array or a text. Less of those is
# kept once an eighth of the memory is used.
KEPT_ITEMS = 1024
KEPT_INSTANCES = 64
KEPT_BYTES, KEPT_BYTES_WHEN_FULL = 64 * 1024, 1024

# About what a value and its entry in the memo take.
_VALUE_BYTES = 100
_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_LENGTH_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


@dataclass(frozen=True)
class Pickle:
    """What a pickle holds."""

    root: Any
    # Every class and function that it names, in order.
    globals: tuple[Global, ...]
    # The release of scikit-learn that the first of its estimators to have one is stamped with.
    sklearn_version: str | None
    # The limit at which reading stopped, if it did. There is then no root.
    exceeded: str | None = None


def read_pickle(path: Path, max_opcodes: int = MAX_OPCODES, max_bytes: int = MAX_BYTES) -> Pickle:
    """Read a pickle or a joblib file. Raises MalformedFileError."""
    with open_stream(path) as stream:
        reader = _Reader(stream, max_opcodes, max_bytes)
        try:
            root, exceeded = _Machine(reader, depth=0).run(), None
        except _LimitError as error:
            root, exceeded = None, str(error)
        except (IndexError, ValueError, TypeError) as error:
            raise MalformedFileError(f"is a damaged pickle, or is cut short ({str(error)[:200]})") from None
    return Pickle(root, tuple(reader.globals), reader.sklearn_version, exceeded)


class _LimitError(Exception):
    """The pickle is larger than is read. The message names the limit."""


class _Reader:
    """The stream, with what the pickles in it have named and what they have used of the limits."""

    def __init__(self, stream: IO[bytes], max_opcodes: int, max_bytes: int) -> None:
        self.stream, self.max_opcodes, self.max_bytes = stream, max_opcodes, max_bytes
        self.opcodes = self.bytes = self.memory = self.lasting_memory = 0
        # How many objects of each have been given a state.
        self.globals: Counter[Global] = Counter()
        self.sklearn_version: str | None = None

    def next_opcode(self) -> tuple[str, Any]:
        """Return the next opcode's name and argument."""
        self.opcodes += 1
        self.memory += _VALUE_BYTES
        if self.opcodes > self.max_opcodes:
            raise _LimitError(f"{self.max_opcodes:,} opcodes")
        if self.memory + self.lasting_memory > MAX_MEMORY:
            raise _LimitError(f"{MAX_MEMORY // 2**20} MiB of objects")
        code = self.stream.read(1)
        if not (opcode := _OPCODES.get(code)):
            raise ValueError(f"{code!r} is no opcode" if code else "it stops before its end")
        if not (argument := opcode.arg):
            return opcode.name, None
        if argument.n >= 0:
            return opcode.name, argument.reader(self.stream)
        if argument.n == pickletools.UP_TO_NEWLINE:
            if opcode.name in ("GLOBAL", "INST"):
                return opcode.name, (self._line().decode().strip(), self._line().decode().strip())
            return opcode.name, argument.reader(io.BytesIO(self._line()))
        data = self.take(self.number(_LENGTH_BYTES[argument.n]))
        if opcode.name.startswith("LONG"):
            return opcode.name, int.from_bytes(data, "little", signed=True) if len(data) <= 32 else None
        return opcode.name, data if "BYTE" in opcode.name else data.decode(errors="replace")

    def number(self, size: int) -> int:
        return int.from_bytes(self.stream.read(size), "little")

    def take(self, size: int) -> bytes:
        """Step over so many bytes, and return the first of them."""
        limit = KEPT_BYTES if self.memory < MAX_MEMORY // 8 else KEPT_BYTES_WHEN_FULL
        kept = chunk = self.stream.read(min(size, limit))
        self.memory += len(kept)
        left = size
        while left := left - self._count(chunk):
            if not (chunk := self.stream.read(min(left, BLOCK))):
                raise ValueError(f"it stops {left:,} bytes before the end of a value")
        return kept

    def _line(self) -> bytes:
        """Read an argument of the text protocol. One that is too long is stepped over, and reads as empty."""
        line = rest = self.stream.readline(KEPT_BYTES)
        self.memory += len(line)
        while self._count(rest) and not rest.endswith(b"\n"):
            line, rest = b"\n", self.stream.readline(BLOCK)
        return line

    def _count(self, data: bytes) -> int:
        self.bytes += len(data)
        if self.bytes > self.max_bytes:
            raise _LimitError(f"{self.max_bytes // 2**30} GiB")
        return len(data)


class _Checkpoint(NamedTuple):
    """How much the stack, the memo and the memory held at some point."""

    stack: int
    memo: int
    memory: int


class _Machine:
    """The stack and the memo of one pickle."""

    def __init__(self, reader: _Reader, depth: int) -> None:
        if depth > MAX_NESTED_PICKLES:
            raise _LimitError(f"{MAX_NESTED_PICKLES} pickles inside each other")
        self.reader, self.depth = reader, depth
        self.stack: list[Any] = []
        self.marks: list[_Checkpoint] = []
        # For each place on the stack, when the last object there was made.
        self.created: dict[int, _Checkpoint] = {}
        self.memo: dict[int, Any] = {}
        # The entries of the memo that outlast what they were a part of.
        self.lasting: dict[int, Any] = {}
        self.memoized = 0

    def run(self) -> Any:
        """Follow the opcodes to the pickle's end, and return what it describes."""
        stack = self.stack
        while True:
            name, argument = self.reader.next_opcode()
            match name:
                case "MEMOIZE" | "BINPUT" | "LONG_BINPUT" | "PUT":
                    self.memo[self.memoized if argument is None else argument] = stack[-1]
                    self.memoized += 1
                case "BINGET" | "LONG_BINGET" | "GET":
                    stack.append(self.memo.get(argument, self.lasting.get(argument)))
                case "TUPLE1" | "TUPLE2" | "TUPLE3":
                    stack.append(tuple(self._pop(int(name[-1]))))
                case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                    self._call(*self._pop(3 if name == "NEWOBJ_EX" else 2)[:2])
                case "MARK":
                    self.marks.append(self._checkpoint())
                case "TUPLE" | "FROZENSET":
                    stack.append(tuple(self._pop_marked()))
                case "EMPTY_DICT" | "EMPTY_LIST" | "EMPTY_SET":
                    stack.append(Entries() if name == "EMPTY_DICT" else Items())
                case "DICT" | "LIST":
                    stack.insert(self.marks[-1].stack, Entries() if name == "DICT" else Items())
                    mark = self.marks.pop()
                    self._add(self._pop(len(stack) - mark.stack - 1), mark)
                case "APPEND" | "SETITEM":
                    self._add(self._pop(1 if name == "APPEND" else 2), self._checkpoint())
                case "APPENDS" | "SETITEMS" | "ADDITEMS":
                    mark = self.marks[-1]
                    self._add(self._pop_marked(), mark)
                case "BUILD":
                    self._build(stack.pop())
                case "GLOBAL" | "STACK_GLOBAL":
                    stack.append(self._global(*(argument or self._pop(2))))
                case "INST" | "OBJ":
                    origin, *arguments = [self._global(*argument)] * bool(argument) + self._pop_marked()
                    self._call(origin, tuple(arguments))
                case "POP":
                    (self.marks if self.marks and self.marks[-1].stack == len(stack) else stack).pop()
                case "POP_MARK":
                    self._pop_marked()
                case "DUP":
                    stack.append(stack[-1])
                case "PROTO" | "FRAME" | "READONLY_BUFFER" | "BINPERSID":
                    pass
                case "STOP":
                    return stack.pop()
                case _:
                    stack.append(_CONSTANTS.get(name, argument))

    def _checkpoint(self) -> _Checkpoint:
        return _Checkpoint(len(self.stack), len(self.memo), self.reader.memory)

    def _pop(self, count: int) -> list[Any]:
        if not 0 <= count <= len(self.stack):
            raise ValueError("an opcode lacks its operands")
        start = len(self.stack) - count
        values, self.stack[start:] = self.stack[start:], []
        return values

    def _pop_marked(self) -> list[Any]:
        return self._pop(len(self.stack) - self.marks.pop().stack)

    def _global(self, module: Any, name: Any) -> Global:
        if not (isinstance(module, str) and isinstance(name, str)):
            return UNKNOWN
        named = Global(module[:200], name[:200])
        if named not in self.reader.globals:
            self.reader.globals[named] = 0
            self.reader.lasting_memory += _VALUE_BYTES + len(str(named))
        return named

    def _call(self, origin: Any, arguments: Any) -> None:
        match origin, arguments:
            # Protocols 0 and 1 make objects through copyreg. cloudpickle and dill carry a class by value.
            case Global(name="_reconstructor"), (Global() as made, *_):
                origin = made
            case Instance(arguments=(_, str(name), *_)), _:
                origin = Global(origin.origin.module, name[:200])
        self.created[len(self.stack)] = self._checkpoint()
        known = origin if isinstance(origin, Global) else UNKNOWN
        self.stack.append(Instance(known, arguments if type(arguments) is tuple else ()))

    def _add(self, values: list[Any], since: _Checkpoint) -> None:
        """Add items to the list, the set or the dict on the stack, unless it is full."""
        target = self.stack[-1]
        if isinstance(target, Instance) and target.origin.name in ("OrderedDict", "defaultdict", "Bunch"):
            target.state = target.state if isinstance(target.state, Entries) else Entries()
            target = target.state
        if not isinstance(target, Items | Entries):
            return
        if target.total >= KEPT_ITEMS:
            self._forget(since)
        elif isinstance(target, Items):
            target.extend(values)
        else:
            pairs = zip(values[::2], values[1::2], strict=True)
            target.update(pair for pair in pairs if isinstance(pair[0], str | int))
        target.total += len(values) // (2 if isinstance(target, Entries) else 1)

    def _build(self, state: Any) -> None:
        instance, reader = self.stack[-1], self.reader
        if not isinstance(instance, Instance):
            return
        instance.state = state
        if isinstance(version := instance.get("_sklearn_version"), str):
            reader.sklearn_version = reader.sklearn_version or version[:40]
        if instance.origin.name == JOBLIB_WRAPPER:
            instance.payload = self._read_payload(instance)
        elif instance.origin.package != "numpy" and instance.origin in reader.globals:
            reader.globals[instance.origin] += 1
            since = self.created.pop(len(self.stack) - 1, None)
            if since and reader.globals[instance.origin] > KEPT_INSTANCES:
                instance.state = None
                self._forget(since, keeps_text=True)

    def _read_payload(self, wrapper: Instance) -> Any:
        """Read the data that joblib writes after an array's wrapper, outside any opcode."""
        if not (array := as_array(wrapper)):
            raise ValueError("an array has no shape or dtype")
        if array.element.kind == "O":
            return _Machine(self.reader, self.depth + 1).run()
        if wrapper.get("numpy_array_alignment_bytes"):
            self.reader.take(self.reader.number(1))
        return self.reader.take(array.size * array.element.size)

    def _forget(self, since: _Checkpoint, *, keeps_text: bool = False) -> None:
        """Drop what was memoized since a checkpoint, but for what later objects need to be read."""
        while len(self.memo) > since.memo:
            index, value = self.memo.popitem()
            is_name = keeps_text and isinstance(value, str) and len(value) < _VALUE_BYTES
            if is_name or isinstance(value, Global) or is_dtype(value):
                self.lasting[index] = value
                self.reader.lasting_memory += _VALUE_BYTES * (4 if is_dtype(value) else 1)
        self.reader.memory = min(self.reader.memory, since.memory)
