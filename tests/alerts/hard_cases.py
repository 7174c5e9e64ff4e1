"""Simulated streams on which a plain test errs. Each takes a seed, and gives the firings."""

import numpy as np

from streamtally import Confusion

from .streams import each_event

TRIALS = 20_000


def _guesses(rng, y_true, recall, classes):
    """Errors go evenly to the other classes."""
    wrong = rng.random(len(y_true)) >= recall
    return (y_true + wrong * rng.integers(1, classes, len(y_true))) % classes


def shifting_mix(seed, chunk=4096, others=0.85):
    """Ten classes, one at recall 0.45, whose share goes from 10% to 40%. Macro recall is 0.81."""
    rng, half = np.random.default_rng(seed), TRIALS // 2
    later = rng.choice(10, half, p=[0.4] + [0.6 / 9] * 9)
    y_true = np.append(rng.integers(0, 10, half), later)
    recall = np.where(y_true == 0, 0.45, np.repeat([0.85, others], half))
    y_pred = _guesses(rng, y_true, recall, 10)
    return each_event(y_true, y_pred, "recall<0.78", chunk=chunk).firings


def many_classes(seed, chunk=4096, level=0.8):
    """Macro F1 over 1,000 classes, on the floor."""
    rng = np.random.default_rng(seed)
    y_true = rng.integers(0, 1000, TRIALS)
    return each_event(y_true, _guesses(rng, y_true, level, 1000), "f1<0.8", chunk=chunk).firings


def bursts(seed, recall=0.8, share=0.01, size=50, told=True):
    """A share of the trials comes in bursts from one user, who gets one answer throughout."""
    rng = np.random.default_rng(seed)
    chance = share / size / (share / size + 1 - share)
    units = np.repeat(np.arange(TRIALS), np.where(rng.random(TRIALS) < chance, size, 1))[:TRIALS]
    y_pred = (rng.random(TRIALS) < recall).astype(int)[units]
    hashes = rng.integers(0, 2**63, TRIALS).astype(np.uint64)[units]
    return each_event(np.ones_like(y_pred), y_pred, unit=hashes if told else None).firings


def sampled_misses(seed, recall=0.65):
    """One miss in ten is labelled, with weight 10."""
    rng = np.random.default_rng(seed)
    hit = rng.random(TRIALS) < recall
    hit = hit[hit | (rng.random(TRIALS) < 0.1)]
    return each_event(np.ones(len(hit), int), hit.astype(int), w=np.where(hit, 1, 10.0)).firings


def against_baseline(seed, recall=0.8):
    """The floor comes from 1,000 trials at recall 0.8."""
    rng, baseline = np.random.default_rng(seed), Confusion()
    baseline.update_many(np.ones(1000, int), (rng.random(1000) < 0.8).astype(int))
    floors = {None: baseline.interval("recall", 0.98)[0]}
    y_pred = (rng.random(TRIALS) < recall).astype(int)
    return each_event(np.ones_like(y_pred), y_pred, "recall<baseline", floors=floors).firings
