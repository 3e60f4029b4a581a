import copy
import pickle
import random

import pytest

from heeler._shared_list import (
    BLOCK,
    PerBlock,
    SharedList,
    blocks_of,
    common_length,
    concatenate,
    differences,
    from_blocks,
)

PLAIN = list(range(2 * BLOCK + 5))


def shared(items):
    return from_blocks(blocks_of(items))


def test_it_reads_as_a_list_does():
    items = shared(PLAIN)
    assert isinstance(items, SharedList)
    assert items == PLAIN == items != [*PLAIN, 0]
    assert (len(items), list(reversed(items)), repr(items)) == (
        len(PLAIN),
        PLAIN[::-1],
        repr(PLAIN),
    )
    for at in (0, BLOCK, -1, -BLOCK - 6, slice(3, None), slice(-70, -2, 3), slice(None, None, -1)):
        assert items[at] == PLAIN[at]
    assert ([0] + items + [1]) == [0, *PLAIN, 1]  # noqa: RUF005
    assert (BLOCK in items, -1 in items, items.index(70)) == (True, False, 70)
    with pytest.raises(IndexError):
        items[len(PLAIN)]


def test_a_short_one_is_a_plain_list():
    assert [type(shared(PLAIN[:size])) for size in (0, 1, BLOCK)] == [list] * 3


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_still_share_their_blocks(clone):
    first = shared([[number] for number in PLAIN])
    one, other = clone([first, concatenate([(first, 0, len(first)), ([[0]], 0, 1)])])
    assert one == first
    assert one.blocks[1] is other.blocks[1] is not first.blocks[1]


@pytest.mark.parametrize("seed", range(30))
def test_it_agrees_with_plain_lists(seed):
    rng = random.Random(seed)
    old = [rng.randrange(3) for _ in range(rng.randrange(1, 5 * BLOCK))]
    new = old[: rng.choice([len(old), rng.randrange(len(old))])] + [9] * rng.randrange(BLOCK + 9)
    for at in rng.sample(range(len(new)), min(len(new), rng.randrange(3))):
        new[at] = 7
    starts = rng.choice([(0, 0), (BLOCK, BLOCK), (3, 3), (0, 2)])
    pairs = [*zip(old[starts[0] :], new[starts[1] :], strict=False), (0, 1)]
    expected = next(count for count, (one, other) in enumerate(pairs) if one != other)
    assert common_length(shared(old), shared(new), *starts) == expected

    changed = {at for stretch in differences(shared(old), shared(new)) for at in stretch}
    kept = set(range(max(len(old), len(new)))) - changed
    assert [old[at] for at in kept] == [new[at] for at in kept]

    cuts = [sorted(rng.sample(range(len(old) + 1), 2)) for _ in range(3)]
    joined = concatenate((shared(old), start, stop) for start, stop in [(0, len(old)), *cuts])
    assert joined == old + [item for start, stop in cuts for item in old[start:stop]]


def test_a_block_that_lists_share_is_worked_on_once():
    seen = []
    total = PerBlock(lambda block: seen.append(block[0]) or sum(block))
    first = shared(PLAIN)
    second = concatenate([(first, 0, len(first)), ([1], 0, 1)])
    assert (sum(total(first)), sum(total(second))) == (sum(PLAIN), sum(PLAIN) + 1)
    assert seen == [0, BLOCK, 2 * BLOCK, 2 * BLOCK]
