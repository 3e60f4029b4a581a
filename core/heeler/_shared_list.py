"""A list that shares its memory with others that are nearly the same.

Each prompt of a run repeats the conversation so far. Even as references to shared messages, the
prompts of 3,000 model calls would hold nine million of them. So a long list is cut into blocks,
and lists that agree on a block hold the same tuple. Work that is done once for each distinct block
then grows with the conversation, and not with its square.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Generic, TypeVar, overload

BLOCK = 64
"""How many items a block holds. Only the last block of a list may hold fewer."""

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class SharedList(Sequence[_Item]):
    """Reads, compares and prints like a list, and cannot be changed. A slice is a plain list."""

    __slots__ = ("blocks",)

    def __init__(self, blocks: Iterable[tuple[_Item, ...]]) -> None:
        self.blocks = tuple(blocks)

    def __len__(self) -> int:
        return (len(self.blocks) - 1) * BLOCK + len(self.blocks[-1])

    def __iter__(self) -> Iterator[_Item]:
        return chain.from_iterable(self.blocks)

    def __reversed__(self) -> Iterator[_Item]:
        return chain.from_iterable(map(reversed, reversed(self.blocks)))

    @overload
    def __getitem__(self, at: int) -> _Item: ...
    @overload
    def __getitem__(self, at: slice) -> list[_Item]: ...
    def __getitem__(self, at: int | slice) -> _Item | list[_Item]:
        if isinstance(at, slice):
            return [self.blocks[i // BLOCK][i % BLOCK] for i in range(len(self))[at]]
        position = range(len(self))[at]
        return self.blocks[position // BLOCK][position % BLOCK]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, SharedList):
            return self.blocks == other.blocks
        return isinstance(other, list) and list(self) == other

    __hash__ = None  # type: ignore[assignment]

    def __add__(self, other: Iterable[_Item]) -> list[_Item]:
        return [*self, *other]

    def __radd__(self, other: Iterable[_Item]) -> list[_Item]:
        return [*other, *self]

    def __repr__(self) -> str:
        return repr(list(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedList, (self.blocks,)


def blocks_of(items: Sequence[_Item]) -> Sequence[tuple[_Item, ...]]:
    """Return a shared list's own blocks, or cut any other list into new ones."""
    if isinstance(items, SharedList):
        return items.blocks
    return [tuple(items[start : start + BLOCK]) for start in range(0, len(items), BLOCK)]


def from_blocks(blocks: Sequence[tuple[_Item, ...]]) -> Sequence[_Item]:
    """Return the blocks as one list, which is a plain one if there is only a single block."""
    return SharedList(blocks) if len(blocks) > 1 else list(*blocks)


def concatenate(stretches: Iterable[tuple[Sequence[_Item], int, int]]) -> Sequence[_Item]:
    """Join the stretch ``items[start:stop]`` of each list, sharing the blocks that stay whole."""
    blocks: list[tuple[_Item, ...]] = []
    rest: list[_Item] = []
    for items, start, stop in stretches:
        position = start
        while position < stop:
            is_aligned = not rest and position % BLOCK == 0 and stop - position >= BLOCK
            if is_aligned and isinstance(items, SharedList):
                blocks += items.blocks[position // BLOCK : stop // BLOCK]
                position = stop - stop % BLOCK
                continue
            taken = items[position : min(stop, position + BLOCK - len(rest))]
            rest += taken
            position += len(taken)
            if len(rest) == BLOCK:
                blocks.append(tuple(rest))
                rest = []
    return from_blocks([*blocks, tuple(rest)] if rest else blocks)


def common_length(
    first: Sequence[_Item], second: Sequence[_Item], first_start: int = 0, second_start: int = 0
) -> int:
    """Count the items on which two lists agree, going on from a position in each."""
    most = min(len(first) - first_start, len(second) - second_start)
    can_skip = isinstance(first, SharedList) and isinstance(second, SharedList)
    length = 0
    while length < most:
        if can_skip and (first_start + length) % BLOCK == (second_start + length) % BLOCK == 0:
            first_blocks = blocks_of(first)[(first_start + length) // BLOCK : -1]
            second_blocks = blocks_of(second)[(second_start + length) // BLOCK : -1]
            length += _count_equal(first_blocks, second_blocks) * BLOCK
        here = first_start + length
        there = second_start + length
        step = min(BLOCK - here % BLOCK, most - length)
        equal = _count_equal(first[here : here + step], second[there : there + step])
        length += equal
        if equal < step:
            break
    return length


def _count_equal(first: Sequence[Any], second: Sequence[Any]) -> int:
    for count, (one, other) in enumerate(zip(first, second, strict=False)):
        if one is not other and one != other:
            return count
    return min(len(first), len(second))


def differences(old: Sequence[_Item], new: Sequence[_Item]) -> list[range]:
    """Return stretches of positions, outside of which two lists agree.

    The last stretch goes to the end of the longer list. Those before it are whole blocks.
    """
    end = max(len(old), len(new))
    if len(old) <= BLOCK:
        return [range(len(old) if new[: len(old)] == old else 0, end)]
    if (start := common_length(old, new)) == len(old):
        return [range(start, end)]
    pairs = list(zip(blocks_of(old)[:-1], blocks_of(new)[:-1], strict=False))
    changed = [n for n, (one, other) in enumerate(pairs) if one is not other and one != other]
    return [*(range(n * BLOCK, (n + 1) * BLOCK) for n in changed), range(len(pairs) * BLOCK, end)]


class PerBlock(Generic[_Item, _Result]):
    """Applies a function to each block of a list, and only once to a block that lists share."""

    def __init__(self, function: Callable[[tuple[_Item, ...]], _Result]) -> None:
        self._function = function
        self._known: dict[int, tuple[tuple[_Item, ...], _Result]] = {}

    def __call__(self, items: Sequence[_Item]) -> list[_Result]:
        if not isinstance(items, SharedList):
            return list(map(self._function, blocks_of(items)))
        return [*map(self._remembered, items.blocks[:-1]), self._function(items.blocks[-1])]

    def _remembered(self, block: tuple[_Item, ...]) -> _Result:
        if id(block) not in self._known:
            self._known[id(block)] = block, self._function(block)  # holding it keeps its id unique
        return self._known[id(block)][1]
