import torch

from fewhop.training.nn.gnn import SageLayer
from fewhop.training.nn.sparse import sparse_if_quicker


def test_sparse_inputs_give_the_outputs_and_gradients_of_dense_ones():
    torch.manual_seed(0)
    x = torch.randn(50, 40) * (torch.rand(50, 40) < 0.05)
    layer, dense = SageLayer(40, 8), (x, torch.zeros_like(x))
    sparse = tuple(map(sparse_if_quicker, dense))
    assert not any(map(torch.is_tensor, sparse))
    found = [
        (out := layer(*each), *torch.autograd.grad(out.square().sum(), [*layer.parameters()]))
        for each in (dense, sparse, dense[::-1], sparse[::-1])
    ]
    torch.testing.assert_close(found[1::2], found[::2])
    assert sparse_if_quicker(full := x + 1) is full
