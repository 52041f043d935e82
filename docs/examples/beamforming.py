"""Pick out one talker with a line of microphones, while another talks and then moves: mask-based online MVDR.

The short-time spectra are simulated. Each frequency bin has a complex covariance of the sound to be rejected, which a
soft mask picks out, and one of the wanted sound, which gives its direction. The mask is a noisy version of the ideal
one, standing in for a neural network's. The beamformer is told neither direction.
"""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import cholup

Floats = NDArray[np.floating]
Spectra = NDArray[np.complexfloating]

MICROPHONES, SPACING, SOUND_SPEED = 6, 0.04, 343.0  # metres, and metres a second
FREQUENCIES, FRAMES = np.linspace(200, 4000, 257), 600
TALKER, BEFORE, AFTER = 10.0, -45.0, 60.0  # degrees from broadside; the interferer moves halfway through
HISS, DECAY, SETTLING = 0.03, 0.97, 100  # each microphone's own noise; the memory; frames allowed for adapting


def steering(degrees: float | Floats) -> Spectra:
    """Return a plane wave's phase at each microphone, shape (..., bins, microphones)."""
    delays = np.sin(np.radians(degrees))[..., None, None] * SPACING * np.arange(MICROPHONES) / SOUND_SPEED
    phases: Spectra = np.exp(-2j * np.pi * FREQUENCIES[:, None] * delays)
    return phases


def simulate(rng: np.random.Generator) -> tuple[Spectra, Spectra, Floats]:
    """Return the talker and all else as (frames, bins, microphones), and the mask, near 1 for the talker."""

    def noise(*shape: int) -> Spectra:
        return np.asarray((rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2))

    shape = FRAMES, len(FREQUENCIES), 1
    talker, other = (noise(*shape) * rng.lognormal(-1, 1, shape) for _ in range(2))  # like speech, loud in few cells
    wanted = talker * steering(TALKER)
    unwanted = other * steering(np.repeat([BEFORE, AFTER], FRAMES // 2)) + HISS * noise(*wanted.shape)
    odds = np.abs(wanted[..., 0] / unwanted[..., 0]) ** 2 * rng.lognormal(0, 1, shape[:2])
    return wanted, unwanted, odds / (1 + odds)


def beamform(heard: Spectra, mask: Floats) -> Spectra:
    """Return each frame's filters w, shaped like `heard`. The output is wᴴx, and uses no later frame."""
    rejected = cholup.CholeskyBank(MICROPHONES, len(FREQUENCIES), init=HISS, dtype=np.complex64)
    column = np.zeros(heard.shape[1:], complex)  # the first of the talker's covariance
    filters = np.empty_like(heard)
    for frame, (x, share) in enumerate(zip(heard, mask, strict=True)):
        # Powers of the mask keep the cells that both talkers share out of both estimates.
        rejected.update(x, weight=(1 - share) ** 4, decay=DECAY)
        column += share[:, None] ** 4 * x * x[:, :1].conj()
        direction = column / column[:, :1]
        # The least output power with a gain of 1 for the talker: w = A⁻¹d / dᴴA⁻¹d.
        filters[frame] = rejected.solve_vec(direction) / rejected.inv_quad(direction)[:, None]
    return filters


def power(filters: Spectra, sound: Spectra) -> Floats:
    """Return the output's power in each frame."""
    total: Floats = (np.abs(np.vecdot(filters, sound)) ** 2).sum(axis=-1)
    return total


def gain(filters: Spectra, wanted: Spectra, unwanted: Spectra) -> Floats:
    """Return each frame's gain over the first microphone in signal-to-interference ratio, hiss included, in dB."""
    first = np.eye(MICROPHONES, dtype=complex)[0]
    after, before = (power(each, wanted) / power(each, unwanted) for each in (filters, first))
    return 10 * np.log10(after / before)


def settled(values: Floats) -> float:
    """Return the mean, without the frames that follow the start and the move."""
    return float(values.reshape(2, -1)[:, SETTLING:].mean())


def plot(filters: Spectra, adaptive: Floats, fixed: Floats, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(adaptive, label="MVDR")
    left.plot(fixed, label="delay and sum, told the direction")
    left.set(xlabel="frame", ylabel="dB", title="Gain in signal-to-interference ratio")
    left.legend()
    angles = np.linspace(-90, 90, 181)
    for frame, angle in [(FRAMES // 2 - 1, BEFORE), (FRAMES - 1, AFTER)]:
        response = 20 * np.log10(np.median(np.abs(np.vecdot(filters[frame], steering(angles))), axis=-1))
        right.plot(angles, response, label=f"frame {frame}: interferer at {angle:.0f}°")
    right.axvline(TALKER, color="0.5", linestyle=":", label="talker")
    right.set(xlabel="degrees from broadside", ylabel="dB", title="Response, the median over frequency")
    right.legend()
    figure.savefig(path)


def main() -> None:
    wanted, unwanted, mask = simulate(np.random.default_rng(0))
    filters = beamform(wanted + unwanted, mask)
    adaptive, fixed = (gain(each, wanted, unwanted) for each in (filters, steering(TALKER)))
    print(f"gain in signal-to-interference ratio: {settled(adaptive):.1f} dB (delay and sum: {settled(fixed):.1f})")
    path = Path(tempfile.mkdtemp(prefix="cholup-")) / "beamforming.png"
    plot(filters, adaptive, fixed, path)
    print(f"plot saved as {path}")


if __name__ == "__main__":
    main()
