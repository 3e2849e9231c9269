"""Time PyLDL's own cross-validation runner on the arrays given. It needs pandas and tqdm."""

import contextlib
import io
import os
import sys
import time

import exchange
import pandas as pd
from pyldl import algorithms, experiment
from scipy.io import savemat

arrays, settings = exchange.receive()
os.chdir(sys.argv[1])
os.mkdir("datasets")
savemat("datasets/given.mat", {"features": arrays["X"], "labels": arrays["y"]})
methods = [getattr(algorithms, name) for name in settings["methods"]]
with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
    start = time.process_time()
    experiment.run(methods, ["given"], n_folds=settings["folds"], n_repeats=1)
    seconds = time.process_time() - start
means = [pd.read_csv(f"{name}_given.csv")["kl_divergence"].iloc[-2] for name in settings["methods"]]
exchange.send(seconds=seconds, kl=means)
