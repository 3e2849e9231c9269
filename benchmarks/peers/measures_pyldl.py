"""Time PyLDL's measures. Each case names a function, its settings and the kind of input."""

import time

import exchange
import numpy as np
from pyldl import metrics
from pyldl.algorithms.utils import sort_loss

arrays, settings = exchange.receive()
results = {}
for name, (function, options, kind, rows) in settings["cases"].items():
    measure = sort_loss if function == "sort_loss" else getattr(metrics, function)
    pair = [arrays[f"{kind}_{side}"][:rows] for side in ("true", "predicted")]
    seconds = []
    for _ in range(settings["repeats"]):
        start = time.process_time()
        # Its class measures take labels, so finding them is part of the same job.
        given = [each.argmax(axis=1) for each in pair] if name in settings["classes"] else pair
        value = measure(*given, **options)
        seconds.append(time.process_time() - start)
        if seconds[0] > 0.3:
            break
    results[name] = np.array([value, min(seconds)])
exchange.send(**results)
