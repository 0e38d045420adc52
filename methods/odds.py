"""Scores from 0 to 1 that keep their order however long the odds are."""

import numpy as np


def probability(log_odds: np.ndarray) -> np.ndarray:
    """Map log odds to float32 probabilities, which are never quite 0."""
    # This is scipy's `expit`, whose import would add 0.2 s to every query.
    return np.exp(-np.logaddexp(0, -np.maximum(log_odds, -80))).astype(np.float32)


def odds_score(log_odds: np.ndarray) -> np.ndarray:
    """Map log odds to scores between 0 and 1, with even odds at 0.5.

    Up to 0.5 the score is the probability. A probability would then soon round to 1, so the score
    goes on with the same slope but nears 1 slowly: odds of 5, 1,000 and a billion give 0.72, 0.89
    and 0.96.

    Parameters
    ----------
    log_odds : array of shape (n,)

    Returns
    -------
    float32 array of shape (n,)
        It is never quite 0, which callers keep for "not scored".
    """
    above = 1 - 1 / (2 + np.abs(log_odds))
    return np.where(log_odds > 0, above, probability(log_odds)).astype(np.float32)
