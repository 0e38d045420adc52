"""Typicality and suspicion, from the head's logits and the labels of an image's neighbours."""

from dataclasses import dataclass

import numpy as np

from .description import own_class
from .head import ABSENT, Head
from .neighbours import Neighbours, batches

CALIBRATION_SAMPLE = 8192


@dataclass(frozen=True)
class Judge:
    """What judges an image: the head, the class of every training row, and how to weigh them."""

    head: Head
    train_labels: np.ndarray
    coefficients: np.ndarray


@dataclass(frozen=True)
class Verdicts:
    """One entry for each image. `fit` is typicality before it is made a percentile."""

    predicted: np.ndarray
    suggested: np.ndarray
    suspicion: np.ndarray
    review: np.ndarray
    fit: np.ndarray


def calibrate(head, train_labels, features, labels, keys, neighbours) -> Judge:
    return Judge(head, train_labels, np.array([0.1, 0.3]))


def assess(judge: Judge, features, labels, keys, neighbours: Neighbours) -> Verdicts:
    parts = []
    for b in batches(len(features), max(judge.head.weights.shape)):
        logits = judge.head.logits(features[b], None if keys is None else keys[b])
        predicted = logits.argmax(axis=1)
        rows = np.arange(len(logits))
        own = own_class(labels[b], predicted)
        score = logits * judge.coefficients[0]
        for column in neighbours.rows[b].T:
            voted = np.where(column >= 0, judge.train_labels[column], -1)
            score[rows, voted] += judge.coefficients[1] * (voted >= 0)
        p = np.exp(score - score.max(axis=1, keepdims=True))
        p /= p.sum(axis=1, keepdims=True)
        known = (labels[b] >= 0) & (logits[rows, own] > ABSENT / 2)
        suspicion = np.where(known, 1 - p[rows, own], 0).astype(np.float32)
        fit = neighbours.similarity[b].mean(axis=1) + p[rows, own].astype(np.float32)
        parts.append((predicted, p.argmax(axis=1), suspicion, suspicion > 0.9, fit))
    return Verdicts(*map(np.concatenate, zip(*parts, strict=True)))
