"""From the statements of a PTX kernel to the interpreter's instructions.

A statement becomes one instruction or a few. One that the interpreter lacks becomes an instruction
that fails and quotes it. Calls are lacking, and so is whatever has no single right answer, such as
`ex2.approx` or an atomic sum of floats.
"""

import re

from tests.mock_card.interpreter import WARP_SIZE, Flow, Instruction, Rounding, Space, find_handler

# The scheduler fills these, which are the first registers.
_SPECIAL = [
    *(f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"),
    "%laneid",
]
_SPACES = {space.name.lower(): space for space in Space} | {"const": Space.GLOBAL}
_ROUNDINGS = {rounding.name.lower(): rounding for rounding in Rounding}
# Caching and memory order mean nothing while one warp runs at a time.
_HINT = re.compile(
    r"nc|c[agsv]|lu|w[bt]|L[12]::\w+|volatile|weak|relaxed|acquire|release|acq_rel|cta|gpu|sys"
    r"|sync|aligned"
)
_NO_EFFECT = {"membar", "fence", "prefetch", "nanosleep"}
_MOVES_BITS = {"mov", "selp", "ld", "ldu", "st"}  # so a float is treated as an integer
_UNSIGNED_COMPARISONS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_STATEMENT = re.compile(r"(?:@(?P<negated>!?)(?P<guard>\S+) )?(?P<opcode>\S+) ?(?P<operands>.*)")
_LABEL_OR_BRACE = re.compile(r"\s*(?:[{}]|([\w$]+)\s*:(?!:))")


class _Lacking(Exception):
    pass


def literal(text):
    """Return the 64 bits of a number such as `-1`, `0xFFU` or `0f3F800000`."""
    if text[:2].lower() in ("0f", "0d"):
        return int(text[2:], 16)
    return int(text.rstrip("U"), 0) % 2**64


def _items(text):
    """Split at the commas that are outside braces."""
    return [item.strip() for item in re.findall(r"(?:\{[^}]*\}|[^,])+", text)]


def _elements(operand):
    return _items(operand.strip("{}"))


class Decoder:
    """Decodes one kernel. `symbols` holds the address of each of its variables."""

    def __init__(self, symbols):
        self.symbols = symbols | {"WARP_SZ": WARP_SIZE}
        self.registers = {name: index for index, name in enumerate(_SPECIAL)}
        self.constants = {}  # the index of each value
        self.statements = []  # the source of each instruction
        self._code, self._labels, self._branches, self._branch_tables = [], {}, [], {}
        self._declared = ["_", "temporary", "other", "carry"]  # patterns of registers' names
        self._fields = {}  # what the instructions of the current statement have in common

    def decode(self, body):
        for statement in [*body.split(";"), "ret"]:
            label = None
            while prefix := _LABEL_OR_BRACE.match(statement):
                if prefix[1]:
                    label = prefix[1]
                    self._labels[label] = len(self._code)
                statement = statement[prefix.end() :]
            statement = " ".join(statement.split())
            if statement.startswith("."):
                self._read_directive(statement, label)
            elif statement:
                self._add(statement)
        for instruction, label in self._branches:
            instruction.offset = self._labels[label]
        return (Instruction * len(self._code))(*self._code)

    def _read_directive(self, statement, label):
        if registers := re.fullmatch(r"\.reg ?\.\w+ (.*)", statement):
            for name in _items(registers[1]):
                self._declared.append(re.sub(r"<\d+>", r"\\d+", re.escape(name)))
        elif statement.startswith(".branchtargets"):
            self._branch_tables[label] = _items(statement.removeprefix(".branchtargets"))

    def _add(self, statement):
        first = len(self._code)
        parsed = _STATEMENT.fullmatch(statement)
        self._fields = {}
        if parsed["guard"]:
            self._guard_by(parsed["guard"], is_negated=bool(parsed["negated"]))
        guard = dict(self._fields)
        try:
            name, words = self._read_opcode(parsed["opcode"])
            operands = [self._without_negation(one) for one in _items(parsed["operands"])]
            if name not in _NO_EFFECT:
                getattr(self, f"_decode_{name}", self._decode_plain)(name, words, operands)
        except _Lacking:
            self._code[first:] = [Instruction(flow=Flow.UNKNOWN, **guard)]
        self.statements += [statement] * (len(self._code) - first)

    def _guard_by(self, predicate, is_negated=False):
        guard = self._operand(predicate)
        self._fields |= {"is_guarded": True, "guard": guard, "guard_is_negated": is_negated}

    def _read_opcode(self, opcode):
        """Take the modifiers that are fields of an instruction, and return the other words."""
        name, *modifiers = opcode.replace("::cta", "").replace("::entry", "").split(".")
        words = []
        for word in modifiers:
            if word in _SPACES:
                self._fields["space"] = _SPACES[word]
            elif word in _ROUNDINGS:
                self._fields["rounding"] = _ROUNDINGS[word]
            elif word == "ftz":
                self._fields["flushes_denormals"] = True
            elif re.fullmatch(r"[bf]\d+" if name in _MOVES_BITS else r"b\d+", word):
                words.append(f"u{word[1:]}")
            elif not _HINT.fullmatch(word):
                words.append(word)
        return name, words

    def _without_negation(self, operand):
        if not operand.startswith("!"):
            return operand
        self._emit("not.pred", "other", operand[1:])
        return "other"

    def _operand(self, text):
        if text in self.registers:
            return self.registers[text]
        if text in self.symbols or re.match(r"-?\d", text):
            value = self.symbols[text] if text in self.symbols else literal(text)
            return ~self.constants.setdefault(value, len(self.constants))
        if not re.fullmatch("|".join(self._declared), text):  # such as %clock
            raise _Lacking
        return self.registers.setdefault(text, len(self.registers))

    def _emit(self, name, *operands, **fields):
        """Add an instruction. One that only directs the flow has no name."""
        handler = name and find_handler(name)
        if name and not handler:
            raise _Lacking
        indices = tuple(map(self._operand, operands))
        fields = self._fields | fields | {"operands": indices, "n_operands": len(indices)}
        self._code.append(Instruction(handler=handler, **fields))

    # Each of these takes the opcode's first word, its other words, and the operands.

    def _decode_plain(self, name, words, operands):
        saturates = "sat" in words and words[-1] == "f32"
        if saturates:
            words.remove("sat")
        self._emit(".".join([name, *words]), *operands)
        if saturates:
            self._emit("saturate.f32", operands[0], operands[0])

    def _decode_ret(self, _name, _words, _operands):
        self._emit(None, flow=Flow.EXIT)

    def _decode_bra(self, _name, _words, operands):
        self._emit(None, flow=Flow.BRANCH)
        self._branches.append((self._code[-1], operands[0]))

    def _decode_brx(self, name, words, operands):
        if "guard" in self._fields:
            raise _Lacking
        for index, label in enumerate(self._branch_tables[operands[1]]):
            self._fields = {}
            self._emit("setp.eq.u32", "temporary", operands[0], str(index))
            self._guard_by("temporary")
            self._decode_bra(name, words, [label])

    def _decode_bar(self, _name, words, operands):
        if words == ["warp"]:
            self._emit(None, *operands, flow=Flow.WARP_BARRIER)
        elif not words and len(operands) == 1:
            self._emit(None, flow=Flow.BLOCK_BARRIER)
        elif words[:1] == ["red"] and len(operands) == 3:
            result, _, predicate = operands
            if words[1] == "and":  # it holds for all threads if it fails for none
                predicate = self._without_negation(f"!{predicate}")
            self._emit(None, result, predicate, flow=Flow.BLOCK_BARRIER)
            if words[1] != "popc":
                self._emit(
                    "setp.eq.u32" if words[1] == "and" else "setp.ne.u32", result, result, "0"
                )
        else:
            raise _Lacking

    def _decode_vote(self, name, words, operands):
        self._emit(".".join([name, *words]), *operands, flow=Flow.WARP_BARRIER)

    def _decode_shfl(self, name, words, operands):
        result, _, is_in_range = operands[0].partition("|")
        self._decode_vote(name, words, [result, is_in_range or "_", *operands[1:]])

    def _decode_mov(self, _name, words, operands):
        (kind,), (target, source) = words, operands
        kind = kind.replace("s", "u")
        if source.startswith("{"):
            parts = _elements(source)
            self._emit(f"pack.u{int(kind[1:]) // len(parts)}", target, *parts)
        elif target.startswith("{"):
            parts = _elements(target)
            for index, part in enumerate(parts):
                self._emit(f"shr.{kind}", part, source, str(index * int(kind[1:]) // len(parts)))
        elif mask := re.fullmatch(r"%lanemask_(lt|le|gt|ge)", source):
            self._emit("shl.u32", target, "-1" if mask[1] in ("lt", "ge") else "-2", "%laneid")
            if mask[1] in ("lt", "le"):
                self._emit("not.u32", target, target)
        else:
            self._emit(f"mov.{kind}", target, source)

    def _decode_selp(self, _name, words, operands):
        self._emit(f"selp.u{words[0][1:]}", *operands)

    def _decode_setp(self, _name, words, operands):
        comparison, *logic, kind = words
        name = f"setp.{_UNSIGNED_COMPARISONS.get(comparison, comparison)}.{kind}"
        if logic:
            self._emit(name, "temporary", *operands[1:3])
            self._emit(f"{logic[0]}.pred", operands[0], "temporary", operands[3])
        else:
            self._emit(name, *operands)

    def _decode_cvt(self, name, words, operands):
        target, source = operands
        if words[0] in ("rni", "rzi", "rmi", "rpi"):
            self._emit(f"{words.pop(0)}.{words[-1]}", "temporary", source)
            source = "temporary"
        self._decode_plain(name, words, [target, source])

    def _decode_cvta(self, name, words, operands):
        if self._fields["space"] == Space.GLOBAL:  # such an address is already generic
            self._emit("mov.u64", *operands)
        else:
            self._decode_plain(name, words, operands)

    def _decode_add(self, name, words, operands):
        """Also `sub`, and their forms that take or leave a carry."""
        takes_carry, leaves_carry = name.endswith("c"), "cc" in words
        if not (takes_carry or leaves_carry):
            return self._decode_plain(name, words, operands)
        (target, first, second), kind = operands, f"u{words[-1][1:]}"
        operation, flag = ("add", "carry") if name.startswith("add") else ("sub", "borrow")
        self._emit(f"mov.{kind}", "temporary", "carry" if takes_carry else "0")
        if leaves_carry:
            self._emit(f"{flag}.{kind}", "carry", first, second, "temporary")
        self._emit(f"{operation}.{kind}", target, first, second)
        self._emit(f"{operation}.{kind}", target, target, "temporary")

    def _access(self, name, words, address, operands):
        base, _, offset = address.strip("[]").replace(" ", "").partition("+")
        self._emit(".".join([name, *words]), base, *operands, offset=int(offset or "0", 0))

    def _decode_ld(self, _name, words, operands):
        self._access("ld", words, operands[1], _elements(operands[0]))

    def _decode_st(self, _name, words, operands):
        self._access("st", words, operands[0], _elements(operands[1]))

    def _decode_atom(self, _name, words, operands):
        self._access("atom", words, operands[1], [operands[0], *operands[2:]])

    def _decode_red(self, _name, words, operands):
        self._access("atom", words, operands[0], ["_", operands[1]])

    _decode_exit = _decode_ret
    _decode_barrier = _decode_bar
    _decode_match = _decode_redux = _decode_vote
    _decode_sub = _decode_addc = _decode_subc = _decode_add
    _decode_ldu = _decode_ld
