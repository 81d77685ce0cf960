"""Reading a module of PTX text: its variables, its kernels, and their parameters."""

import ctypes as c
import re
from typing import NamedTuple

import numpy as np

from tests.mock_card import interpreter
from tests.mock_card.decoding import Decoder, literal

DEFAULT_SHARED_BYTES = 48 << 10
_VARIABLE = re.compile(
    r"\.(?P<space>shared|local|global|const|param)\s+(?:\.align (?P<alignment>\d+)\s+)?"
    r"\.[a-z](?P<bits>\d+)\s+(?:\.ptr\s+(?:\.\w+\s+)?\.align \d+\s+)?"
    r"(?P<name>[\w$]+)(?:\[(?P<count>\d*)\])?(?:\s*=\s*\{?(?P<values>[^;}]*))?"
)


class KernelFault(RuntimeError):
    pass


class Variable(NamedTuple):
    space: str
    name: str
    alignment: int
    size: int | None  # in bytes; None for dynamic shared memory
    item_size: int
    values: str


def _variables(text):
    """Return the variables that `text` declares."""
    found = []
    for match in _VARIABLE.finditer(text):
        item_size = int(match["bits"]) // 8
        size = None if match["count"] == "" else item_size * int(match["count"] or 1)
        alignment = int(match["alignment"] or item_size)
        values = match["values"] or ""
        found.append(Variable(match["space"], match["name"], alignment, size, item_size, values))
    return found


def _lay_out(variables):
    """Return each variable's offset and the bytes of all. Those without a size start at the end."""
    offsets, end = {}, 0
    for variable in sorted(variables, key=lambda one: one.size is None):
        offsets[variable.name] = end + -end % variable.alignment
        end = offsets[variable.name] + (variable.size or 0)
    return offsets, end


class Module:
    def __init__(self, text, memory):
        self.text = re.sub(r"//.*|^\s*\.(loc|file)\s.*", "", text, flags=re.MULTILINE)
        self.memory = memory
        outside_functions = re.findall(r"^\.(?!.*\.(?:entry|func)).*;", self.text, re.MULTILINE)
        self.variables = _variables("\n".join(outside_functions))
        self._addresses = {}
        self._kernels = {}

    def kernel(self, name):
        if name not in self._kernels:
            self._kernels[name] = Kernel(self, name)
        return self._kernels[name]

    def address_of(self, variable):
        """Put a global or constant variable on the card when a kernel first names it."""
        if variable.name not in self._addresses:
            words = (literal(word.strip()) for word in variable.values.split(",") if word.strip())
            content = b"".join(word.to_bytes(8, "little")[: variable.item_size] for word in words)
            address = self._addresses[variable.name] = self.memory.reserve(variable.size)
            c.memmove(address, content, len(content))
        return self._addresses[variable.name]


class Kernel:
    def __init__(self, module, name):
        self.name, self._memory = name, module.memory
        entry = rf"\.entry {re.escape(name)}\s*\(([^)]*)\)([^{{]*)\{{(.*?\n)\}}\s*(?=\n\.|\Z)"
        signature, directives, body = re.search(entry, module.text, re.DOTALL).groups()
        bounds = re.search(r"\.maxntid (\d+)", directives)
        self.most_threads = int(bounds[1]) if bounds else 1024

        parameters = _variables(signature)
        symbols, self._parameter_bytes = _lay_out(parameters)
        self._parameters = [(symbols[one.name], one.size) for one in parameters]
        names = set(re.findall(r"[\w$]+", body))
        declarations = "\n".join(re.findall(r"^\s*\..*;", body, re.MULTILINE))
        used = [one for one in module.variables + _variables(declarations) if one.name in names]
        shared, self.static_shared_bytes = _lay_out(one for one in used if one.space == "shared")
        local, local_bytes = _lay_out(one for one in used if one.space == "local")
        self._local_bytes = local_bytes + -local_bytes % 16
        self.most_dynamic_shared_bytes = DEFAULT_SHARED_BYTES - self.static_shared_bytes
        symbols |= shared | local
        for variable in used:
            if variable.space in ("global", "const"):
                symbols[variable.name] = module.address_of(variable)

        decoder = Decoder(symbols)
        self._code = decoder.decode(body)
        self._statements, self._n_registers = decoder.statements, len(decoder.registers)
        constants = np.repeat(np.array([*decoder.constants], np.uint64), interpreter.WARP_SIZE)
        self._constants = self._memory.reserve(constants.nbytes)
        c.memmove(self._constants, constants.tobytes(), constants.nbytes)

    def pack(self, addresses):
        """Copy the arguments from their addresses, as a driver does when it takes a launch."""
        packed = np.zeros(self._parameter_bytes, np.uint8)
        start = packed.ctypes.data
        for index, (offset, size) in enumerate(self._parameters):
            c.memmove(start + offset, addresses[index], size)
        return packed

    def run(self, grid, block, dynamic_shared_bytes, arguments, order):
        launch = interpreter.Launch(
            code=self._code,
            constants=self._constants,
            n_registers=self._n_registers,
            local_bytes=self._local_bytes,
            shared_bytes=self.static_shared_bytes + dynamic_shared_bytes,
            grid=grid,
            block=block,
            order=order,
            global_memory=(self._memory.start, self._memory.end - self._memory.start),
            parameters=(arguments.ctypes.data, arguments.nbytes),
        )
        interpreter.library().run_launch(c.byref(launch))
        if launch.fault:
            statement = self._statements[launch.fault_place]
            raise KernelFault(f"{self.name}: {launch.fault.decode()}: {statement}")
