"""A C program stands in for llvmlite, and lists an object that the assembler made."""

import re
import subprocess

from symbols.binaries import tool

from flopscope.symbols import jit_objects

COMPILED = "int first(int a) { return a + 1; } int second(int a, int b) { return a * b; } int data;"
LOADED_AT = 0x7000
LISTER = """
#include <fcntl.h>
#include <unistd.h>
static struct entry { struct entry *next, *previous; char *object; long size; } entry;
struct { int version, action; struct entry *relevant, *first; } __jit_debug_descriptor;
int main(void) {
    static char object[1 << 16];
    entry = (struct entry){0, 0, object, read(open("loaded.o", O_RDONLY), object, sizeof object)};
    __jit_debug_descriptor.first = &entry;
    char byte;
    return write(1, "\\n", 1) + read(0, &byte, 1) != 1;
}
"""


def test_functions_are_where_their_section_was_loaded(tmp_path):
    tool("gcc", "-c", "-xc", "-", "-o", "compiled.o", input=COMPILED, cwd=tmp_path)
    moving = f"--change-section-vma=.text={LOADED_AT}"
    tool("objcopy", moving, "compiled.o", "loaded.o", cwd=tmp_path)
    tool("gcc", "-fPIE", "-pie", "-xc", "-", "-o", "libllvmlite.so", input=LISTER, cwd=tmp_path)
    listed = re.findall(r"(\w+) (\w+) T (\w+)", tool("nm", "-S", tmp_path / "compiled.o"))
    expected = [(LOADED_AT + int(at, 16), int(size, 16), name) for at, size, name in listed]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen("./libllvmlite.so", cwd=tmp_path, **pipes) as lister:
        lister.stdout.readline()
        found = jit_objects.functions_of(lister.pid)
    assert sorted(found) == expected and len(found) == 2
