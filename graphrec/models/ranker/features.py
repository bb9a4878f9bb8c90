"""What the ranker knows about items, people and their pairs, besides its members' scores.

Ages are in horizons, so that the same features suit a log of days and one of years.
"""

import math

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from graphrec.data.events import Events
from graphrec.ops.cpu.compiler import cached, inlined
from graphrec.ops.cpu.threads import array, evenly, run

#: The half-lives at which items' rows are counted.
ITEM_HALF_LIVES = (0.02, 0.08, 0.3, 1.2, 5.0, np.inf)
#: The columns of an item's features: its share of the rows lately and ever, and its age.
LATELY, EVER, AGE = 2, len(ITEM_HALF_LIVES) - 1, len(ITEM_HALF_LIVES)
#: The column of a person's features with the log of 1 plus their rows, which fade over 4 horizons.
ACTIVITY = 2
#: How many features there are of each kind.
OF_ITEM, OF_PAIR, OF_PERSON = len(ITEM_HALF_LIVES) + 12, 12, 13
#: Added to an age before its logarithm is taken.
INSTANT = 0.003
#: A list's vote for the item at place n is 1 / (n + this).
DAMPING = 10


def of_items(events: Events, ages: Array, num_items: int) -> Array:
    """``float32 [items, OF_ITEM]``, from everyone's rows."""
    counts, totals = np.zeros((num_items, len(ITEM_HALF_LIVES))), np.zeros((num_items, 10))
    _count_items(array(events.ptr), array(events.values), ages, counts, totals)
    oldest, users, newcomers, regulars, places, sizes, returners, returns, lately, gaps = totals.T
    # Small counts lean towards what is usual. Items with no row have no say in that.
    had = max(int(np.count_nonzero(users)), 1)
    usual = counts.sum(0) / had
    rising = np.log((counts[:, :3] + 1) / (counts[:, 1:4] + 1))
    rising -= np.log((usual[:3] + 1) / (usual[1:4] + 1))
    others = [
        np.log(oldest + INSTANT),
        np.log((counts[:, EVER] + 1) / (users + 1)),
        _log_share(newcomers, had),
        _log_share(regulars, had),
        places / users.clip(min=1),
        sizes / users.clip(min=1),
        (returners + 3 * returners.sum() / max(users.sum(), 1)) / (users + 3),
        np.log((lately + 0.3) / (users + 3)),
        (gaps + 2 * gaps.sum() / (returns.sum() + 1)) / (returns + 2),
    ]
    return np.column_stack([_log_share(counts, had), *others, 3 * rising]).astype(np.float32)


def _log_share(counts: Array, had: int) -> Array:
    """The log of each item's count over the mean count, which does not grow with the log."""
    return np.log((counts + 0.1) / (counts.sum(0) / had + 0.1))


@cached
def _count_items(ptr: Array, items: Array, ages: Array, counts: Array, totals: Array) -> None:
    """Fill the ``counts`` at each half-life, and the ``totals`` that :func:`of_items` names."""
    latest_user, latest_returner = np.full(len(totals), -1), np.full(len(totals), -1)
    latest_age, weights, weighed = np.zeros(len(totals)), np.ones(counts.shape[1]), 0.0
    for user in range(len(ptr) - 1):
        size = math.log(max(ptr[user + 1] - ptr[user], 1))
        for row in range(ptr[user], ptr[user + 1]):
            item, age = items[row], ages[row]
            if age != weighed:  # The rows of a basket share their weights.
                weighed = age
                for column in range(len(weights)):
                    weights[column] = _weight(age, ITEM_HALF_LIVES[column])
            for column in range(len(weights)):
                counts[item, column] += weights[column]
            own = totals[item]
            own[0] = max(own[0], age)
            if latest_user[item] != user:
                own[1], own[2] = own[1] + 1, own[2] + weights[LATELY]
                # Those who had been users for a while, as are the people whom lists are for.
                own[3] += weights[LATELY + 1] * (ages[ptr[user]] - age > 0.1)
                own[4], own[5] = own[4] + math.log1p(row - ptr[user]), own[5] + size
            elif age < latest_age[item]:
                own[6] += latest_returner[item] != user
                own[7], own[8] = own[7] + 1, own[8] + weights[LATELY + 1]
                own[9] += math.log(latest_age[item] - age + 0.03)
                latest_returner[item] = user
            latest_user[item], latest_age[item] = user, age


def nominate(lists: Tensor, num_items: int, count: int) -> tuple[Tensor, Tensor]:
    """Each person's ``count`` items with the most votes, and those; -1 and 0 in an empty place.

    Args:
        lists: ``[people, lists, places]``, with -1 for no item.
    """
    shape = len(lists), max(lists[0].numel(), count)
    items, votes = np.full(shape, -1), np.zeros(shape, np.float32)
    run(_tally, evenly(len(lists), 16 * shape[1]), lists, num_items, items, votes)
    most, places = torch.from_numpy(votes).topk(count)
    return torch.from_numpy(items).gather(1, places), most


