"""DRAM on a GPU beside the machine's CPU cores and plain autograd, and the other GPU models.

Times are wall-clock and include checking the input and sending it to the card. Set
OMP_NUM_THREADS and OPENBLAS_NUM_THREADS to the number of cores for the CPU side.
"""

import sys
import time

import numpy as np
from scipy import sparse

import labeldist as ld
from benchmarks.harness import Options, print_table
from labeldist.models.kernel import KernelLDL

ALPHA, COMPONENTS, DRAWS = 1e-5, 3, 20


def run(options: Options) -> None:
    import torch

    X, D = generated(torch, 1_010_000, 512, 10)
    ld.DRAM(alpha=ALPHA, device="cuda").fit(X[:2000], D[:2000])  # starts CUDA and its libraries
    if options.wants("dram"):
        dram(torch, X[:1_000_000], D[:1_000_000], X[1_000_000:], D[1_000_000:])
    if options.wants("others"):
        others(X, D)


def generated(torch, n, q, m):
    """Make the data on the card, where it takes a moment, and bring it to main memory."""
    generator = torch.Generator("cuda").manual_seed(0)

    def normal(*shape):
        return torch.randn(*shape, generator=generator, device="cuda")

    X = normal(n, q) @ (torch.eye(q, device="cuda") + normal(q, q) / q**0.5) / 2**0.5
    D = torch.softmax((X @ normal(q, m) / q**0.5 + 0.5 * normal(n, m)).double(), dim=1)
    return X.cpu().numpy(), D.cpu().numpy()


def clocked(work, *arguments):
    start = time.perf_counter()
    result, seconds = work(*arguments), time.perf_counter() - start
    print(f"{getattr(work, '__self__', 'autograd')}: {seconds:.2f} s", file=sys.stderr, flush=True)
    return result, seconds


def dram(torch, X, D, X_test, D_test) -> None:
    rows = []
    for target, y in (("distribution", D), ("ranks", ld.targets.to_ranks(D))):
        for device in ("cuda", "cpu"):
            model = ld.DRAM(
                target=target, alpha=ALPHA, n_samples=DRAWS, standardize=False, device=device
            )
            seconds = clocked(model.fit, X, y)[1]
            on_card = seconds if device == "cuda" else rows[-1][2]
            kl = ld.metrics.kl(D_test, model.predict(X_test))
            rows.append([target, device, seconds, seconds / on_card, model.loss_, kl])
        (loss, predict), seconds = clocked(autograd, torch, X, y, target, model.loss_)
        kl = ld.metrics.kl(D_test, predict(X_test))
        rows.append([target, "autograd", seconds, seconds / on_card, loss, kl])
    header = ["target", "fitted by", "seconds", "× cuda", "objective", "test KL"]
    print_table("DRAM on 1,000,000 × 512, 10 labels", header, rows)


def autograd(torch, X, y, target, goal, most_seconds=25):
    """The same objective as a PyTorch user would write it, run to ``goal`` + 0.005 or the cap."""
    (n, m), K = y.shape, COMPONENTS
    torch.manual_seed(0)
    features, truth = torch.from_numpy(X).cuda(), torch.from_numpy(y).cuda()
    draws = truth.float()[:, None]
    if target == "ranks":
        margin, place = m / (m + 1) ** 2, (m - truth)[:, None].expand(n, DRAWS, m)
        uniforms = torch.rand(n, DRAWS, m, device="cuda").sort(dim=2).values.gather(2, place)
        draws = margin * (place + 1) + (1 - m * margin) * uniforms
        draws /= draws.sum(dim=2, keepdim=True)
    layer = torch.nn.Linear(X.shape[1], K * m + K).cuda()

    def mixture(rows):
        scores = layer(rows)
        concentration = torch.nn.functional.softplus(scores[:, :-K]).view(-1, K, m) + 1e-6
        return scores[:, -K:].log_softmax(dim=1), concentration

    def closure():
        optimizer.zero_grad()
        log_gate, concentration = mixture(features)
        density = torch.distributions.Dirichlet(concentration[:, None], validate_args=False)
        loss = -(density.log_prob(draws[:, :, None]) + log_gate[:, None]).logsumexp(dim=2).mean()
        squares = layer.weight.square()
        loss = loss + ALPHA * (squares[:-K].sum() + 10 * squares[-K:].sum())
        loss.backward()
        return loss

    optimizer = torch.optim.LBFGS(
        layer.parameters(), max_iter=10, history_size=10, line_search_fn="strong_wolfe"
    )
    loss, deadline = np.inf, time.perf_counter() + most_seconds
    while loss > goal + 0.005 and time.perf_counter() < deadline:
        loss = optimizer.step(closure).item()

    @torch.no_grad()
    def predict(rows):
        log_gate, concentration = mixture(torch.from_numpy(rows).cuda())
        means = concentration / concentration.sum(dim=2, keepdim=True)
        return (log_gate.exp()[:, :, None] * means).sum(dim=1).double().cpu().numpy()

    return loss, predict


def others(X, D) -> None:
    words = sparse.random_array((110_000, 20_000), density=0.002, rng=0, format="csr")
    counts = np.random.default_rng(0).multinomial(10, D[:210_000])
    cases = [
        ("MaxEnt, 1,000,000 × 512", ld.MaxEnt(), X, D),
        ("MaxEnt, sparse 100,000 × 20,000", ld.MaxEnt(alpha=1e-3), words, D[:110_000]),
        ("DRAM, counts, 200,000 × 512", ld.DRAM(target="counts", alpha=ALPHA), X[:210_000], counts),
        ("KernelLDL, 100,000 × 512", KernelLDL(), X[:110_000], D[:110_000]),
        ("AA-BP, 30,000 × 512", ld.published.get("AA-BP"), X[:40_000], D[:40_000]),
    ]
    rows = []
    for name, model, features, y in cases:
        row = [name]
        for device in ("cuda", "cpu"):
            seconds = clocked(model.set_params(device=device).fit, features[:-10_000], y[:-10_000])[
                1
            ]
            row += [seconds, -model.score(features[-10_000:], y[-10_000:])]
        rows.append(row)
    header = ["model", "cuda seconds", "cuda test KL", "cpu seconds", "cpu test KL"]
    print_table("Other models", header, rows)
