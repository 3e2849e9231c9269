"""Run PyLDL's LDL_DA and SSG_LDL, whose calls differ from its other methods'."""

import time
import warnings

import exchange
from pyldl.algorithms import LDL_DA, SSG_LDL

warnings.simplefilter("ignore")

arrays, _ = exchange.receive()
domains = [arrays[name] for name in ("X_source", "y_source", "X", "y")]
LDL_DA(random_state=0).fit(*domains, epochs=1, ft_epochs=1)  # keeps imports out of the timed run
start = time.process_time()
shares = LDL_DA(random_state=0).fit(*domains).predict(arrays["X_test"])
middle = time.process_time()
sampler = SSG_LDL(random_state=0)
features, labels = sampler.fit_transform(arrays["few_X"], arrays["few_y"], synthetic_only=True)
exchange.send(
    shares=shares,
    adaptation_seconds=middle - start,
    new_X=features,
    new_y=labels,
    sampling_seconds=time.process_time() - middle,
)
