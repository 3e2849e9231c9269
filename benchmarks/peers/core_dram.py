"""Time the DRAM authors' code, from a checkout that the caller names, with their settings."""

import os
import sys
import time

import exchange
import numpy as np
import torch
from scipy.io import savemat

arrays, settings = exchange.receive()
torch.set_num_threads(1)
# It reads a table of draws from the working folder, and ships none for eight labels or more.
os.chdir(settings["checkout"])
if len(arrays["draws"].T) >= 8:
    os.chdir(sys.argv[1])
    savemat("samples.mat", {f"{len(arrays['draws'].T)}items": arrays["draws"]})
sys.path.insert(0, settings["checkout"])
from dram import DRAMLN  # noqa: E402

ranks = arrays["ranks"]
ascending = [np.argsort(-row)[: np.count_nonzero(row)].tolist() for row in ranks]
model = DRAMLN(n_models=3, n_samples=20, lam=settings["alpha"] / 3, max_iter=20, max_iter_lbfgs=10)
before, start = exchange.resident_megabytes(), time.process_time()
model.fit(arrays["X"], ascending, ranks.shape[1])
seconds, megabytes = time.process_time() - start, exchange.peak_megabytes() - before
exchange.send(predicted=model.predict(arrays["X_test"]), seconds=seconds, megabytes=megabytes)
