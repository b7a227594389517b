/* Entering and leaving as Python built-in functions, since ctypes costs several times what the
 * markers do. The little that this needs of CPython's stable ABI is declared here and handed over
 * at run time, so one library serves every Python version, and programs that have no Python. */
#include <stdlib.h>
#include <sys/types.h>

#include "host.h"
#include "passes.h"

typedef struct python_object object;

/* In the order of library.py's _PYTHON_API. */
static struct python_api {
    object *(*PyBytes_FromStringAndSize)(const void *, ssize_t);
    int (*PyBytes_AsStringAndSize)(object *, char **, ssize_t *);
    object *(*PyLong_FromLong)(long);
    long (*PyLong_AsLong)(object *);
    int (*PyErr_BadArgument)(void);
} python;

enum { METH_FASTCALL = 0x80 };

struct method_def {
    const char *name;
    object *(*call)(object *self, object *const *arguments, ssize_t count);
    int flags;
    const char *doc;
};

static object *bad_arguments(void) {
    python.PyErr_BadArgument();
    return NULL;
}

/* enter(name: bytes, scope: int, parent: int) -> int */
static object *enter(object *self, object *const *arguments, ssize_t count) {
    (void)self;
    char *text;
    ssize_t length;
    if (count != 3 || python.PyBytes_AsStringAndSize(arguments[0], &text, &length))
        return bad_arguments();
    long scope = python.PyLong_AsLong(arguments[1]), parent = python.PyLong_AsLong(arguments[2]);
    if (scope < 0 || parent < 0)
        return bad_arguments();
    return python.PyLong_FromLong(host_enter((struct name){text, length}, scope, parent));
}

/* leave(handle: int) -> bytes */
static object *leave(object *self, object *const *arguments, ssize_t count) {
    (void)self;
    long handle = count == 1 ? python.PyLong_AsLong(arguments[0]) : -1;
    if (handle < 0)
        return bad_arguments();
    const void *reading = NULL;
    size_t size = host_leave(handle, &reading);
    return python.PyBytes_FromStringAndSize(reading, size);
}

/* records() -> bytes: this process's, with open regions counted up to now. */
static object *records(object *self, object *const *arguments, ssize_t count) {
    (void)self, (void)arguments, (void)count;
    size_t size;
    lock();
    update_open_regions();
    char *copy = records_copy(&size);
    unlock();
    object *bytes = python.PyBytes_FromStringAndSize(copy, copy ? size : 0);
    free(copy);
    return bytes;
}

EXPORT const struct method_def flopscope_python_enter = {"enter", enter, METH_FASTCALL, NULL};
EXPORT const struct method_def flopscope_python_leave = {"leave", leave, METH_FASTCALL, NULL};
EXPORT const struct method_def flopscope_python_records = {"records", records, METH_FASTCALL, NULL};

EXPORT void flopscope_python_use(const struct python_api *api) {
    python = *api;
}
