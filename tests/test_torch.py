import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import labeldist as ld

torch = pytest.importorskip("torch")

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
D = softmax(X @ rng.normal(size=(3, 4)), axis=1)
MIXED = [[1, 2, np.nan, 0], [3, 0, 1, 1], [0, 0, 0, 0], [0.5, 0.5, 0, 0], [1, 0, 1, np.nan]]
KINDS = ["ranks", "counts", "counts", "distribution", "binary"]


def test_kl_loss_equals_pytorchs_own():
    logits = torch.tensor(rng.normal(size=(3, 4)))
    expected = torch.kl_div(logits.log_softmax(1), torch.tensor(D[[5, 1, 7]])).sum() / 3
    assert_allclose(ld.torch.KLLoss(torch.tensor(D))(logits, [5, 1, 7]), expected)


def test_gradients_pass_autograds_check_on_a_mix():
    head, reading = ld.torch.DRAMHead(3, 4, 2), {"row_target": KINDS, "unranked": "unknown"}
    scores = torch.tensor(rng.normal(size=(5, 10)), requires_grad=True)
    assert torch.autograd.gradcheck(lambda s: ld.torch.DRAMLoss(head, MIXED, **reading)(s), scores)
    assert torch.autograd.gradcheck(lambda s: ld.torch.KLLoss(MIXED, **reading)(s[:, :4]), scores)


def test_a_network_learns_from_rankings_in_batches():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        head = ld.torch.DRAMHead(3, 4)
    loss, features = (
        ld.torch.DRAMLoss(head, ld.targets.to_ranks(D), target="ranks"),
        torch.tensor(X).float(),
    )
    optimizer = torch.optim.Adam(head.parameters(), 0.1)
    for _ in range(100):
        rows = rng.choice(200, 50)
        optimizer.zero_grad()
        loss(head(features[rows]), rows).backward()
        optimizer.step()
    assert ld.metrics.spearman(D, head.mean(head(features)).detach().numpy()) > 0.85
    with pytest.raises(ld.InputError, match="row numbers"):
        loss(head(features[:5]))
