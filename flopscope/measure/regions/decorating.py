"""Wraps each kind of function so that a region is open while its body runs, and stays that kind."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Block = AbstractContextManager[object]


def decorated(function: Function, region: Block, later_steps: Block) -> Function:
    """A generator is in `region` for its first step and in `later_steps` for the others.

    It is in neither while it is suspended, so what its consumer does is not counted.
    """
    if isinstance(function, staticmethod | classmethod):
        return cast(Function, type(function)(decorated(function.__func__, region, later_steps)))
    if isinstance(function, type) or not callable(function):
        raise TypeError(f"a region decorates a function or a method, not {function!r}")

    def plain(*args: Any, **kwargs: Any) -> Any:
        with region:
            return function(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with region:
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        block, resume, value = region, inner.send, None
        while True:
            try:
                with block:
                    item = resume(value)
            except StopIteration as stop:
                return stop.value
            block = later_steps
            try:
                resume, value = inner.send, (yield item)
            except BaseException as error:
                resume, value = inner.throw, error

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        block, step = region, _first_step(inner)
        while True:
            try:
                with block:
                    item = await step
            except StopAsyncIteration:
                return
            block = later_steps
            try:
                step = inner.asend((yield item))
            except BaseException as error:
                step = inner.athrow(error)

    wrapper: Callable[..., Any] = plain
    if inspect.iscoroutinefunction(function):
        wrapper = coroutine
    elif inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.isasyncgenfunction(function):
        wrapper = async_generator
    return cast(Function, functools.wraps(function)(wrapper))


def _first_step(inner: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hides `inner` from the event loop, which would close it while its wrapper does."""
    hooks = sys.get_asyncgen_hooks()
    try:
        sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
