import itertools
import math

import pytest
import torch

from cropscout.model.attention import MultiViewAttention, WindowAttention


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def naive(attention, z1, z2):
    """Eq. 2 to 8 as written, one head at a time, on two (token, width) matrices."""
    (q1, k1, v1), (q2, k2, v2) = attention.qkv(z1).chunk(3, -1), attention.qkv(z2).chunk(3, -1)
    d = z1.shape[1] // attention.heads

    def msa(q, k, v):
        heads = [slice(h * d, (h + 1) * d) for h in range(attention.heads)]
        weights = [torch.softmax(q[:, h] @ k[:, h].T / math.sqrt(d), dim=1) for h in heads]
        return torch.cat([p @ v[:, h] for p, h in zip(weights, heads, strict=True)], dim=1)

    o1 = attention.fc(torch.cat([msa(q1, k1, v1), msa(q1, k2, v1)], dim=1))
    o2 = attention.fc(torch.cat([msa(q2, k2, v2), msa(q2, k1, v2)], dim=1))
    return torch.stack([o1, o2])


def test_attention_equals_equations_7_and_8():
    attention, tokens = MultiViewAttention(24, 3), 3 * torch.randn(2, 5, 7, 24)
    expected = [naive(attention, *tokens[:, window]) for window in range(5)]
    torch.testing.assert_close(attention(tokens), torch.stack(expected, dim=1))


@pytest.mark.parametrize("view", [0, 1])
def test_only_a_views_keys_reach_the_other_view(view):
    attention, tokens = MultiViewAttention(16, 2), torch.randn(2, 1, 6, 16)
    before = attention(tokens)[1 - view]

    def disturbed(part):
        change = torch.zeros(2, 6, 3, 16)
        change[view, :, part] = torch.randn(6, 16)
        with attention.qkv.register_forward_hook(lambda _, __, qkv: qkv + change.flatten(2)):
            return attention(tokens)[1 - view]

    queries, keys, values = map(disturbed, range(3))
    assert (keys - before).abs().max() > 0.01
    torch.testing.assert_close(queries, before)
    torch.testing.assert_close(values, before)


@pytest.mark.parametrize("shift", [0, 2])
@pytest.mark.parametrize(("rows", "columns"), [(8, 8), (6, 10), (7, 4), (3, 3)])
def test_windows_equal_attention_in_each_patch_of_ground(shift, rows, columns):
    layer, grid = WindowAttention(8, 2, window=4, shift=shift), torch.randn(2, 3, rows, columns, 8)
    expected = torch.empty_like(grid)
    starts = [range(shift - 4 * bool(shift), length, 4) for length in (rows, columns)]
    for batch, top, left in itertools.product(range(3), *starts):
        place = (slice(None), batch, slice(max(top, 0), top + 4), slice(max(left, 0), left + 4))
        expected[place] = naive(layer.attention, *grid[place].flatten(1, 2)).view_as(grid[place])
    torch.testing.assert_close(layer(grid)[0], expected)


def test_a_shifted_window_does_not_attend_across_the_wrap_around():
    layer = WindowAttention(8, 2, window=4, shift=2)

    def seen_from(row, column):
        grid = torch.randn(2, 1, 8, 8, 8, requires_grad=True)
        layer(grid)[0][0, 0, row, column].square().sum().backward()
        return {tuple(place) for place in grid.grad.abs().sum((0, 1, 4)).nonzero().tolist()}

    # The cyclic shift puts all four corners in one window.
    assert seen_from(0, 0) == set(itertools.product([0, 1], [0, 1]))
    assert seen_from(7, 0) == set(itertools.product([6, 7], [0, 1]))
    assert seen_from(3, 3) == set(itertools.product([2, 3, 4, 5], repeat=2))


def test_the_class_token_is_copied_into_each_window_and_averaged():
    layer, grid = WindowAttention(8, 2, window=4, shift=0), torch.randn(2, 3, 4, 8, 8)
    token = torch.randn(2, 3, 8)
    windows = [half[:, 1].flatten(1, 2) for half in grid.chunk(2, dim=3)]
    copies = [naive(layer.attention, *torch.cat([token[:, 1:2], each], 1)) for each in windows]
    torch.testing.assert_close(layer(grid, token)[1][:, 1], (copies[0] + copies[1])[:, 0] / 2)


def test_without_cross_attention_the_views_do_not_meet():
    attention, tokens = MultiViewAttention(16, 2, cross=False), torch.randn(2, 1, 6, 16)
    other = torch.stack([tokens[0], torch.randn(1, 6, 16)])
    torch.testing.assert_close(attention(tokens)[0], attention(other)[0])
