"""Recognising classes that have no training images.

A class is *seen* if it has training images, and *unseen* otherwise. The user puts classes into
*groups*, and may say which seen classes an unseen one is *like*. Those seen classes are its
*relatives*, from which a model infers its *signature*: the row that images are compared with.
A class can also be known by its name alone. Classes that always score the same are *tied*.

=============  ==============================================================================
`hierarchy`    The user's groups, and their match to the classes of a collection
`settings`     The options of a fit
`methods`      One class for each method, and the table of them
`model`        The fitted model, and the steps that fit one
`embedding`    The whitened space in which classes are compared
`topics`       The topic model, which joins a `forest` and `plsa`
`calibration`  Weighing unseen classes against seen ones
`names`        How well a class's name describes an image
`protection`   Limiting what seen classes lose on single images
`adaptation`   Learning from a split which unseen classes it has
`metrics`      The measures of accuracy
=============  ==============================================================================

Equation numbers are those of Hoo and Chan, *Zero-Shot Object Recognition System based on Topic
Model*. This module holds only the names of the choices, so that importing it does not load NumPy.
"""

from typing import Literal

Method = Literal["prototypes", "names", "topics", "paper"]
Codebook = Literal["coarse", "fine", "jcofi", "cofi"]