@cached
def _tally(start: int, stop: int, lists: Array, num_items: int, items: Array, votes: Array) -> None:
    slots = np.zeros(num_items, np.int32)
    for person in range(start, stop):
        count = 0
        for place in range(lists.shape[2]):
            for which in range(lists.shape[1]):
                item = lists[person, which, place]
                if item < 0:
                    continue
                if not slots[item]:
                    items[person, count] = item
                    slots[item] = count = count + 1
                votes[person, slots[item] - 1] += 1 / (DAMPING + place)
        for slot in range(count):
            slots[items[person, slot]] = 0


def of_people(events: Events, ages: Array, nominees: Array, items: Array) -> tuple[Array, Array]:
    """The features of each pair ``[people, nominees, OF_PAIR]``, and ``[people, OF_PERSON]``."""
    pairs = np.zeros((*nominees.shape, OF_PAIR), np.float32)
    people = np.zeros((len(nominees), OF_PERSON), np.float32)
    parts = evenly(len(nominees), 64 * (len(ages) // len(nominees) + nominees.shape[1]))
    run(_read_histories, parts, events.ptr, events.values, ages, nominees, items, pairs, people)
    return pairs, people


@cached
def _read_histories(
    start: int,
    stop: int,
    ptr: Array,
    values: Array,
    ages: Array,
    nominees: Array,
    items: Array,
    pairs: Array,
    people: Array,
) -> None:
    """Walk back through each history. A *visit* is the rows of one time."""
    slots, latest_person = np.zeros(len(items), np.int32), np.zeros(len(items), np.int32)
    for person in range(start, stop):
        first, last = ptr[person], ptr[person + 1] - 1
        if last < first:
            continue
        for slot in range(nominees.shape[1]):
            if nominees[person, slot] >= 0:
                slots[nominees[person, slot]] = slot + 1
        # Rows later than the recommender's now, as a visitor may bring, end now.
        shift, visit, age = min(ages[last], 0.0), -1, -1.0
        short = medium = long = latest_few = latest_many = 0.0
        own, distinct = people[person], 0
        for row in range(last, first - 1, -1):
            item = values[row]
            if ages[row] - shift != age:
                visit, age = visit + 1, ages[row] - shift
                short, medium, long = _weight(age, 0.25), _weight(age, 1.0), _weight(age, 4.0)
                latest_few, latest_many = 0.3 * _weight(visit, 2.0), 0.07 * _weight(visit, 10.0)
                own[12] += medium
            distinct += latest_person[item] != person + 1
            latest_person[item] = person + 1
            own[0], own[1], own[2] = own[0] + short, own[1] + medium, own[2] + long
            own[3], own[4] = own[3] + items[item, LATELY], own[4] + items[item, EVER]
            own[5] += math.log(max(math.exp(items[item, AGE]) - age, INSTANT))
            if slots[item]:
                pair = pairs[person, slots[item] - 1]
                if not pair[0]:
                    pair[5], pair[7] = age, visit
                if not pair[0] or pair[11] != visit:
                    pair[1], pair[2], pair[3] = pair[1] + 1, pair[2] + short, pair[3] + medium
                    pair[4], pair[8] = pair[4] + long, pair[8] + latest_few
                    pair[9] += latest_many
                pair[0], pair[6], pair[11] = pair[0] + 1, age, visit

        for slot in range(nominees.shape[1]):
            if nominees[person, slot] >= 0:
                slots[nominees[person, slot]] = 0
            if pairs[person, slot, 0]:
                _finish_pair(pairs[person, slot], visit + 1)
        rows = last - first + 1
        for column in range(3):
            own[column], own[3 + column] = math.log1p(own[column]), own[3 + column] / rows
        own[6], own[7], own[8] = math.log(distinct), math.log(rows / distinct), math.log(visit + 1)
        own[9], own[10] = math.log(ages[last] - shift + INSTANT), math.log(age + INSTANT)
        own[11], own[12] = math.log(rows / (visit + 1)), math.log1p(own[12])


@inlined
def _weight(age: float, half_life: float) -> float:
    return 0.5 ** min(age / half_life, 100.0)


@inlined
def _finish_pair(pair: Array, visits: int) -> None:
    # How far the usual gap between repeats has run, and the share of visits.
    gap = (pair[6] - pair[5]) / max(pair[1] - 1, 1)
    pair[10] = math.log((pair[5] + INSTANT) / (gap + INSTANT)) if pair[1] > 1 else 0
    pair[11] = math.sqrt(pair[1] / visits)
    pair[0], pair[1], pair[7] = math.log1p(pair[0]), 1 / pair[1], math.log(pair[7] + 2)
    pair[2], pair[3], pair[4] = math.log1p(pair[2]), math.log1p(pair[3]), math.log1p(pair[4])
    pair[8], pair[9] = math.sqrt(pair[8]), math.sqrt(pair[9])
    pair[5], pair[6] = math.log(pair[5] / INSTANT + 2), math.log(pair[6] / INSTANT + 2)
