"""Fourier burst accumulation (Delbracio and Sapiro 2015)."""

import math
from collections.abc import Sequence

import torch
from scipy import ndimage
from torch import Tensor


def fourier_burst_accumulation(estimates: Sequence[Tensor], exponent: float) -> Tensor:
    """IFFT(sum_i w_i V_i), with V_i the FFT of estimate i and w_i in proportion to |V_i|^exponent.

    0 gives the mean. Infinity keeps the largest coefficient at each frequency. Between them the
    magnitudes are first smoothed by a Gaussian whose sigma is 1/50 of the smallest size.
    """
    shape = estimates[0].shape
    if exponent == math.inf:
        best = torch.fft.rfftn(estimates[0])
        for spectrum in map(torch.fft.rfftn, estimates[1:]):
            best = torch.where(spectrum.abs() > best.abs(), spectrum, best)
        return torch.fft.irfftn(best, shape)
    spectra = torch.stack([torch.fft.fftn(estimate) for estimate in estimates])
    smooth = ndimage.gaussian_filter(
        spectra.abs().cpu().numpy(), min(shape) / 50, mode="wrap", axes=(1, 2, 3)
    )
    weights = (exponent * torch.from_numpy(smooth).to(spectra.device).clamp(min=1e-30).log()).softmax(0)
    return torch.fft.ifftn((weights * spectra).sum(0)).real
